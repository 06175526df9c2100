"""Starting and stopping agents. Each waits for the agent's host, which decides, and logs the outcome as it arrives."""

from typing import Any

from django import forms

from mesh.admin.forms import CheckedText, OperationForm, name_field
from mesh.ledger.agents.lookup import agents_at
from mesh.ledger.operator.catalogue import Outcome
from mesh.ledger.spawning.agents import call_as_operator, why_not_start
from mesh.models import Agent, Host
from mesh.protocol import limits
from mesh.protocol.addresses import parse_name
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.spawning import parse_branch, parse_model
from mesh.protocol.text import check_body, one_line

_AS_TYPED = {"autocomplete": "off", "autocapitalize": "none", "spellcheck": "false"}
_FIELD_OF_ERROR = {"name_taken": "name", "forbidden": "folder", "no_route": "host"}


def _check_folder(typed: str) -> None:
    if not typed.startswith(("/", "~")):
        raise invalid("Give the folder as a full path on that host, such as ~/code/shop.")


def _text(check: Any, **options: Any) -> CheckedText:
    return CheckedText(check, max_length=limits.LABEL_CODE_POINTS, widget=forms.TextInput(_AS_TYPED), **options)


class Start(OperationForm):
    slug = "add"
    label = "Start agent"
    template = "console/start.html"
    explanation = f"It runs in a tmux window on its host. Starting may take {limits.REGISTER_SECONDS} seconds."
    host = forms.ChoiceField()
    harness = forms.ChoiceField()
    name = name_field("Lower-case letters, digits and hyphens.")
    folder = _text(_check_folder)
    worktree = _text(parse_branch, required=False, help_text="A git branch, made if new, for a checkout of its own.")
    model = _text(parse_model, required=False, help_text="As the harness names it.")
    message = CheckedText(check_body, label="First message", required=False, widget=forms.Textarea({"rows": "3"}))
    resume = forms.BooleanField(required=False, label="Continue the conversation that this name last had")

    def prepare(self) -> None:
        hosts = Host.objects.current().exclude(enrolled_at=None).order_by("name")
        self.obstacles = {host.name: why_not_start(host) for host in hosts}
        self.offers = {host.name: host.spawning or {} for host in hosts if not self.obstacles[host.name]}
        harnesses = dict.fromkeys(name for offer in self.offers.values() for name in offer["harnesses"])
        names = sorted(self.obstacles, key=lambda name: name not in self.offers)
        self.fields["host"] = forms.ChoiceField(choices=[(name, name) for name in names])
        self.fields["harness"] = forms.ChoiceField(choices=[(name, one_line(name)) for name in harnesses])
        self.fields["folder"].help_text = " ".join(
            f"On {name}, in or under {one_line(' or '.join(offer['folders']))}." for name, offer in self.offers.items()
        )

    def clean_host(self) -> str:
        if obstacle := self.obstacles[self.cleaned_data["host"]]:
            raise forms.ValidationError(obstacle)
        return self.cleaned_data["host"]

    def field_at_fault(self, error: TransitError) -> str | None:
        argument = str(error.details.get("argument"))
        return argument if argument in self.fields else _FIELD_OF_ERROR.get(error.code)

    def perform(self, **fields: Any) -> Outcome:
        fields["message"] = fields["message"].replace("\r\n", "\n")
        started = call_as_operator(self.actor, "spawn_agent", {name: value for name, value in fields.items() if value})
        address = f"{parse_name(fields['name'])}@{fields['host']}"
        notes = [started["note"]] if started.get("note") else []
        if started.get("attention"):
            notes.append("It is still starting, waits at a dialog, or lacks `transit install`; look at its screen.")
        return Outcome(started, f"Started {address}.", agents_at([address]).get(address), notes)


class Stop(OperationForm):
    slug = "stop"
    label = "Stop"
    dangerous = True
    explanation = "Its program is ended, in the middle of a turn too. Its mail, rooms and worktree stay."

    @classmethod
    def offered_for(cls, subject: Agent) -> bool:
        return subject.has_window

    def perform(self, **fields: Any) -> Outcome:
        stopped = call_as_operator(self.actor, "stop_agent", {"address": self.subject.address})
        return Outcome(stopped, f"Stopped {self.subject}.", self.subject)
