from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("mesh", "0004_teams"),
    ]

    operations = []
