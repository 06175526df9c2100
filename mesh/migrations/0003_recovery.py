from typing import Any

from django.db import migrations, models


def give_unused_codes_their_role(apps: Any, schema_editor: Any) -> None:
    hosts = apps.get_model("mesh", "Host").objects.using(schema_editor.connection.alias)
    hosts.exclude(code_hash=None).update(code_operator=models.F("operator"))


class Migration(migrations.Migration):
    dependencies = [
        ("mesh", "0002_search"),
    ]

    operations = [
        migrations.AddField(
            model_name="agent",
            name="asked_name",
            field=models.TextField(blank=True, help_text="The name that this session registered with."),
        ),
        migrations.AddField(
            model_name="agent",
            name="changed_at",
            field=models.FloatField(default=0, help_text="Its daemon's stamp on the last change of name or session."),
        ),
        migrations.AddField(
            model_name="agent",
            name="session_ended",
            field=models.BooleanField(default=False, help_text="Its daemon said so; the host is not merely away."),
        ),
        migrations.AddField(
            model_name="agent",
            name="session_id",
            field=models.TextField(blank=True, help_text="The session that played it last."),
        ),
        migrations.AddField(
            model_name="delivery",
            name="dismissed_at",
            field=models.DateTimeField(help_text="When a dead letter stopped asking for attention.", null=True),
        ),
        migrations.AddField(
            model_name="host",
            name="answered_link",
            field=models.CharField(help_text="The last link on which a daemon answered.", max_length=32, null=True),
        ),
        migrations.AddField(
            model_name="host",
            name="code_operator",
            field=models.BooleanField(default=False, help_text="Whoever uses the code becomes an operator host."),
        ),
        migrations.AddField(
            model_name="host",
            name="duplicated_at",
            field=models.DateTimeField(help_text="When a second daemon last came with its token.", null=True),
        ),
        migrations.AddField(
            model_name="host",
            name="told_at",
            field=models.DateTimeField(help_text="When it last told all its agents' names.", null=True),
        ),
        migrations.AddField(
            model_name="membership",
            name="missed_from",
            field=models.BigIntegerField(help_text="The first post that made no entry while it was away.", null=True),
        ),
        migrations.AddField(
            model_name="user",
            name="sign_outs",
            field=models.IntegerField(default=0, help_text="How often all of the user's sessions have been ended."),
        ),
        migrations.RunPython(give_unused_codes_their_role, migrations.RunPython.noop),
    ]
