"""What the operator can do. An operation is a form whose `perform` calls the same ledger function as the command."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from django import forms
from django.contrib.admin.models import ADDITION, CHANGE, LogEntry
from django.db.models import Model
from django.http import HttpRequest

from mesh.ledger.db.transactions import atomic
from mesh.protocol.errors import TransitError


class Done(NamedTuple):
    subject: Model
    sentence: str  # it is logged, so it holds no secret
    shown_once: Mapping[str, str] = {}  # what to copy, under its heading
    notes: Sequence[str] = ()


class Operation(forms.Form):
    do_not_call_in_templates = True

    slug: ClassVar[str]
    label: str
    explanation: ClassVar[str] = ""
    dangerous: ClassVar[bool] = False
    instant: ClassVar[bool] = False  # its button does it, with no page in between
    transactional: ClassVar[bool] = True  # with its line in the log

    def __init__(self, request: HttpRequest, subject: Any = None) -> None:
        super().__init__(request.POST if request.method == "POST" else None, initial=request.GET.dict())
        self.request, self.subject, self.actor = request, subject, request.user.get_username()
        self.prepare()

    @classmethod
    def offered_for(cls, subject: Any) -> bool:
        """Whether it applies. A page left open must not reach whoever has taken its subject's name since."""
        return True

    def prepare(self) -> None:
        """Fits the fields to the subject."""

    def perform(self, **fields: Any) -> Done:
        raise NotImplementedError

    def attempt(self) -> Done | None:
        """None where it was refused, and then the form's errors say why."""
        try:
            return (atomic(self._run) if self.transactional else self._run)() if self.is_valid() else None
        except TransitError as error:
            self.add_error(None, error.message)
            return None

    @property
    def problem(self) -> str:
        return " ".join(str(error) for errors in self.errors.values() for error in errors)

    def _run(self) -> Done:
        if self.subject and not self.offered_for(self.subject):
            raise TransitError("conflict", f"{self.label} no longer applies to {self.subject}; look at it again.")
        done = self.perform(**self.cleaned_data)
        flag = CHANGE if self.subject else ADDITION
        LogEntry.objects.log_actions(self.request.user.pk, [done.subject], flag, done.sentence)  # type: ignore[arg-type]
        return done


def address_field(label: str, help_text: str = "", required: bool = True) -> forms.CharField:
    """A text field that suggests the mesh's addresses."""
    widget = forms.TextInput({"list": "addresses", "autocomplete": "off", "autocapitalize": "none"})
    return forms.CharField(label=label, help_text=help_text, required=required, max_length=200, widget=widget)


def name_field(help_text: str, label: str = "Name") -> forms.CharField:
    widget = forms.TextInput({"autocomplete": "off", "autocapitalize": "none", "autofocus": True})
    return forms.CharField(label=label, help_text=help_text, max_length=200, widget=widget)
