from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("mesh", "0012_oauth")]

    operations = []
