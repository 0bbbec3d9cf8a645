-- Version 1 of the schema. Once released, these files change only through a migration.

DO $$
DECLARE
    _owner oid := coalesce(
        (SELECT nspowner FROM pg_namespace WHERE nspname = 'regent'),
        (SELECT datdba FROM pg_database WHERE datname = current_database()));
BEGIN
    -- An administrator who comes first must not lock the nodes' role out.
    IF pg_has_role(_owner, 'USAGE') THEN
        PERFORM set_config('role', pg_get_userbyid(_owner), true);
    END IF;
    -- `IF NOT EXISTS` would ask for the right to create schemas even if this one is there.
    IF to_regnamespace('regent') IS NULL THEN
        CREATE SCHEMA regent;
    END IF;
END $$;

CREATE TABLE regent.schema_version (version integer PRIMARY KEY);
INSERT INTO regent.schema_version VALUES (1);

-- One row for each cluster. Every writer locks it, which puts the writes of a tree in one order.
CREATE TABLE regent.trees (
    prefix text COLLATE "C" PRIMARY KEY,
    revision bigint NOT NULL DEFAULT 0,
    -- The latest ranges that `revision` has passed over. See `resume`.
    leaps int8range[] NOT NULL DEFAULT '{}',
    last_change bigint NOT NULL DEFAULT 0,
    -- One counter names all sequential znodes, so a deleted parent leaves nothing behind.
    next_number bigint NOT NULL DEFAULT 0
);

-- For each tree, a stretch of time in which no write can have been lost. See `current_run`.
CREATE UNLOGGED TABLE regent.runs (
    prefix text COLLATE "C" PRIMARY KEY REFERENCES regent.trees ON DELETE CASCADE,
    started_at timestamptz NOT NULL,
    written_by xid NOT NULL
);

CREATE TABLE regent.sessions (
    prefix text COLLATE "C" NOT NULL REFERENCES regent.trees ON DELETE CASCADE,
    id bigint PRIMARY KEY,
    timeout interval NOT NULL,
    expires_at timestamptz NOT NULL
);

-- The free space lets a rewritten row stay on its page, where it costs no index entry.
CREATE TABLE regent.znodes (
    prefix text COLLATE "C",
    path text COLLATE "C",
    data bytea NOT NULL DEFAULT '',
    version integer NOT NULL DEFAULT 0,
    created bigint NOT NULL DEFAULT 0,
    modified bigint NOT NULL DEFAULT 0,
    owner bigint REFERENCES regent.sessions ON DELETE CASCADE,
    PRIMARY KEY (prefix, path)
) WITH (fillfactor = 80);
CREATE INDEX ON regent.znodes (owner) WHERE owner IS NOT NULL;
-- A failover waits for large znodes, so it is spared their compression.
ALTER TABLE regent.znodes ALTER data SET STORAGE EXTERNAL;

-- A ring of the paths that the latest transactions changed. `paths` is null if they were too many.
CREATE TABLE regent.changes (
    prefix text COLLATE "C" REFERENCES regent.trees ON DELETE CASCADE,
    slot bigint,
    paths text[] COLLATE "C",
    PRIMARY KEY (prefix, slot)
) WITH (fillfactor = 50);

CREATE FUNCTION regent.ring_size() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 1024;

-- A prefix may be longer than the name of a channel.
CREATE FUNCTION regent.channel(_prefix text) RETURNS text LANGUAGE sql STABLE
RETURN 'regent_' || left(encode(sha256(convert_to(_prefix, 'UTF8')), 'hex'), 32);
