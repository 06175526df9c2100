from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("mesh", "0008_inbound_files"),
    ]

    operations = []
