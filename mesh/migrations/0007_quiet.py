from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("mesh", "0006_attention"),
    ]

    operations = []
