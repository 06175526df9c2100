import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mesh", "0005_requests"),
    ]

    operations = [
        migrations.AddField(
            model_name="agent",
            name="attention_since",
            field=models.DateTimeField(default=django.utils.timezone.now, help_text="When its attention last changed."),
        ),
        migrations.AddField(
            model_name="agent",
            name="repo",
            field=models.TextField(blank=True, help_text="The name of its repository's main folder."),
        ),
        migrations.AddField(
            model_name="agent",
            name="branch",
            field=models.TextField(blank=True),
        ),
    ]
