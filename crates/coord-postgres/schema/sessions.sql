-- Nothing runs in the server by itself, so the live sessions remove those that have expired.

-- Ends the sessions that have expired, and `_closing` if that is given.
CREATE FUNCTION regent.end_sessions(_prefix text, _closing bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _session bigint;
    _changed text[] := '{}';
BEGIN
    PERFORM regent.lock_tree(_prefix);
    -- The lock waits for a renewal that is under way, and then looks at the row again.
    FOR _session IN
        SELECT id FROM regent.sessions
        WHERE prefix = _prefix AND (id = _closing OR expires_at < clock_timestamp()) FOR UPDATE
    LOOP
        _changed := _changed || ARRAY(SELECT path FROM regent.znodes WHERE owner = _session);
        DELETE FROM regent.sessions WHERE id = _session;
    END LOOP;
    IF _changed <> '{}' THEN
        PERFORM regent.publish(_prefix, _changed);
    END IF;
END $$;

CREATE PROCEDURE regent.open_session(_prefix text, _timeout_ms bigint, OUT _id bigint)
LANGUAGE plpgsql AS $$
DECLARE
    _timeout interval := _timeout_ms * interval '1 millisecond';
BEGIN
    PERFORM regent.end_sessions(_prefix, NULL);
    -- A counter would go back with the store, and give a lost session's id out again.
    _id := 1 + floor(random() * 2 ^ 52);
    INSERT INTO regent.sessions VALUES (_prefix, _id, _timeout, clock_timestamp() + _timeout);
    -- It may expire before the other sessions would next look.
    PERFORM pg_notify(regent.channel(_prefix), '');
    COMMIT;
END $$;

CREATE PROCEDURE regent.expire_sessions(_prefix text, _closing bigint) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM regent.sessions
        WHERE prefix = _prefix AND (id = _closing OR expires_at < clock_timestamp());
    IF FOUND THEN
        PERFORM regent.end_sessions(_prefix, _closing);
    END IF;
    COMMIT;
END $$;

-- Where the tree stands, and how soon another session may expire. No row if this one is gone.
CREATE FUNCTION regent.status(
    _prefix text, _session bigint,
    OUT _revision bigint, OUT _last_change bigint, OUT _next_expiry_ms bigint
) RETURNS SETOF record LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM regent.check_run(_prefix);
    RETURN QUERY
        SELECT revision, last_change,
               (SELECT ceil(extract(epoch FROM min(expires_at) - clock_timestamp()) * 1000)::bigint
                FROM regent.sessions WHERE prefix = _prefix AND id <> _session)
        FROM regent.trees JOIN regent.sessions USING (prefix)
        WHERE prefix = _prefix AND id = _session;
END $$;

-- It does not lock the tree, so no writer can keep a session from living on.
CREATE PROCEDURE regent.renew(
    _prefix text, _session bigint,
    OUT _revision bigint, OUT _last_change bigint, OUT _next_expiry_ms bigint
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM regent.prepare_to_write();
    UPDATE regent.sessions SET expires_at = greatest(expires_at, clock_timestamp() + timeout)
        WHERE prefix = _prefix AND id = _session;
    SELECT * INTO _revision, _last_change, _next_expiry_ms FROM regent.status(_prefix, _session);
    COMMIT;
END $$;
