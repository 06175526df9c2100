import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mesh", "0013_console"),
    ]

    operations = [
        migrations.AddField(
            model_name="agent",
            name="started",
            field=models.BooleanField(default=False, help_text="When last reported, it ran in a window of Transit's."),
        ),
        migrations.AddField(
            model_name="host",
            name="spawning",
            field=models.JSONField(help_text="The `folders` and `harnesses` of its daemon's last hello.", null=True),
        ),
        migrations.AddField(
            model_name="hostcall",
            name="user",
            field=models.ForeignKey(
                db_index=False,
                help_text="Who asked, in the console.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="request",
            name="parent",
            field=models.ForeignKey(
                help_text="What its asker was working on.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="children",
                to="mesh.request",
            ),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(fields=["state", "id"], name="requests_by_state"),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(fields=["state", "closed_at"], name="requests_by_end"),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(fields=["opened_at"], name="requests_by_start"),
        ),
    ]
