import re
from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse

from mesh.admin import display
from mesh.admin.base import LedgerAdmin
from mesh.admin.filters import among, tabs, where
from mesh.admin.forms import OperationForm, address_field, name_field
from mesh.admin.site import site
from mesh.ledger.integrations import manage
from mesh.ledger.integrations.registry import kinds, settings_of
from mesh.ledger.operator import alerts
from mesh.ledger.operator.catalogue import Outcome
from mesh.models import Integration
from mesh.protocol.adapters.connector_settings import INSTRUCTIONS, Setting
from mesh.protocol.errors import TransitError


class _SettingField(forms.CharField):
    def __init__(self, setting: Setting, stored: str | None) -> None:
        widget: forms.Widget = forms.TextInput({"placeholder": setting.default})
        if setting.secret:  # a stored one is never sent to the browser
            blank = f"Blank keeps {stored}" if stored else "Blank makes a new one" if setting.generated else ""
            widget = forms.PasswordInput({"autocomplete": "new-password", "placeholder": blank})
        elif setting == INSTRUCTIONS:
            widget = forms.Textarea({"rows": "4"})
        may_be_blank = setting.generated or (setting.secret and stored)
        super().__init__(
            label=setting.key,
            help_text=setting.help,
            required=setting.required and not may_be_blank,
            widget=widget,
        )
        self.setting = setting

    def clean(self, value: Any) -> str:
        try:
            return self.setting.clean(super().clean(value))
        except TransitError as error:
            raise forms.ValidationError(error.message) from None


class _Configuring(OperationForm):
    target = address_field("Target", "The agent or room that gets its messages.")

    def add_settings(self, kind: str, stored: dict[str, str]) -> None:
        self.settings = settings_of(kind)
        for setting in self.settings:
            self.fields[setting.key] = _SettingField(setting, stored.get(setting.key))

    def field_at_fault(self, error: TransitError) -> str | None:
        """A connector's complaint about several settings stands at the first that it names."""
        named = (word for word in re.findall(r"\w+", error.message) if any(word == each.key for each in self.settings))
        return super().field_at_fault(error) or next(named, None)

    def shown_once(self, result: dict[str, Any]) -> dict[str, str]:
        if not result["secret"]:
            return {}
        shown = {"Secret": result["secret"], "Webhook URL": result["url"]}
        return {heading: text for heading, text in shown.items() if text}

    def values(self) -> dict[str, str]:
        given = self.cleaned_data
        return {each.key: given[each.key] for each in self.settings if given[each.key] or not each.secret}


class Add(_Configuring):
    slug = "add"
    label = "Add integration"
    name = name_field("Agents see it as the sender.")
    field_order = ["name"]

    def prepare(self) -> None:
        self.kind = self.request.GET["kind"]
        self.label = f"Add {self.kind} integration"
        self.add_settings(self.kind, {})

    def perform(self, **fields: Any) -> Outcome:
        return self.call(
            "integration.add", kind=self.kind, name=fields["name"], target=fields["target"], values=self.values()
        )


class _OnCurrent(OperationForm):
    @classmethod
    def offered_for(cls, subject: Integration) -> bool:
        return not subject.removed_at


class Change(_Configuring, _OnCurrent):
    slug = "set"
    label = "Change settings"
    explanation = "Its cursors and threads are kept."

    def prepare(self) -> None:
        described = manage.describe(self.subject)
        # An address leads to whoever has it when the form is saved, so it counts only if the operator has typed it.
        self.fields["target"].show_hidden_initial = True
        self.add_settings(self.subject.kind, described["settings"])
        if secrets := [
            (each.key, each.key) for each in self.settings if each.secret and each.key in described["settings"]
        ]:
            self.fields["forgotten"] = forms.MultipleChoiceField(
                label="Forget secrets",
                help_text="One that Transit made is made anew.",
                choices=secrets,
                required=False,
                widget=forms.CheckboxSelectMultiple,
            )

    def stored(self) -> dict[str, Any]:
        described = manage.describe(self.subject)
        target = described["target"] if self.subject.target else ""
        return {"target": target} | {each.key: described["settings"].get(each.key, "") for each in self.settings}

    def perform(self, **fields: Any) -> Outcome:
        values = dict.fromkeys(fields.get("forgotten", ()), "") | self.values()
        target = fields["target"] if "target" in self.changed_data else None
        return self.call("integration.set", name=self.subject.name, values=values, target=target)


class Test(_OnCurrent):
    slug = "test"
    label = "Test"
    instant = True

    def perform(self, **fields: Any) -> Outcome:
        try:
            return self.call("integration.test", name=self.subject.name)
        except TransitError as error:  # It is an outcome like any other, so a double click tests once.
            return Outcome({"ok": False}, error.message)


class Pause(_OnCurrent):
    slug = "pause"
    label = "Pause"
    instant = True

    @classmethod
    def offered_for(cls, subject: Integration) -> bool:
        return super().offered_for(subject) and not subject.paused

    def perform(self, **fields: Any) -> Outcome:
        return self.call("integration.pause", name=self.subject.name)


class Resume(_OnCurrent):
    slug = "resume"
    label = "Resume"
    instant = True

    @classmethod
    def offered_for(cls, subject: Integration) -> bool:
        return super().offered_for(subject) and subject.paused

    def perform(self, **fields: Any) -> Outcome:
        return self.call("integration.resume", name=self.subject.name)


class Remove(_OnCurrent):
    slug = "remove"
    label = "Remove"
    dangerous = True
    explanation = "Its secrets are erased, and replies that are not posted yet fail. Its messages stay in the ledger."

    def perform(self, **fields: Any) -> Outcome:
        return self.call("integration.remove", name=self.subject.name)


@admin.register(Integration, site=site)
class IntegrationAdmin(LedgerAdmin):
    when_empty = "An integration lets people reach an agent from a chat service, by mail or through a webhook."
    detail_template = "console/integration.html"
    list_display = ["name", "kind", "target", "status", "last_event", "error"]
    list_select_related = ["target_agent", "target_room"]
    list_filter = [
        tabs(
            current=where(removed_at=None),
            failing=among(alerts.failing_integrations.all_rows),
            removed=where(removed_at__isnull=False),
        )
    ]
    search_fields = ["name", "kind"]
    ordering = ["name"]
    adding = Add
    operations = [Test, Change, Pause, Resume, Remove]

    def add_view(self, request: HttpRequest, *ignored: Any) -> HttpResponse:
        if request.GET.get("kind") in kinds():
            return super().add_view(request)
        return self._page(request, "console/integration_kinds.html", {"title": Add.label, "kinds": list(kinds())})

    def detail(self, request: HttpRequest, subject: Integration) -> dict[str, Any]:
        return {"described": _describe(subject)}

    def target(self, integration: Integration) -> str:
        return display.link(integration.target_room or integration.target_agent)

    def status(self, integration: Integration) -> str:
        return display.badge(_describe(integration)["status"])

    @admin.display(ordering="last_event_at")
    def last_event(self, integration: Integration) -> str:
        return display.ago(integration.last_event_at)

    @admin.display(description="Last error")
    def error(self, integration: Integration) -> str:
        return display.excerpt((_describe(integration).get("last_error") or "").replace("`", ""))


def _describe(integration: Integration) -> dict[str, Any]:
    return {"status": "removed"} if integration.removed_at else manage.describe(integration)
