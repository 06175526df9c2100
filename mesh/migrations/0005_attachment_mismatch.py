from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mesh", "0004_console"),
    ]

    operations = [
        migrations.AddField(
            model_name="attachment",
            name="mismatched",
            field=models.BooleanField(default=False, help_text="The only bytes that came were not those declared."),
        ),
    ]
