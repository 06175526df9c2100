import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("mesh", "0011_spawning")]

    operations = [
        migrations.CreateModel(
            name="Consent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.CharField(max_length=20, unique=True, verbose_name="consent id")),
                ("client_id", models.CharField(max_length=255)),
                (
                    "client_name",
                    models.CharField(help_text="The client's own words, when the operator consented.", max_length=255),
                ),
                ("redirect_uri", models.TextField()),
                ("given_by", models.CharField(max_length=150)),
                ("code_hash", models.CharField(max_length=64, unique=True)),
                (
                    "token_family",
                    models.UUIDField(default=uuid.uuid4, help_text="That of all its refresh tokens.", unique=True),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("renewed_at", models.DateTimeField(help_text="When the client last got tokens.", null=True)),
                (
                    "expires_at",
                    models.DateTimeField(help_text="When its code expires, and then its newest refresh token."),
                ),
                (
                    "guest",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="consents", to="mesh.agent"
                    ),
                ),
            ],
        ),
    ]
