from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mesh", "0002_search"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("state", "handled"), ("state", "replied"), _connector="OR"),
                fields=["state", "id"],
                name="handled_entries",
            ),
        ),
    ]
