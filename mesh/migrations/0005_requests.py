import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import mesh.models.messages


class Migration(migrations.Migration):
    dependencies = [
        ("mesh", "0004_teams"),
    ]

    operations = [
        migrations.AddField(
            model_name="delivery",
            name="pushed_at",
            field=models.DateTimeField(help_text="Since when an adapter has had it without answering.", null=True),
        ),
        migrations.AlterField(
            model_name="message",
            name="kind",
            field=models.CharField(choices=mesh.models.messages.message_kinds, max_length=20),
        ),
        migrations.CreateModel(
            name="Request",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("open", "Open"),
                            ("answered", "Answered"),
                            ("expired", "Expired"),
                            ("cancelled", "Cancelled"),
                            ("dead", "Dead"),
                        ],
                        default="open",
                        max_length=9,
                    ),
                ),
                (
                    "reported",
                    models.CharField(
                        blank=True, help_text="Why it has stalled so far, comma-separated.", max_length=80
                    ),
                ),
                ("opened_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "check_at",
                    models.DateTimeField(
                        help_text="No notice can be due before this. Null once it is closed.", null=True
                    ),
                ),
                ("progress_at", models.DateTimeField(help_text="When its latest progress note came.", null=True)),
                ("reminded_at", models.DateTimeField(null=True)),
                ("closed_at", models.DateTimeField(null=True)),
                (
                    "answer",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="mesh.message",
                    ),
                ),
                (
                    "asker",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="requests_sent",
                        to="mesh.agent",
                    ),
                ),
                (
                    "message",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="request", to="mesh.message"
                    ),
                ),
                (
                    "recipient",
                    models.ForeignKey(
                        db_index=False,
                        help_text="Null while its message is in no inbox.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="requests_to_answer",
                        to="mesh.agent",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["asker", "state"], name="requests_by_asker"),
                    models.Index(fields=["recipient", "state"], name="requests_by_recipient"),
                    models.Index(
                        condition=models.Q(("check_at__isnull", False)), fields=["check_at"], name="requests_to_check"
                    ),
                ],
            },
        ),
    ]
