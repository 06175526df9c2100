from django.db import models
from django.utils import timezone


class HostCall(models.Model):
    """Something that the hub asks of a daemon. Its row stays until the caller has the answer."""

    class State(models.TextChoices):
        WAITING = "waiting"
        TAKEN = "taken"
        ANSWERED = "answered"

    uid = models.CharField(max_length=32, unique=True)
    host = models.ForeignKey("Host", models.CASCADE, related_name="calls")
    link = models.CharField(max_length=32, help_text="The only link on which it may be taken.")
    caller = models.ForeignKey("Agent", models.CASCADE, related_name="+", db_index=False)
    user = models.ForeignKey(
        "User", models.SET_NULL, null=True, related_name="+", db_index=False, help_text="Who asked, in the console."
    )
    call = models.TextField(help_text="What the daemon is given, as JSON.")
    message = models.TextField(blank=True, help_text="Sent to the agent once it has started.")
    state = models.CharField(max_length=8, choices=State.choices, default=State.WAITING.value)
    answer = models.TextField(blank=True, help_text="A result or an error, as JSON.")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.uid
