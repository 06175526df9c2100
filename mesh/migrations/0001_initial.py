import django.contrib.auth.models
import django.contrib.auth.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.CreateModel(
            name="AwaitedInjection",
            fields=[
                ("delivery", models.BigIntegerField(primary_key=True, serialize=False)),
            ],
        ),
        migrations.CreateModel(
            name="SignInFailure",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "username_hash",
                    models.CharField(help_text="Hashed, since people mistype passwords into the name.", max_length=64),
                ),
                ("client", models.CharField(max_length=64)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="SignInLink",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("token_hash", models.CharField(max_length=64, unique=True)),
                ("expires_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="TrafficCursor",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.BigIntegerField(default=0)),
                ("message", models.BigIntegerField(default=0)),
                ("delivery", models.BigIntegerField(default=0)),
                ("attempt", models.BigIntegerField(default=0)),
                ("counts", models.JSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name="User",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                (
                    "is_superuser",
                    models.BooleanField(
                        default=False,
                        help_text="Designates that this user has all permissions without explicitly assigning them.",
                        verbose_name="superuser status",
                    ),
                ),
                (
                    "username",
                    models.CharField(
                        error_messages={"unique": "A user with that username already exists."},
                        help_text="Required. 150 characters or fewer. Letters, digits and @/./+/-/_ only.",
                        max_length=150,
                        unique=True,
                        validators=[django.contrib.auth.validators.UnicodeUsernameValidator()],
                        verbose_name="username",
                    ),
                ),
                ("first_name", models.CharField(blank=True, max_length=150, verbose_name="first name")),
                ("last_name", models.CharField(blank=True, max_length=150, verbose_name="last name")),
                ("email", models.EmailField(blank=True, max_length=254, verbose_name="email address")),
                (
                    "is_staff",
                    models.BooleanField(
                        default=False,
                        help_text="Designates whether the user can log into this admin site.",
                        verbose_name="staff status",
                    ),
                ),
                (
                    "is_active",
                    models.BooleanField(
                        default=True,
                        help_text="Designates whether this user should be treated as active. Unselect this instead of deleting accounts.",
                        verbose_name="active",
                    ),
                ),
                ("date_joined", models.DateTimeField(default=django.utils.timezone.now, verbose_name="date joined")),
                (
                    "groups",
                    models.ManyToManyField(
                        blank=True,
                        help_text="The groups this user belongs to. A user will get all permissions granted to each of their groups.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.group",
                        verbose_name="groups",
                    ),
                ),
                (
                    "user_permissions",
                    models.ManyToManyField(
                        blank=True,
                        help_text="Specific permissions for this user.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.permission",
                        verbose_name="user permissions",
                    ),
                ),
            ],
            options={
                "verbose_name": "user",
                "verbose_name_plural": "users",
                "abstract": False,
            },
            managers=[
                ("objects", django.contrib.auth.models.UserManager()),
            ],
        ),
        migrations.CreateModel(
            name="Agent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.CharField(max_length=80, verbose_name="agent id")),
                (
                    "kind",
                    models.CharField(
                        choices=[("fleet", "Fleet"), ("guest", "Guest"), ("operator", "Operator")],
                        default="fleet",
                        max_length=8,
                    ),
                ),
                ("address", models.CharField(max_length=65)),
                ("named_by", models.CharField(blank=True, max_length=16)),
                ("overridden", models.BooleanField(default=False)),
                ("last_seq", models.BigIntegerField(default=0)),
                ("bookmark", models.BigIntegerField(default=0)),
                (
                    "status",
                    models.CharField(
                        choices=[("idle", "Idle"), ("busy", "Busy"), ("offline", "Offline")],
                        default="offline",
                        max_length=8,
                    ),
                ),
                ("push", models.BooleanField(default=False, help_text="An adapter is there to take deliveries.")),
                ("harness", models.CharField(blank=True, max_length=32)),
                ("cwd", models.TextField(blank=True, verbose_name="folder")),
                ("title", models.TextField(blank=True)),
                ("seen_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("token_hash", models.CharField(max_length=64, null=True, unique=True)),
                (
                    "granted",
                    models.CharField(
                        blank=True, help_text="A guest's, comma-separated.", max_length=200, verbose_name="permissions"
                    ),
                ),
                ("listed", models.BooleanField(default=False, help_text="In the public directory.")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("retired_at", models.DateTimeField(null=True)),
                (
                    "merged_into",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="merged", to="mesh.agent"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Guest",
            fields=[],
            options={
                "proxy": True,
                "indexes": [],
                "constraints": [],
            },
            bases=("mesh.agent",),
        ),
        migrations.CreateModel(
            name="Alias",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("address", models.CharField(max_length=65, unique=True)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="aliases", to="mesh.agent"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "aliases",
            },
        ),
        migrations.CreateModel(
            name="Chat",
            fields=[
                ("key", models.CharField(max_length=48, primary_key=True, serialize=False)),
                ("last_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("streak", models.IntegerField(default=0)),
                ("last_sender", models.CharField(blank=True, max_length=20)),
                ("other_sender", models.CharField(blank=True, max_length=20)),
                ("loop_stopped_at", models.DateTimeField(null=True)),
                (
                    "first",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="mesh.agent"
                    ),
                ),
                (
                    "second",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="mesh.agent"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("seq", models.BigIntegerField(null=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("injected", "Injected"),
                            ("read", "Read"),
                            ("replied", "Replied"),
                            ("handled", "Handled"),
                            ("dead", "Dead"),
                        ],
                        default="queued",
                        max_length=8,
                    ),
                ),
                ("open", models.BooleanField(default=True)),
                (
                    "reason",
                    models.CharField(blank=True, help_text="Why it is dead, or was last put off.", max_length=64),
                ),
                (
                    "answer_in_room",
                    models.BooleanField(default=False, help_text="The recipient may not write to the sender."),
                ),
                (
                    "due_at",
                    models.DateTimeField(
                        help_text="When to inject it; null if it needs no first injection.", null=True
                    ),
                ),
                (
                    "remind_at",
                    models.DateTimeField(help_text="When to inject an unsettled channel delivery again.", null=True),
                ),
                ("attempts", models.IntegerField(default=0, verbose_name="failed attempts")),
                ("injections", models.IntegerField(default=0)),
                ("queued_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("injected_at", models.DateTimeField(help_text="The first time.", null=True)),
                ("reminded_at", models.DateTimeField(null=True)),
                ("read_at", models.DateTimeField(null=True)),
                ("closed_at", models.DateTimeField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="deliveries",
                        to="mesh.agent",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
            },
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("hold", "Hold"),
                            ("refusal", "Refusal"),
                            ("reminder", "Reminder"),
                            ("post", "Post"),
                            ("action", "Action"),
                        ],
                        max_length=8,
                    ),
                ),
                ("detail", models.TextField(blank=True)),
                ("actor", models.CharField(blank=True, help_text="Who did it, for an action.", max_length=150)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "delivery",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="timeline", to="mesh.delivery"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Host",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.CharField(max_length=32, unique=True, verbose_name="host id")),
                ("name", models.CharField(max_length=32)),
                ("operator", models.BooleanField(default=False, help_text="May act as the operator.")),
                ("code_hash", models.CharField(max_length=64, null=True, unique=True)),
                ("code_expires_at", models.DateTimeField(null=True)),
                ("token_hash", models.CharField(max_length=64, null=True, unique=True)),
                ("daemon_version", models.CharField(blank=True, max_length=80)),
                ("link", models.CharField(max_length=32, null=True)),
                ("seen_at", models.DateTimeField(null=True)),
                ("spool", models.CharField(blank=True, max_length=80)),
                ("spool_position", models.BigIntegerField(default=0)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("enrolled_at", models.DateTimeField(null=True)),
                ("revoked_at", models.DateTimeField(null=True)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("revoked_at", None)), fields=("name",), name="one_host_per_name"
                    )
                ],
            },
        ),
        migrations.AddField(
            model_name="agent",
            name="host",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="agents", to="mesh.host"
            ),
        ),
        migrations.CreateModel(
            name="Integration",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=32)),
                ("kind", models.CharField(max_length=32)),
                ("instructions", models.TextField(blank=True)),
                ("settings", models.JSONField(default=dict)),
                ("secrets", models.TextField(blank=True, help_text="Encrypted.")),
                (
                    "revision",
                    models.IntegerField(default=0, help_text="Goes up with each change, so that listeners restart."),
                ),
                ("cursor", models.JSONField(default=dict, help_text="How far its listener has read.")),
                ("paused", models.BooleanField(default=False)),
                (
                    "listener",
                    models.CharField(help_text="The hub process that holds the lease.", max_length=32, null=True),
                ),
                ("lease_until", models.DateTimeField(null=True)),
                ("last_event_at", models.DateTimeField(null=True)),
                ("last_error", models.TextField(blank=True)),
                ("last_error_at", models.DateTimeField(null=True)),
                (
                    "failing",
                    models.BooleanField(default=False, help_text="Nothing has succeeded since the last error."),
                ),
                ("last_ignored", models.TextField(blank=True, help_text="Who was last turned away by the allow-list.")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("removed_at", models.DateTimeField(null=True)),
                (
                    "target_agent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="integrations",
                        to="mesh.agent",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="FollowedThread",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "integration",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="threads",
                        to="mesh.integration",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.CharField(max_length=16, verbose_name="message id")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("dm", "direct"),
                            ("room", "room post"),
                            ("channel", "channel"),
                            ("undeliverable", "undeliverable notice"),
                            ("room.backlog", "backlog notice"),
                            ("contact.requested", "contact requested"),
                            ("contact.accepted", "contact accepted"),
                        ],
                        max_length=20,
                    ),
                ),
                ("from_address", models.CharField(max_length=65, verbose_name="from")),
                ("to_address", models.CharField(max_length=65, verbose_name="to")),
                ("body", models.TextField(help_text="Null once erased.", null=True)),
                ("reply_to", models.CharField(max_length=16, null=True)),
                (
                    "attachment_ids",
                    models.TextField(blank=True, help_text="Comma-separated, as the envelope shows them."),
                ),
                ("key", models.CharField(max_length=36, null=True, verbose_name="idempotency key")),
                ("digest", models.CharField(blank=True, max_length=32)),
                (
                    "sent_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="By the sender's clock: the envelope's ts."
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, help_text="By the hub's clock."),
                ),
                ("room_seq", models.BigIntegerField(null=True)),
                ("event_key", models.TextField(null=True)),
                ("connector", models.CharField(blank=True, max_length=32)),
                ("conversation_id", models.TextField(blank=True)),
                ("user", models.TextField(blank=True)),
                ("trigger", models.TextField(blank=True)),
                ("meta", models.JSONField(null=True)),
                (
                    "reply_target",
                    models.JSONField(help_text="What the connector needs to answer; null if it cannot.", null=True),
                ),
                (
                    "chat",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="messages",
                        to="mesh.chat",
                    ),
                ),
                (
                    "integration",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="messages",
                        to="mesh.integration",
                    ),
                ),
                (
                    "sender",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="sent",
                        to="mesh.agent",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="delivery",
            name="message",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="deliveries",
                to="mesh.message",
            ),
        ),
        migrations.CreateModel(
            name="Attachment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.CharField(max_length=32, unique=True, verbose_name="attachment id")),
                ("filename", models.TextField()),
                ("content_type", models.TextField(blank=True)),
                ("size", models.BigIntegerField()),
                ("sha256", models.CharField(max_length=64)),
                (
                    "stored_as",
                    models.TextField(
                        blank=True, help_text="Its name in storage; blank before the upload and once erased."
                    ),
                ),
                (
                    "mismatched",
                    models.BooleanField(default=False, help_text="The only bytes that came were not those declared."),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("completed_at", models.DateTimeField(null=True)),
                ("erased_at", models.DateTimeField(null=True)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="attachments", to="mesh.agent"
                    ),
                ),
                ("messages", models.ManyToManyField(related_name="attachments", to="mesh.message")),
            ],
        ),
        migrations.CreateModel(
            name="Room",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=32)),
                (
                    "policy",
                    models.CharField(choices=[("open", "Open"), ("invite", "Invite")], default="open", max_length=8),
                ),
                ("last_seq", models.BigIntegerField(default=0, verbose_name="posts")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("deleted_at", models.DateTimeField(null=True)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("deleted_at", None)), fields=("name",), name="one_room_per_name"
                    )
                ],
            },
        ),
        migrations.AddField(
            model_name="message",
            name="room",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="messages",
                to="mesh.room",
            ),
        ),
        migrations.CreateModel(
            name="Membership",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "notify",
                    models.CharField(
                        choices=[("all", "All"), ("mentions", "Mentions"), ("none", "None")],
                        default="all",
                        max_length=8,
                    ),
                ),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="memberships", to="mesh.agent"
                    ),
                ),
                (
                    "room",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to="mesh.room",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="integration",
            name="target_room",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="integrations", to="mesh.room"
            ),
        ),
        migrations.AddField(
            model_name="chat",
            name="room",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="mesh.room"
            ),
        ),
        migrations.CreateModel(
            name="Settlement",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("state", models.CharField(help_text="replied or handled", max_length=8)),
                ("reply", models.TextField(help_text="Null without a reply, and once erased.", null=True)),
                ("reply_mode", models.CharField(blank=True, max_length=8)),
                ("settled_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "post",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("posted", "Posted"),
                            ("uncertain", "Uncertain"),
                            ("failed", "Failed"),
                        ],
                        max_length=10,
                        null=True,
                    ),
                ),
                ("post_attempts", models.IntegerField(default=0)),
                ("post_queued_at", models.DateTimeField(null=True)),
                ("post_due_at", models.DateTimeField(null=True)),
                (
                    "post_started_at",
                    models.DateTimeField(help_text="Set before a try, so that a crash reads as unknown.", null=True),
                ),
                ("post_error", models.TextField(blank=True)),
                ("posted_at", models.DateTimeField(null=True)),
                ("dismissed_at", models.DateTimeField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="settlements", to="mesh.agent"
                    ),
                ),
                (
                    "message",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="settlement", to="mesh.message"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="TrafficSlot",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("seconds", models.IntegerField(help_text="Its length.")),
                ("start", models.BigIntegerField(help_text="Unix time.")),
                ("counts", models.JSONField(default=dict)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("seconds", "start"), name="one_slot_per_stretch")],
            },
        ),
        migrations.CreateModel(
            name="Block",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "address",
                    models.CharField(help_text="As it was given; there may be nobody behind it.", max_length=65),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "blocked",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="blocks_received",
                        to="mesh.agent",
                    ),
                ),
                (
                    "blocker",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="blocks_made",
                        to="mesh.agent",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("blocker", "blocked"), name="one_block_per_pair")],
            },
        ),
        migrations.CreateModel(
            name="Contact",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.CharField(max_length=16, unique=True, verbose_name="request id")),
                (
                    "address",
                    models.CharField(help_text="As it was asked for; there may be nobody behind it.", max_length=65),
                ),
                ("note", models.TextField(blank=True)),
                (
                    "state",
                    models.CharField(
                        choices=[("pending", "Pending"), ("accepted", "Accepted"), ("rejected", "Rejected")],
                        default="pending",
                        max_length=8,
                    ),
                ),
                (
                    "shown",
                    models.BooleanField(default=True, help_text="False where it only seems pending, to the requester."),
                ),
                ("requested_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("decided_at", models.DateTimeField(null=True)),
                (
                    "addressee",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="requests_received",
                        to="mesh.agent",
                    ),
                ),
                (
                    "requester",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="requests_made",
                        to="mesh.agent",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("requester", "addressee"), name="one_request_per_pair")
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="agent",
            constraint=models.UniqueConstraint(fields=("uid", "host"), name="one_agent_per_id"),
        ),
        migrations.AddConstraint(
            model_name="agent",
            constraint=models.UniqueConstraint(
                condition=models.Q(("retired_at", None)), fields=("address",), name="one_agent_per_address"
            ),
        ),
        migrations.AddConstraint(
            model_name="followedthread",
            constraint=models.UniqueConstraint(fields=("integration", "key"), name="one_row_per_thread"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(condition=models.Q(("open", True)), fields=["agent", "seq"], name="open_entries"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["agent", "seq"], name="due_entries"
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("remind_at__isnull", False)), fields=["agent", "remind_at"], name="reminders"
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(condition=models.Q(("state", "dead")), fields=["id"], name="dead_letters"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("state", "handled"), ("state", "replied"), _connector="OR"),
                fields=["state", "id"],
                name="handled_entries",
            ),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.UniqueConstraint(fields=("agent", "seq"), name="one_entry_per_number"),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.UniqueConstraint(fields=("message", "agent"), name="one_entry_per_recipient"),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(fields=["chat", "id"], name="chat_history"),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(condition=models.Q(("reply_to__isnull", False)), fields=["reply_to"], name="answers"),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("body__isnull", False)), fields=["created_at"], name="bodies_to_erase"
            ),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=models.UniqueConstraint(fields=("uid",), name="one_message_per_id"),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=models.UniqueConstraint(
                condition=models.Q(("key__isnull", False)), fields=("sender", "key"), name="one_message_per_key"
            ),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=models.UniqueConstraint(
                condition=models.Q(("room__isnull", False)), fields=("room", "room_seq"), name="one_post_per_number"
            ),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=models.UniqueConstraint(
                condition=models.Q(("integration__isnull", False)),
                fields=("integration", "event_key"),
                name="one_message_per_event",
            ),
        ),
        migrations.AddConstraint(
            model_name="membership",
            constraint=models.UniqueConstraint(fields=("room", "agent"), name="one_membership_per_agent"),
        ),
        migrations.AddConstraint(
            model_name="integration",
            constraint=models.UniqueConstraint(
                condition=models.Q(("removed_at", None)), fields=("name",), name="one_integration_per_name"
            ),
        ),
        migrations.AddIndex(
            model_name="settlement",
            index=models.Index(
                condition=models.Q(("post_due_at__isnull", False)), fields=["post_due_at"], name="due_posts"
            ),
        ),
        migrations.AddIndex(
            model_name="settlement",
            index=models.Index(fields=["post"], name="posts_by_outcome"),
        ),
    ]
