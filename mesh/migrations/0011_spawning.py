import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mesh", "0010_edits"),
    ]

    operations = [
        migrations.AddField(
            model_name="host",
            name="features",
            field=models.TextField(help_text="Those of its daemon's last hello, with spaces between them.", null=True),
        ),
        migrations.CreateModel(
            name="HostCall",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.CharField(max_length=32, unique=True)),
                ("link", models.CharField(help_text="The only link on which it may be taken.", max_length=32)),
                ("call", models.TextField(help_text="What the daemon is given, as JSON.")),
                ("message", models.TextField(blank=True, help_text="Sent to the agent once it has started.")),
                (
                    "state",
                    models.CharField(
                        choices=[("waiting", "Waiting"), ("taken", "Taken"), ("answered", "Answered")],
                        default="waiting",
                        max_length=8,
                    ),
                ),
                ("answer", models.TextField(blank=True, help_text="A result or an error, as JSON.")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "caller",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="mesh.agent"
                    ),
                ),
                (
                    "host",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="calls", to="mesh.host"
                    ),
                ),
            ],
        ),
    ]
