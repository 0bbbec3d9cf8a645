-- Each write is a procedure that commits before it answers. So no lock is ever held while the
-- server waits for a client, however that client hangs.

-- Holds for the rest of the transaction. Only `remote_apply` promises more than `on`.
CREATE FUNCTION regent.prepare_to_write() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('synchronous_commit') NOT IN ('on', 'remote_apply') THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    PERFORM set_config('lock_timeout', '5s', true);
END $$;

-- Begins a write, and returns the revision of the one before.
CREATE FUNCTION regent.lock_tree(_prefix text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM regent.prepare_to_write(), regent.resume(_prefix, 0);
    PERFORM set_config('regent.is_writing', 'on', true);
    RETURN (SELECT revision FROM regent.trees WHERE prefix = _prefix FOR NO KEY UPDATE);
END $$;

-- Ends a write that changed these paths, and returns its revision.
CREATE FUNCTION regent.publish(_prefix text, _paths text[]) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    _revision bigint;
    _change bigint;
BEGIN
    UPDATE regent.trees SET revision = revision + 1, last_change = last_change + 1
        WHERE prefix = _prefix RETURNING revision, last_change INTO _revision, _change;
    INSERT INTO regent.changes
        VALUES (_prefix, _change % regent.ring_size(),
                CASE WHEN cardinality(_paths) <= 16384 THEN _paths END)
        ON CONFLICT (prefix, slot) DO UPDATE SET paths = excluded.paths;
    PERFORM pg_notify(regent.channel(_prefix), '');
    RETURN _revision;
END $$;

CREATE FUNCTION regent.next_version(_version integer) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN CASE WHEN _version = 2147483647 THEN -2147483648 ELSE _version + 1 END;

-- Appends the next number to `_start`, passing over names that the tree or `_taken` hold.
CREATE FUNCTION regent.sequential_path(_prefix text, _start text, _taken text[])
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    _number bigint := (SELECT next_number FROM regent.trees WHERE prefix = _prefix);
    _path text;
BEGIN
    LOOP
        _path := _start || lpad(_number::text, greatest(10, length(_number::text)), '0');
        _number := _number + 1;
        EXIT WHEN _path <> ALL (_taken)
            AND NOT EXISTS (SELECT FROM regent.znodes WHERE prefix = _prefix AND path = _path);
    END LOOP;
    UPDATE regent.trees SET next_number = _number WHERE prefix = _prefix;
    RETURN _path;
END $$;

-- The arrays hold one element for each operation. `_revision` is null if the session is gone.
-- `_refused` is the position of the first operation whose condition fails, which met `_found`.
--
-- Each statement names one row by its key. Unlike a join, that has one plan whatever the
-- statistics say, and they lag far behind a tree that has just grown.
CREATE FUNCTION regent.apply(
    _prefix text, _session bigint,
    _actions text[], _paths text[], _data bytea[], _must_exist boolean[], _versions integer[],
    OUT _revision bigint, OUT _refused integer, OUT _found integer, OUT _sequential text[]
) LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    _changed text[] := '{}';
    _path text;
BEGIN
    PERFORM regent.check_run(_prefix);
    _sequential := '{}';
    _revision := regent.lock_tree(_prefix);
    IF NOT EXISTS (SELECT FROM regent.sessions WHERE prefix = _prefix AND id = _session) THEN
        _revision := NULL;
        RETURN;
    END IF;

    FOR _op IN 1 .. cardinality(_paths) LOOP
        CONTINUE WHEN _must_exist[_op] IS NULL;
        SELECT version INTO _found FROM regent.znodes WHERE prefix = _prefix AND path = _paths[_op];
        IF FOUND <> _must_exist[_op] OR _found <> _versions[_op] THEN
            _refused := _op;
            RETURN;
        END IF;
    END LOOP;

    FOR _op IN 1 .. cardinality(_paths) LOOP
        _path := _paths[_op];
        CASE _actions[_op]
        WHEN 'check' THEN
            CONTINUE;
        WHEN 'set' THEN
            UPDATE regent.znodes
                SET data = _data[_op], version = regent.next_version(version),
                    modified = _revision + 1
                WHERE prefix = _prefix AND path = _path;
        WHEN 'persistent', 'ephemeral', 'sequential' THEN
            IF _actions[_op] = 'sequential' THEN
                _path := regent.sequential_path(_prefix, _path, _paths);
                _sequential := _sequential || _path;
            END IF;
            INSERT INTO regent.znodes
                VALUES (_prefix, _path, _data[_op], 0, _revision + 1, _revision + 1,
                        CASE WHEN _actions[_op] = 'ephemeral' THEN _session END);
        WHEN 'delete' THEN
            DELETE FROM regent.znodes WHERE prefix = _prefix AND path = _path;
        WHEN 'delete tree' THEN
            -- `0` is the character after `/`, so this range leaves out siblings such as `top-2`.
            WITH deleted AS (
                DELETE FROM regent.znodes
                WHERE prefix = _prefix
                    AND path > rtrim(_path, '/') || '/' AND path < rtrim(_path, '/') || '0'
                RETURNING path
            ) SELECT _changed || array_agg(path) INTO _changed FROM deleted;
            DELETE FROM regent.znodes WHERE prefix = _prefix AND path = _path;
            CONTINUE WHEN NOT FOUND;
        END CASE;
        _changed := _changed || _path;
    END LOOP;

    IF _changed <> '{}' THEN
        _revision := regent.publish(_prefix, _changed);
    END IF;
END $$;

CREATE PROCEDURE regent.commit(
    _prefix text, _session bigint,
    _actions text[], _paths text[], _data bytea[], _must_exist boolean[], _versions integer[],
    OUT _revision bigint, OUT _refused integer, OUT _found integer, OUT _sequential text[]
) LANGUAGE plpgsql AS $$
BEGIN
    SELECT * INTO _revision, _refused, _found, _sequential
        FROM regent.apply(_prefix, _session, _actions, _paths, _data, _must_exist, _versions);
    COMMIT;
END $$;
