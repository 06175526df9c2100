"""The forms with which the operator changes things. Each calls the same operation as the matching command."""

from collections.abc import Mapping
from typing import Any, ClassVar, cast

from django import forms
from django.db.models import Model
from django.http import HttpRequest

from mesh.ledger.operations import OPERATIONS
from mesh.ledger.operator import action_log
from mesh.ledger.operator.action_log import Actor
from mesh.ledger.operator.catalogue import Outcome
from mesh.models import User
from mesh.protocol.errors import TransitError


class OperationForm(forms.Form):
    """A button in the console, with the page that asks for its arguments."""

    do_not_call_in_templates = True

    slug: ClassVar[str]
    label: str
    explanation: ClassVar[str] = ""
    dangerous: ClassVar[bool] = False
    instant: ClassVar[bool] = False  # Its button does it, with no page in between.

    def __init__(self, request: HttpRequest, subject: Any = None) -> None:
        super().__init__(request.POST if request.method == "POST" else None, initial=request.GET.dict())
        self.request = request
        self.subject = subject
        self.actor = Actor.in_console(cast(User, request.user))
        self.prepare()

    @classmethod
    def offered_for(cls, subject: Any) -> bool:
        """Says whether it applies. A page left open must not reach whoever has taken its subject's name since."""
        return True

    def prepare(self) -> None:
        """Fits the fields to the subject."""

    def perform(self, **fields: Any) -> Outcome:
        """Does the work, and ends in `call`, or in `record` for what only the console can do."""
        raise NotImplementedError

    def shown_once(self, result: dict[str, Any]) -> Mapping[str, str]:
        """Gives the secrets in the result that the operator must copy now, each under its heading."""
        return {}

    def call(self, operation: str, /, **arguments: Any) -> Outcome:
        return OPERATIONS.run(operation, arguments, self.actor)

    def record(self, sentence: str, subject: Model) -> Outcome:
        action_log.record(self.actor, sentence, subject)
        return Outcome({}, sentence, subject)

    def attempt(self) -> Outcome | None:
        """Performs it if it can. Otherwise it gives None, and the form's errors say why."""
        if not self.is_valid():
            return None
        try:
            if self.subject and not self.offered_for(self.subject):
                raise TransitError("conflict", f"{self.label} no longer applies to {self.subject}; look at it again.")
            return self.perform(**self.cleaned_data)
        except TransitError as error:
            self.add_error(None, error.message)
            return None

    @property
    def problem(self) -> str:
        return " ".join(str(error) for errors in self.errors.values() for error in errors)


def address_field(label: str, help_text: str = "", required: bool = True) -> forms.CharField:
    """A text field that suggests the mesh's addresses."""
    widget = forms.TextInput({"list": "addresses", "autocomplete": "off", "autocapitalize": "none"})
    return forms.CharField(label=label, help_text=help_text, required=required, max_length=200, widget=widget)


def name_field(help_text: str, label: str = "Name") -> forms.CharField:
    widget = forms.TextInput({"autocomplete": "off", "autocapitalize": "none", "autofocus": True})
    return forms.CharField(label=label, help_text=help_text, max_length=200, widget=widget)
