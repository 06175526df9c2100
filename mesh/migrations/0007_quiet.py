import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mesh", "0006_attention"),
    ]

    operations = [
        # To add a column with a default, Django would copy SQLite's whole table.
        migrations.RunSQL(
            "ALTER TABLE mesh_delivery ADD COLUMN wake boolean NOT NULL DEFAULT TRUE",
            state_operations=[
                migrations.AddField(
                    model_name="delivery",
                    name="wake",
                    field=models.BooleanField(default=True, help_text="False if it is quiet for this recipient."),
                ),
            ],
        ),
        migrations.AddField(
            model_name="membership",
            name="missed_only_quiet",
            field=models.BooleanField(default=False, help_text="None of those posts would have woken it."),
        ),
        migrations.AlterField(
            model_name="membership",
            name="notify",
            field=models.CharField(
                choices=[("all", "All"), ("quiet", "Quiet"), ("mentions", "Mentions"), ("none", "None")],
                default="all",
                max_length=8,
            ),
        ),
        migrations.CreateModel(
            name="Wake",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="wakes",
                        to="mesh.agent",
                    ),
                ),
            ],
            options={"indexes": [models.Index(fields=["agent", "at"], name="recent_wakes")]},
        ),
    ]
