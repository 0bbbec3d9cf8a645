-- Plain SQL on `znodes` counts as a write like any other: it gets a version and a revision, and the
-- watches hear of it. The procedures set `regent.is_writing`, as they see to all that themselves.

CREATE FUNCTION regent.record_edit() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    _is_rewrite boolean := TG_OP = 'UPDATE' AND (OLD.prefix, OLD.path) = (NEW.prefix, NEW.path);
    _revision bigint;
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        PERFORM regent.lock_tree(prefix), regent.publish(prefix, NULL) FROM regent.trees;
    END IF;
    IF TG_OP IN ('UPDATE', 'DELETE') AND NOT _is_rewrite THEN
        PERFORM regent.lock_tree(OLD.prefix);
        PERFORM regent.publish(OLD.prefix, ARRAY[OLD.path]);
    END IF;
    IF TG_OP IN ('INSERT', 'UPDATE') THEN
        PERFORM regent.lock_tree(NEW.prefix);
        _revision := regent.publish(NEW.prefix, ARRAY[NEW.path]);
        UPDATE regent.znodes
            SET version = CASE WHEN _is_rewrite THEN regent.next_version(OLD.version) ELSE 0 END,
                created = CASE WHEN _is_rewrite THEN OLD.created ELSE _revision END,
                modified = _revision
            WHERE prefix = NEW.prefix AND path = NEW.path;
    END IF;
    PERFORM set_config('regent.is_writing', 'off', true);
    RETURN NULL;
END $$;

CREATE TRIGGER record_edit AFTER INSERT OR UPDATE OR DELETE ON regent.znodes FOR EACH ROW
    WHEN (current_setting('regent.is_writing', true) IS DISTINCT FROM 'on')
    EXECUTE FUNCTION regent.record_edit();
CREATE TRIGGER record_truncation AFTER TRUNCATE ON regent.znodes
    EXECUTE FUNCTION regent.record_edit();
