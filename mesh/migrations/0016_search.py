"""Replaces the full-text index by two whose terms Transit makes itself, one of messages and one of posts.

Each has a row of terms under the pk of its text, up to the pk that mesh_indexed gives. They start empty, and the hub
fills them in steps before it serves, so no transaction grows with the ledger.
"""

from typing import Any

from django.db import migrations

_TABLES = ("mesh_message_terms", "mesh_post_terms")
_DROP = {
    "sqlite": [
        "DROP TRIGGER IF EXISTS mesh_message_erased",
        "DROP TRIGGER IF EXISTS mesh_message_deleted",
        "DROP TABLE mesh_message_words",
        "DROP TABLE mesh_message_indexed",
    ],
    "postgresql": ["DROP INDEX mesh_message_words", "DROP FUNCTION mesh_words"],
}
_CREATE = {
    # This tokenizer splits at spaces, and leaves all that is not ASCII alone.
    "sqlite": ["CREATE VIRTUAL TABLE {0} USING fts5(terms, tokenize=ascii, detail=none, columnsize=0)"],
    "postgresql": [
        'CREATE TABLE {0} (rowid bigint PRIMARY KEY, terms text[] COLLATE "C" NOT NULL)',
        "CREATE INDEX {0}_index ON {0} USING gin (terms)",
    ],
}


def replace_index(apps: Any, schema_editor: Any) -> None:
    vendor = schema_editor.connection.vendor
    statements = [*_DROP[vendor], "CREATE TABLE mesh_indexed (name text PRIMARY KEY, up_to bigint NOT NULL)"]
    for table in _TABLES:
        statements += [statement.format(table) for statement in _CREATE[vendor]]
        statements.append(f"INSERT INTO mesh_indexed VALUES ('{table}', 0)")
    for statement in statements:
        schema_editor.execute(statement, params=None)


class Migration(migrations.Migration):
    dependencies = [("mesh", "0015_chats")]

    operations = [migrations.RunPython(replace_index)]
