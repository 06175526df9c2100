"""The action log, which says who changed what, from the console or from a command line."""

from typing import NamedTuple

from django.contrib.admin.models import CHANGE, LogEntry
from django.db.models import Model

from mesh.ledger.db.transactions import atomic
from mesh.ledger.operator.sign_in import operator_user
from mesh.models import User


class Actor(NamedTuple):
    """Whoever does something as the operator."""

    name: str
    user: User | None = None  # A command line has no console user of its own.

    @classmethod
    def in_console(cls, user: User) -> "Actor":
        return cls(user.get_username(), user)

    @classmethod
    def on_host(cls, host_name: str) -> "Actor":
        return cls(f"host {host_name} (command line)")


@atomic
def record(actor: Actor, sentence: str, subject: Model | None = None) -> None:
    """Adds a line to the log. That of a command stands under the operator's user, and says where it was typed."""
    user = actor.user or operator_user()
    if not actor.user:
        sentence = f"{sentence} By {actor.name}."
    if subject:
        LogEntry.objects.log_actions(user.pk, [subject], CHANGE, sentence)
    else:
        LogEntry.objects.create(user=user, action_flag=CHANGE, change_message=sentence)
