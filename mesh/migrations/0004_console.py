import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mesh", "0003_last_ignored"),
    ]

    operations = [
        migrations.CreateModel(
            name="AwaitedInjection",
            fields=[
                ("delivery", models.BigIntegerField(primary_key=True, serialize=False)),
            ],
        ),
        migrations.CreateModel(
            name="SignInFailure",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "username_hash",
                    models.CharField(help_text="Hashed, since people mistype passwords into the name.", max_length=64),
                ),
                ("client", models.CharField(max_length=64)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="TrafficCursor",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.BigIntegerField(default=0)),
                ("message", models.BigIntegerField(default=0)),
                ("delivery", models.BigIntegerField(default=0)),
                ("attempt", models.BigIntegerField(default=0)),
                ("counts", models.JSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name="Guest",
            fields=[],
            options={
                "proxy": True,
                "indexes": [],
                "constraints": [],
            },
            bases=("mesh.agent",),
        ),
        migrations.CreateModel(
            name="TrafficSlot",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("seconds", models.IntegerField(help_text="Its length.")),
                ("start", models.BigIntegerField(help_text="Unix time.")),
                ("counts", models.JSONField(default=dict)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("seconds", "start"), name="one_slot_per_stretch")],
            },
        ),
    ]
