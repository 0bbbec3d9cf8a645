-- Plain SQL on `znodes` counts as a write like any other: it gets a version and a revision, and the
-- watches hear of it. The procedures set `regent.is_writing`, as they see to all that themselves.

-- Returns the edit's revision. Each row of a large edit would rewrite the tree's row again, at a
-- cost that grows with the square. So the watches are told once that they have missed something.
CREATE FUNCTION regent.publish_edit(_prefix text, _path text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    _revision bigint := regent.lock_tree(_prefix);
    _counter text := 'regent.edits_' || regent.channel(_prefix);
    _earlier integer := coalesce(nullif(current_setting(_counter, true), ''), '0');
BEGIN
    IF _earlier > 64 THEN
        RETURN _revision;
    END IF;
    PERFORM set_config(_counter, (_earlier + 1)::text, true);
    RETURN regent.publish(_prefix, CASE WHEN _earlier < 64 THEN ARRAY[_path] END);
END $$;

CREATE FUNCTION regent.record_edit() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    _is_rewrite boolean := TG_OP = 'UPDATE' AND (OLD.prefix, OLD.path) = (NEW.prefix, NEW.path);
    _revision bigint;
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        PERFORM regent.lock_tree(prefix), regent.publish(prefix, NULL) FROM regent.trees;
    END IF;
    IF TG_OP IN ('UPDATE', 'DELETE') AND NOT _is_rewrite THEN
        PERFORM regent.publish_edit(OLD.prefix, OLD.path);
    END IF;
    IF TG_OP IN ('INSERT', 'UPDATE') THEN
        _revision := regent.publish_edit(NEW.prefix, NEW.path);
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
