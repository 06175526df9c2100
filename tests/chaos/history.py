"""What a run has written down, for the checker. Times are those of `time.monotonic`."""

import math
import time
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from tests.chaos.players import Player, label_of


@dataclass
class Period:
    began: float = field(default_factory=time.monotonic)
    ended: float = math.inf

    def end(self):
        self.ended = time.monotonic()
        return self

    def overlaps(self, other):
        return self.began <= other.ended and other.began <= self.ended


class Answer(NamedTuple):
    """What a sender was told. `status` is `committed`, `spooled` or `no_route`."""

    status: str
    id: str | None
    last_try: Period


@dataclass
class Send:
    stream: str
    sender: Player | None  # None for the webhook
    to: str
    recipients: list[Player]
    body: str
    key: str
    options: dict = field(default_factory=dict)  # further arguments, of a request or an answer
    is_called_off: bool = False
    began: float = field(default_factory=time.monotonic)
    answers: list[Answer] = field(default_factory=list)  # It has more than one if it was repeated.

    def __str__(self):
        return f"'{self.label}' (to {self.to}, at {_clock(self.began)})"

    @property
    def label(self):
        return label_of(self.body)

    @property
    def first_try(self):
        """It lasts until the first answer, however often the call had to be made."""
        return Period(self.began, self.answers[0].last_try.ended)

    @property
    def is_same_host(self):
        return bool(self.sender and self.sender.node) and [each.node for each in self.recipients] == [self.sender.node]

    @property
    def is_acknowledged(self):
        return any(answer.id for answer in self.answers)


@dataclass
class History:
    sends: list[Send] = field(default_factory=list)
    replies: list[tuple[str, str]] = field(default_factory=list)  # the id and text of each that the hub confirmed
    names: dict[str, Period] = field(default_factory=dict)  # from the giving of each address until the hub had it
    unheard: dict[str, Period] = field(default_factory=dict)  # until its daemon had it, if the operator gave it
    setbacks: list = field(default_factory=list)

    def is_forgotten(self, address):
        """Says whether a restore may have taken the address back for good."""
        given = self.names.get(address)
        return bool(given) and any(setback.may_forget_name(address, given) for setback in self.setbacks)


def _clock(moment):
    """The time of day, as the logs have it."""
    return f"{datetime.fromtimestamp(time.time() - time.monotonic() + moment).astimezone():%H:%M:%S.%f}"[:-3]
