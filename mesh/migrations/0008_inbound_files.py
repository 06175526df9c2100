import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mesh", "0007_quiet"),
    ]

    operations = [
        migrations.AddField(
            model_name="attachment",
            name="integration",
            field=models.ForeignKey(
                help_text="If it came from a chat.",
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="attachments",
                to="mesh.integration",
            ),
        ),
        migrations.AddField(
            model_name="integration",
            name="hearing_error",
            field=models.TextField(blank=True, help_text="Why it misses messages, for as long as it does."),
        ),
        migrations.AddField(
            model_name="integration",
            name="last_refused_webhook",
            field=models.TextField(blank=True, help_text="Why a webhook was last refused."),
        ),
        migrations.CreateModel(
            name="HeldEvent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.CharField(max_length=16, verbose_name="message id")),
                ("key", models.TextField()),
                ("conversation_id", models.TextField()),
                ("event", models.JSONField()),
                (
                    "is_waiting",
                    models.BooleanField(default=True, help_text="False once only an earlier event holds it back."),
                ),
                ("starts", models.IntegerField(default=0, help_text="How often a hub process has begun on its files.")),
                ("due_at", models.DateTimeField(help_text="Until then it waits for its twin.")),
                (
                    "integration",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="held_events",
                        to="mesh.integration",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("integration", "key"), name="one_row_per_held_event")],
            },
        ),
    ]
