from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mesh", "0002_search"),
    ]

    operations = [
        migrations.AddField(
            model_name="integration",
            name="last_ignored",
            field=models.TextField(blank=True, help_text="Who was last turned away by the allow-list."),
        ),
    ]
