"""The spool's tables. A new spool goes through every step, so it cannot differ from one that was upgraded."""

import sqlite3

# Step n takes a spool from version n - 1 to version n. A released step is never edited.
_STEPS = (
    """
    CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    INSERT INTO facts VALUES ('id', 'spool_' || lower(hex(randomblob(6))));
    CREATE TABLE agents (id TEXT PRIMARY KEY, name TEXT NOT NULL, named_by TEXT NOT NULL, harness TEXT NOT NULL,
                         cwd TEXT NOT NULL);
    CREATE TABLE aliases (name TEXT PRIMARY KEY, agent TEXT NOT NULL);
    CREATE TABLE sessions (harness TEXT, id TEXT, agent TEXT NOT NULL, asked_name TEXT NOT NULL, pid INTEGER,
                           started REAL, PRIMARY KEY (harness, id));
    -- Frames that the hub has not acknowledged. AUTOINCREMENT, because the hub remembers how far it has got.
    CREATE TABLE outbox (position INTEGER PRIMARY KEY AUTOINCREMENT, frame BLOB NOT NULL);
    -- Idempotency keys. `awaited_by` is a same-host recipient whose session does not have the message yet.
    CREATE TABLE sent (sender TEXT, key TEXT, id TEXT NOT NULL, address TEXT NOT NULL, digest TEXT NOT NULL,
                       position INTEGER NOT NULL, at REAL NOT NULL, awaited_by TEXT, PRIMARY KEY (key, sender))
                       WITHOUT ROWID;
    CREATE INDEX awaited ON sent (position) WHERE awaited_by IS NOT NULL;
    """,
    """
    ALTER TABLE agents ADD COLUMN named_at REAL NOT NULL DEFAULT 0;
    ALTER TABLE agents ADD COLUMN changed_at REAL NOT NULL DEFAULT 0;
    ALTER TABLE agents ADD COLUMN session_id TEXT NOT NULL DEFAULT '';
    ALTER TABLE agents ADD COLUMN asked_name TEXT NOT NULL DEFAULT '';
    -- A session's row is replaced whenever it changes, so the highest rowid is the one that played the agent last.
    UPDATE agents SET (session_id, asked_name) =
        (SELECT id, asked_name FROM sessions WHERE agent = agents.id ORDER BY rowid DESC LIMIT 1)
        WHERE id IN (SELECT agent FROM sessions);

    ALTER TABLE sessions ADD COLUMN seen_at REAL NOT NULL DEFAULT 0;
    UPDATE sessions SET seen_at = CAST(strftime('%s', 'now') AS REAL);

    -- `address` is the recipient's at the time. A retry repeats what was typed, which may be a forward.
    ALTER TABLE sent ADD COLUMN typed_address TEXT NOT NULL DEFAULT '';
    -- A digest of the paths that a send named, then the attachments made of them. A retry reads no file again.
    ALTER TABLE sent ADD COLUMN files TEXT NOT NULL DEFAULT '';

    -- Agents that were absorbed or released, so that a restored hub can be told again.
    CREATE TABLE ended (id TEXT PRIMARY KEY, name TEXT NOT NULL, absorbed_into TEXT);
    INSERT OR REPLACE INTO ended
        SELECT json_extract(frame, '$.absorbs'), json_extract(frame, '$.name'), json_extract(frame, '$.agent_id')
        FROM (SELECT CAST(frame AS TEXT) AS frame FROM outbox ORDER BY position)
        WHERE json_extract(frame, '$.absorbs') IS NOT NULL;

    -- The agents whose last session this daemon started, and the answers to the hub's calls that it has yet to hear.
    CREATE TABLE starts (agent TEXT PRIMARY KEY, record BLOB NOT NULL);
    CREATE TABLE answers (id TEXT PRIMARY KEY, answer TEXT NOT NULL);
    """,
)
VERSION = len(_STEPS)


def upgrade(connection: sqlite3.Connection, version: int, to_version: int = VERSION) -> None:
    """Takes the steps in one transaction, so that a crash leaves the spool as it was."""
    if version < to_version:
        steps = "".join(_STEPS[version:to_version])
        connection.executescript(f"BEGIN IMMEDIATE; {steps} PRAGMA user_version={to_version}; COMMIT")
