import django.utils.timezone
from django.db import migrations, models

# To add a column with a default, Django would copy SQLite's whole table, and lose the search index's triggers.
_ADD_TO_MESSAGES = (
    "ALTER TABLE mesh_message ADD COLUMN final boolean NOT NULL DEFAULT TRUE",
    "ALTER TABLE mesh_message ADD COLUMN wake boolean NOT NULL DEFAULT TRUE",
    "ALTER TABLE mesh_message ADD COLUMN reason varchar(16) NOT NULL DEFAULT ''",
)


class Migration(migrations.Migration):
    dependencies = [
        ("mesh", "0003_recovery"),
    ]

    operations = [
        migrations.AddField(
            model_name="agent",
            name="attention",
            field=models.CharField(blank=True, choices=[("blocked", "Blocked"), ("failed", "Failed")], max_length=8),
        ),
        migrations.AddField(
            model_name="agent",
            name="detail",
            field=models.CharField(
                blank=True, help_text="Its adapter's words on what needs attention.", max_length=200
            ),
        ),
        migrations.AddField(
            model_name="agent",
            name="since",
            field=models.DateTimeField(
                default=django.utils.timezone.now, help_text="When its status or attention last changed."
            ),
        ),
        migrations.AddField(
            model_name="message",
            name="reply_by",
            field=models.DateTimeField(help_text="The deadline of a request.", null=True),
        ),
        migrations.RunSQL(
            _ADD_TO_MESSAGES,
            state_operations=[
                migrations.AddField(
                    model_name="message",
                    name="final",
                    field=models.BooleanField(default=True, help_text="False for a progress note."),
                ),
                migrations.AddField(
                    model_name="message",
                    name="wake",
                    field=models.BooleanField(default=True, help_text="False if its sender made it quiet."),
                ),
                migrations.AddField(
                    model_name="message",
                    name="reason",
                    field=models.CharField(blank=True, help_text="Of a stall notice.", max_length=16),
                ),
            ],
        ),
    ]
