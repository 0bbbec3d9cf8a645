-- A span is the paths from `_starts[n]` up to, but not including, `_ends[n]`.
--
-- The settings keep every read on the primary key and in its order, whatever the statistics say.

CREATE FUNCTION regent.depth(_path text) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN octet_length(_path) - octet_length(replace(_path, '/', ''));

-- The first `_limit` znodes of the spans, in order and as of one moment. A span leaves out those
-- that are deeper than its element of `_depths`.
CREATE FUNCTION regent.read(
    _prefix text, _starts text[], _ends text[], _depths integer[], _limit integer
) RETURNS TABLE (
    _span integer, _path text, _data bytea,
    _version integer, _created bigint, _modified bigint, _owner bigint
) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    _count integer;
BEGIN
    FOR _n IN 1 .. cardinality(_starts) LOOP
        RETURN QUERY
            SELECT _n, path, data, version, created, modified, owner FROM regent.znodes
            WHERE prefix = _prefix AND path >= _starts[_n] AND path < _ends[_n]
                AND (_depths[_n] IS NULL OR regent.depth(path) <= _depths[_n])
            ORDER BY path LIMIT _limit;
        GET DIAGNOSTICS _count = ROW_COUNT;
        _limit := _limit - _count;
        EXIT WHEN _limit = 0;
    END LOOP;
END $$;

-- The names below `_stem`, some of them twice. It steps over each child's descendants.
CREATE FUNCTION regent.children(_prefix text, _stem text) RETURNS SETOF text
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    _start text := _stem || E'/\x01';
    _path text;
    _name text;
BEGIN
    LOOP
        SELECT path INTO _path FROM regent.znodes
            WHERE prefix = _prefix AND path >= _start AND path < _stem || '0' ORDER BY path LIMIT 1;
        EXIT WHEN NOT FOUND;
        _name := split_part(substr(_path, length(_stem) + 2), '/', 1);
        RETURN NEXT _name;
        _start := _stem || '/' || _name
            || CASE WHEN _path = _stem || '/' || _name THEN E'\x01' ELSE '0' END;
    END LOOP;
END $$;

-- The paths in the spans that changed after the change `_after`, each with its change's number.
-- Changes up to `_missed` may be left out: the ring no longer has them, or they are too many.
CREATE FUNCTION regent.changes_after(
    _prefix text, _after bigint, _last bigint, _starts text[], _ends text[],
    OUT _missed bigint, OUT _numbers bigint[], OUT _paths text[]
) LANGUAGE plpgsql STABLE SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    _changed text[];
BEGIN
    _missed := _last - regent.ring_size();
    _numbers := '{}';
    _paths := '{}';
    FOR _step IN REVERSE least(_last - _after, regent.ring_size()) - 1 .. 0 LOOP
        SELECT paths INTO _changed FROM regent.changes
            WHERE prefix = _prefix AND slot = (_last - _step) % regent.ring_size();
        IF _changed IS NULL OR cardinality(_paths) > 100000 THEN
            _missed := _last - _step;
            CONTINUE;
        END IF;
        _changed := ARRAY(
            SELECT path FROM unnest(_changed) path
            WHERE EXISTS (SELECT FROM unnest(_starts, _ends) span (low, high)
                          WHERE path COLLATE "C" >= low AND path COLLATE "C" < high));
        _paths := _paths || _changed;
        _numbers := _numbers || array_fill(_last - _step, ARRAY[cardinality(_changed)]);
    END LOOP;
END $$;
