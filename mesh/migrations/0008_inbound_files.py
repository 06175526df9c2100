from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("mesh", "0007_quiet"),
    ]

    operations = []
