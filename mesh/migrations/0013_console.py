import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mesh", "0012_oauth"),
    ]

    operations = [
        migrations.CreateModel(
            name="Submission",
            fields=[
                (
                    "key",
                    models.CharField(
                        help_text="A keyed hash of all that was sent.", max_length=64, primary_key=True, serialize=False
                    ),
                ),
                ("at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "outcome",
                    models.TextField(
                        help_text="Encrypted under a token that only the browser has. Null until it is done; empty once old.",
                        null=True,
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="host",
            name="duplicated_since",
            field=models.DateTimeField(help_text="When that daemon first came.", null=True),
        ),
        migrations.AddField(
            model_name="integration",
            name="failing_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.CreateModel(
            name="Dismissal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("alert", models.CharField(max_length=40)),
                ("subject", models.CharField(help_text="The pk of the row that the alert is about.", max_length=64)),
                (
                    "occurrence",
                    models.TextField(help_text="What tells this time from the next, such as the moment it began."),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("alert", "subject"), name="dismissal_once")],
            },
        ),
        migrations.AlterField(
            model_name="attempt",
            name="kind",
            field=models.CharField(
                choices=[
                    ("hold", "Hold"),
                    ("refusal", "Refusal"),
                    ("reminder", "Reminder"),
                    ("post", "Post"),
                    ("action", "Action"),
                    ("dead", "Dead"),
                    ("handled", "Handled"),
                ],
                max_length=8,
            ),
        ),
    ]
