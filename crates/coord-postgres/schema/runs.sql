-- A restart, a promotion or a restore may lose a tree's latest writes. Each begins a new run.

-- Null if the run is over. A crash or a promotion empties the table, a restart changes the time,
-- and a row that comes from a dump was written by another transaction than the one that it names.
CREATE FUNCTION regent.current_run(_prefix text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT written_by::text FROM regent.runs
            WHERE prefix = _prefix AND started_at = pg_postmaster_start_time() AND written_by = xmin);
END $$;

CREATE FUNCTION regent.is_running(_prefix text, _seen bigint) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN regent.current_run(_prefix) IS NOT NULL
        AND _seen <= (SELECT revision FROM regent.trees WHERE prefix = _prefix);
END $$;

-- Makes a tree, or begins its next run if the last is over or lacks the revision `_seen`. The
-- revision leaps to the clock, so that a lost one is never given out again, and whoever saw one
-- can tell. Sessions start afresh, as their latest renewals may be lost too.
CREATE FUNCTION regent.resume(_prefix text, _seen bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _least bigint := greatest(_seen + 1, extract(epoch FROM clock_timestamp()) * 1000000);
BEGIN
    IF regent.is_running(_prefix, _seen) THEN
        RETURN;
    END IF;
    PERFORM regent.prepare_to_write();
    INSERT INTO regent.trees VALUES (_prefix) ON CONFLICT DO NOTHING;
    PERFORM FROM regent.trees WHERE prefix = _prefix FOR NO KEY UPDATE;
    IF regent.is_running(_prefix, _seen) THEN
        RETURN;
    END IF;
    INSERT INTO regent.runs VALUES (_prefix, pg_postmaster_start_time(), pg_current_xact_id()::xid)
        ON CONFLICT (prefix) DO UPDATE
        SET started_at = excluded.started_at, written_by = excluded.written_by;
    UPDATE regent.trees
        SET revision = greatest(revision + 1, _least),
            leaps = int8range(revision + 1, greatest(revision + 1, _least)) || leaps[:31]
        WHERE prefix = _prefix;
    UPDATE regent.sessions SET expires_at = clock_timestamp() + timeout WHERE prefix = _prefix;
END $$;

-- Ties a connection to the tree's run, and says which revisions the tree has passed over.
CREATE PROCEDURE regent.attach(
    _prefix text, _seen bigint, _listens boolean,
    OUT _revision bigint, OUT _leap_starts bigint[], OUT _leap_ends bigint[]
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM regent.resume(_prefix, _seen);
    IF _listens THEN
        EXECUTE format('LISTEN %I', regent.channel(_prefix));
    END IF;
    SELECT revision,
           ARRAY(SELECT lower(leap) FROM unnest(leaps) leap WHERE NOT isempty(leap)),
           ARRAY(SELECT upper(leap) FROM unnest(leaps) leap WHERE NOT isempty(leap)),
           set_config('regent.run', regent.current_run(_prefix), false)
        INTO _revision, _leap_starts, _leap_ends FROM regent.trees WHERE prefix = _prefix;
    COMMIT;
END $$;

-- A connection can outlast a restore, so its client must attach again to see what was lost.
CREATE FUNCTION regent.check_run(_prefix text) RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (regent.current_run(_prefix) = current_setting('regent.run', true)) IS NOT TRUE THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'the tree may have been replaced';
    END IF;
END $$;
