"""The people who sign in with a password. One is disabled rather than deleted, so that the log keeps their name."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth import password_validation, update_session_auth_hash
from django.contrib.auth.forms import UsernameField
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.http import HttpRequest

from mesh.admin import display
from mesh.admin.base import LedgerAdmin
from mesh.admin.forms import OperationForm
from mesh.admin.site import site
from mesh.ledger.operator.catalogue import Outcome
from mesh.models import User
from mesh.protocol.errors import TransitError

_ROLES = {"operator": "Operator: may do everything", "viewer": "Viewer: reads every page and message, changes nothing"}


def _password_field() -> forms.CharField:
    return forms.CharField(
        strip=False,
        max_length=1024,
        validators=[password_validation.validate_password],
        help_text=" ".join(password_validation.password_validators_help_texts()),
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )


class Add(OperationForm):
    slug = "add"
    label = "Add user"
    username = UsernameField(max_length=150, validators=[UnicodeUsernameValidator()])
    password = _password_field()
    role = forms.ChoiceField(choices=list(_ROLES.items()))

    def perform(self, **fields: Any) -> Outcome:
        name, role = fields["username"], fields["role"]
        if name.lower() == User.OPERATOR or User.objects.filter(username__iexact=name).exists():
            raise TransitError("name_taken", f"The user {name} exists; choose another name.")
        user = User.objects.create_user(name, None, fields["password"], is_staff=True, is_superuser=role == "operator")
        return self.record(f"Added the {role} {user}.", user)


class SetPassword(OperationForm):
    slug = "password"
    label = "Set password"
    explanation = "Wherever else this user is signed in, they are signed out."
    password = _password_field()

    def perform(self, **fields: Any) -> Outcome:
        self.subject.set_password(fields["password"])
        self.subject.save(update_fields=["password"])
        update_session_auth_hash(self.request, self.subject)
        return self.record(f"Set the password of {self.subject}.", self.subject)


class SetRole(OperationForm):
    slug = "role"
    label = "Change role"
    role = forms.ChoiceField(choices=[*_ROLES.items(), ("disabled", "Disabled: is signed out, and cannot sign in")])

    @classmethod
    def offered_for(cls, subject: User) -> bool:
        return subject.username != User.OPERATOR

    def stored(self) -> dict[str, Any]:
        return {"role": _role(self.subject)}

    def perform(self, **fields: Any) -> Outcome:
        user, role = self.subject, fields["role"]
        user.is_active, user.is_staff, user.is_superuser = role != "disabled", True, role == "operator"
        user.save()
        return self.record(f"Changed the role of {user} to {role}.", user)


@admin.register(User, site=site)
class UserAdmin(LedgerAdmin):
    detail_template = "console/user.html"
    list_display = ["username", "role", "signs_in_with", "last_signed_in"]
    search_fields = ["username"]
    ordering = ["username"]
    adding = Add
    operations = [SetPassword, SetRole]

    def detail(self, request: HttpRequest, subject: User) -> dict[str, Any]:
        return {"role": _role(subject), "signs_in_with": self.signs_in_with(subject)}

    def role(self, user: User) -> str:
        return display.badge(_role(user))

    def signs_in_with(self, user: User) -> str:
        ways = {"a one-time link": user.username == User.OPERATOR, "a password": user.has_usable_password()}
        return " or ".join(way for way, works in ways.items() if works)

    @admin.display(ordering="last_login")
    def last_signed_in(self, user: User) -> str:
        return display.ago(user.last_login)


def _role(user: User) -> str:
    return "disabled" if not (user.is_active and user.is_staff) else "operator" if user.is_superuser else "viewer"
