"""The forms with which the operator changes things. Each calls the same operation as the matching command."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, cast

from django import forms
from django.db.models import Model
from django.http import HttpRequest

from mesh.admin import guard
from mesh.ledger.db.transactions import atomic
from mesh.ledger.operations import OPERATIONS
from mesh.ledger.operator import action_log
from mesh.ledger.operator.action_log import Actor
from mesh.ledger.operator.catalogue import Outcome
from mesh.models import User
from mesh.protocol.addresses import parse_address, parse_name
from mesh.protocol.errors import TransitError

_NO_SUCH_CHOICE = "That is not among the choices, which may have changed; choose again."
_OWN_WORDS = {
    "required": "This is needed; fill it in.",
    "invalid_choice": _NO_SUCH_CHOICE,
    "max_length": "This has %(show_value)d characters and the limit is %(limit_value)d; shorten it.",
    "null_characters_not_allowed": "This holds a NUL character; remove it.",
}
_OWN_WORDS_FOR_SEVERAL = {"required": "Tick at least one.", "invalid_choice": _NO_SUCH_CHOICE}


class OperationForm(forms.Form):
    """A button in the console, with the page that asks for its arguments. In a template it needs `{% guard %}`."""

    do_not_call_in_templates = True

    slug: ClassVar[str]
    label: str
    explanation = ""
    template: ClassVar[str] = "console/operation.html"
    button = ""  # Without this, the form's button has the label.
    dangerous: ClassVar[bool] = False
    instant: ClassVar[bool] = False  # Its button does it, with no page in between.

    def __init__(self, request: HttpRequest, subject: Any = None) -> None:
        sent = request.POST.copy() if request.method == "POST" else None
        super().__init__(sent, request.FILES or None, initial=request.GET.dict())
        self.request = request
        self.subject = subject
        self.actor = Actor.in_console(cast(User, request.user))
        self.prepare()
        use_own_words(self)
        self._stored = self.stored()
        self.initial = {name: value for name, value in (self._stored or self.initial).items() if self._shows(name)}
        for field in self.fields.values():
            if isinstance(field.widget, forms.PasswordInput):
                field.widget.render_value = True  # A secret that came back blank would be made anew, in silence.
        self.seen = request.POST.get(guard.SEEN) or guard.write_marks(self._stored)

    @classmethod
    def offered_for(cls, subject: Any) -> bool:
        """Says whether it applies. A page left open must not reach whoever has taken its subject's name since."""
        return True

    def prepare(self) -> None:
        """Fits the fields to the subject."""

    def stored(self) -> dict[str, Any]:
        """Gives, by field, the values that the form would overwrite. They fill it, and guard it against a stale save.

        A secret's value is never shown, so anything that changes along with it will do.
        """
        return {}

    def perform(self, **fields: Any) -> Outcome:
        """Does the work, and ends in `call`, or in `record` for what only the console can do."""
        raise NotImplementedError

    def shown_once(self, result: dict[str, Any]) -> Mapping[str, str]:
        """Gives the secrets in the result that the operator must copy now, each under its heading."""
        return {}

    def field_at_fault(self, error: TransitError) -> str | None:
        """Names the field at which an error of `perform` stands. One that is about no field stands above them all."""
        if error.retryable or error.code in ("conflict", "internal"):
            return None
        if len(self.fields) == 1:
            return next(iter(self.fields))
        for name, field in self.fields.items():
            if error.code in getattr(field, "error_codes", ()) or error.message.startswith(f"The {name} "):
                return name
        return None

    def call(self, operation: str, /, **arguments: Any) -> Outcome:
        return OPERATIONS.run(operation, arguments, self.actor)

    def record(self, sentence: str, subject: Model) -> Outcome:
        action_log.record(self.actor, sentence, subject)
        return Outcome({}, sentence, subject)

    def attempt(self) -> Outcome | None:
        """Performs it if it can. Otherwise it gives None, and the form's errors say why."""
        try:
            return guard.once(self.request, self._perform_if_valid)
        except TransitError as error:
            self.is_valid()  # Only a form that has been cleaned takes an error.
            self.add_error(self.field_at_fault(error), error.message)
            return None

    @property
    def problem(self) -> str:
        """Gives the errors in one line, for a button that has no page on which each could stand at its field."""
        said = []
        for name, errors in self.errors.as_data().items():
            for error in errors:
                said += [f"{self[name].label}:"] if error.code in _OWN_WORDS else []
                said += error.messages
        return " ".join(said)

    def _perform_if_valid(self) -> Outcome | None:
        if not self.is_valid():
            return None
        if self._stored:
            return self._save_unless_stale()
        self._check_still_offered()
        return self.perform(**self.cleaned_data)

    def _check_still_offered(self) -> None:
        if self.subject and not self.offered_for(self.subject):
            raise TransitError("conflict", f"{self.label} no longer applies to {self.subject}; look at it again.")

    @atomic
    def _save_unless_stale(self) -> Outcome | None:
        self.subject.refresh_from_db()
        self._check_still_offered()
        stored, seen = self.stored(), guard.read_marks(self.request)
        changed_meanwhile = [name for name, mark in guard.marks(stored).items() if seen.get(name, mark) != mark]
        if not changed_meanwhile:
            return self.perform(**self.cleaned_data)
        typed = guard.marks(self.cleaned_data)
        edited = [
            name
            for name, value in self.cleaned_data.items()
            if (typed[name] != seen[name] if name in seen and self._shows(name) else value)
        ]
        if not edited:
            return Outcome({}, subject=self.subject, changed=False)
        self.seen = guard.write_marks(stored)
        self.add_error(None, "This was changed while the form was open, so nothing was saved; check it and save again.")
        for name in changed_meanwhile:
            if name in self.fields:
                self._show_change(name, stored[name], keep_typed=name in edited)
        return None

    def _show_change(self, name: str, value: Any, keep_typed: bool) -> None:
        """Puts the other person's value in the field, so that saving again does not undo it unawares."""
        if not self._shows(name):
            self.add_error(name, "This was changed meanwhile." + " Saving again replaces it." * keep_typed)
            return
        values = [str(each) for each in (value if isinstance(value, list | tuple) else [value]) if each]
        self.data.setlist(self.add_initial_prefix(name), values)  # type: ignore[attr-defined]
        if keep_typed:
            theirs = ", ".join(values) or "nothing"
            self.add_error(name, f"This was changed meanwhile, to “{theirs}”. Saving again replaces that with yours.")
        else:
            self.data.setlist(name, values)  # type: ignore[attr-defined]
            self.add_error(name, "This was changed meanwhile, to what it shows here.")

    def _shows(self, name: str) -> bool:
        return name in self.fields and not isinstance(self.fields[name].widget, forms.PasswordInput)


def use_own_words(form: forms.BaseForm) -> None:
    """Replaces those of Django's errors that name no next step."""
    for field in form.fields.values():
        field.error_messages |= _OWN_WORDS_FOR_SEVERAL if isinstance(field, forms.MultipleChoiceField) else _OWN_WORDS


class CheckedText(forms.CharField):
    """Text that one of the ledger's own functions checks. Errors of `perform` with one of `error_codes` stand here."""

    def __init__(self, check: Callable[[str], object], error_codes: tuple[str, ...] = (), **options: Any) -> None:
        super().__init__(**options)
        self.check, self.error_codes = check, error_codes

    def clean(self, value: Any) -> str:
        text = super().clean(value)
        try:
            if text:
                self.check(text)
        except TransitError as error:
            raise forms.ValidationError(error.message) from None
        return text


def address_field(
    label: str, help_text: str = "", required: bool = True, check: Callable[[str], object] = parse_address
) -> forms.CharField:
    """A text field that suggests the mesh's addresses."""
    widget = forms.TextInput({"list": "addresses", "autocomplete": "off", "autocapitalize": "none"})
    options = {"label": label, "help_text": help_text, "required": required, "max_length": 200, "widget": widget}
    return CheckedText(check, ("no_route", "not_found"), **options)


def name_field(help_text: str, label: str = "Name", check: Callable[[str], object] = parse_name) -> forms.CharField:
    widget = forms.TextInput({"autocomplete": "off", "autocapitalize": "none", "autofocus": True})
    options = {"label": label, "help_text": help_text, "max_length": 200, "widget": widget}
    return CheckedText(check, ("name_taken", "reserved_name"), **options)
