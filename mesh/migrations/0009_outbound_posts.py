import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

MOVE_REPLIES = """
INSERT INTO mesh_outboundpost (
    uid, kind, integration_id, message_id, agent_id, conversation_id, text, reply_mode, counted, created_at,
    outcome, attempts, queued_at, due_at, started_at, error, posted_at, dismissed_at, service_chat, service_id, sender
)
SELECT
    m.uid, 'reply', m.integration_id, m.id, s.agent_id, m.conversation_id, s.reply, s.reply_mode, 0, s.settled_at,
    s.post, s.post_attempts, s.post_queued_at, s.post_due_at, s.post_started_at, s.post_error, s.posted_at,
    s.dismissed_at, '', '', ''
FROM mesh_settlement s JOIN mesh_message m ON m.id = s.message_id
WHERE s.post IS NOT NULL
ORDER BY s.id
"""
MOVED_FIELDS = (
    "reply",
    "reply_mode",
    "post",
    "post_attempts",
    "post_queued_at",
    "post_due_at",
    "post_started_at",
    "post_error",
    "posted_at",
    "dismissed_at",
)


class Migration(migrations.Migration):
    dependencies = [
        ("mesh", "0008_inbound_files"),
    ]

    operations = [
        migrations.CreateModel(
            name="OperatorCommand",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField()),
                ("address", models.TextField(blank=True, help_text="To which it goes, as that was typed.")),
                ("album", models.TextField(blank=True)),
                (
                    "event",
                    models.JSONField(help_text="Set from when it has its files until it has been obeyed.", null=True),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "integration",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="commands",
                        to="mesh.integration",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="OutboundPost",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "uid",
                    models.CharField(
                        help_text="Marks it at the service. A reply has the id of its delivery.", max_length=20
                    ),
                ),
                ("kind", models.CharField(help_text="A PostKind.", max_length=10)),
                ("conversation_id", models.TextField(blank=True, help_text="Empty for news in the operator's chat.")),
                (
                    "target",
                    models.JSONField(help_text="Where it goes, unless that is its message's reply_target.", null=True),
                ),
                ("text", models.TextField(help_text="Null once erased.", null=True)),
                ("reply_mode", models.CharField(blank=True, max_length=8)),
                (
                    "sender",
                    models.CharField(blank=True, help_text="Of the messages that it shows or counts.", max_length=65),
                ),
                ("counted", models.IntegerField(default=0, help_text="How many messages a count stands for.")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("posted", "Posted"),
                            ("uncertain", "Uncertain"),
                            ("failed", "Failed"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("attempts", models.IntegerField(default=0)),
                ("queued_at", models.DateTimeField(null=True)),
                ("due_at", models.DateTimeField(null=True)),
                (
                    "started_at",
                    models.DateTimeField(help_text="Set before a try, so that a crash reads as unknown.", null=True),
                ),
                ("error", models.TextField(blank=True)),
                ("posted_at", models.DateTimeField(null=True)),
                ("dismissed_at", models.DateTimeField(null=True)),
                (
                    "service_chat",
                    models.TextField(blank=True, help_text="The service's id of the chat that it is in, if known."),
                ),
                ("service_id", models.TextField(blank=True, help_text="The service's id of it, if known.")),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        help_text="Whose delivery it is for, or whom it is about.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="mesh.agent",
                    ),
                ),
                (
                    "integration",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="posts",
                        to="mesh.integration",
                    ),
                ),
                (
                    "message",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="outbound_posts",
                        to="mesh.message",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.RemoveIndex(
            model_name="settlement",
            name="due_posts",
        ),
        migrations.RemoveIndex(
            model_name="settlement",
            name="posts_by_outcome",
        ),
        migrations.RunSQL(MOVE_REPLIES),
        *(migrations.RemoveField(model_name="settlement", name=name) for name in MOVED_FIELDS),
        migrations.AddField(
            model_name="integration",
            name="next_news_at",
            field=models.DateTimeField(help_text="No news goes to the operator's chat before this.", null=True),
        ),
        migrations.AddField(
            model_name="integration",
            name="operator_seq",
            field=models.BigIntegerField(help_text="The last of the operator's entries that it has seen.", null=True),
        ),
        migrations.AddField(
            model_name="integration",
            name="operator_since",
            field=models.DateTimeField(help_text="When it got its operator's chat, if it has one.", null=True),
        ),
        migrations.AddConstraint(
            model_name="operatorcommand",
            constraint=models.UniqueConstraint(fields=("integration", "key"), name="one_command_per_event"),
        ),
        migrations.AddConstraint(
            model_name="outboundpost",
            constraint=models.UniqueConstraint(fields=("uid",), name="one_outbound_post_per_id"),
        ),
        migrations.AddIndex(
            model_name="outboundpost",
            index=models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="due_posts"),
        ),
        migrations.AddIndex(
            model_name="outboundpost",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)),
                fields=["integration", "conversation_id", "id"],
                name="posts_in_line",
            ),
        ),
        migrations.AddIndex(
            model_name="operatorcommand",
            index=models.Index(
                condition=models.Q(("event__isnull", False)), fields=["integration", "id"], name="waiting_commands"
            ),
        ),
        migrations.AddIndex(
            model_name="outboundpost",
            index=models.Index(fields=["agent", "kind"], name="posts_by_agent"),
        ),
        migrations.AddIndex(
            model_name="outboundpost",
            index=models.Index(fields=["outcome"], name="posts_by_outcome"),
        ),
        migrations.AddIndex(
            model_name="outboundpost",
            index=models.Index(fields=["service_id", "kind"], name="posts_by_service_id"),
        ),
        migrations.AddIndex(
            model_name="outboundpost",
            index=models.Index(fields=["created_at"], name="recent_posts"),
        ),
    ]
