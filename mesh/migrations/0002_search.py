"""The full-text index of bodies. An erased body leaves it at once.

On SQLite it holds the messages up to the key in mesh_message_indexed, and mesh/ledger/word_index.py adds the rest.
A later migration that makes SQLite rebuild mesh_message drops these triggers, and must create them again.
"""

from typing import Any

from django.db import migrations

_FORGET = (
    "INSERT INTO mesh_message_words(mesh_message_words, rowid, body) "
    "SELECT 'delete', old.id, old.body WHERE old.body IS NOT NULL;"
)
_LEARN = "INSERT INTO mesh_message_words(rowid, body) SELECT new.id, new.body WHERE new.body IS NOT NULL;"
_IF_INDEXED = "ON mesh_message WHEN old.id <= (SELECT up_to FROM mesh_message_indexed)"

STATEMENTS = {
    "sqlite": [
        "CREATE VIRTUAL TABLE mesh_message_words USING fts5(body, content='mesh_message', content_rowid='id', "
        "columnsize=0, tokenize='unicode61 remove_diacritics 0')",
        "CREATE TABLE mesh_message_indexed (up_to INTEGER NOT NULL)",
        "INSERT INTO mesh_message_indexed VALUES (0)",
        f"CREATE TRIGGER mesh_message_erased AFTER UPDATE OF body {_IF_INDEXED} BEGIN {_FORGET} {_LEARN} END",
        f"CREATE TRIGGER mesh_message_deleted AFTER DELETE {_IF_INDEXED} BEGIN {_FORGET} END",
    ],
    # PostgreSQL's parser would keep a path such as db/schema.py whole, so punctuation becomes spaces first.
    "postgresql": [
        "CREATE FUNCTION mesh_words(body text) RETURNS tsvector LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE "
        "AS $$ SELECT to_tsvector('simple', regexp_replace(body, '[[:punct:]]+', ' ', 'g')) $$",
        "CREATE INDEX mesh_message_words ON mesh_message USING gin (mesh_words(body))",
    ],
}


def create_index(apps: Any, schema_editor: Any) -> None:
    for statement in STATEMENTS[schema_editor.connection.vendor]:
        schema_editor.execute(statement, params=None)


class Migration(migrations.Migration):
    dependencies = [("mesh", "0001_initial")]
    operations = [migrations.RunPython(create_index)]
