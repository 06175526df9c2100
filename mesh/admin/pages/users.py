"""The people who sign in with a password. One is disabled rather than deleted, so that the log keeps their name."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth import password_validation, update_session_auth_hash
from django.contrib.auth.forms import UsernameField
from django.contrib.auth.hashers import make_password
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from mesh.admin import display
from mesh.admin.base import LedgerAdmin
from mesh.admin.forms import OperationForm
from mesh.admin.site import site
from mesh.ledger.db.transactions import atomic
from mesh.ledger.operator.catalogue import Outcome
from mesh.models import User
from mesh.protocol.errors import TransitError

_ROLES = {"viewer": "Viewer: reads every page and message, changes nothing", "operator": "Operator: may do everything"}
_GOOD_PASSWORD = "At least 12 characters, not all digits, and neither a common password nor like the username."


def _password_field(label: str, help_text: str = "", autocomplete: str = "new-password") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(label=label, help_text=help_text, strip=False, max_length=1024, widget=widget)


class _TakesPassword(OperationForm):
    def hashed(self, password: str, user: User) -> str:
        """Checks and hashes a new password. That is slow, so it is done before the transaction that saves it."""
        try:
            password_validation.validate_password(password, user)
        except forms.ValidationError as refusal:
            raise forms.ValidationError(f"{' '.join(refusal.messages)} Choose another.") from None
        return make_password(password)

    @atomic
    def save_password(self, hashed: str, sentence: str) -> Outcome:
        self.subject.password = hashed
        self.subject.save(update_fields=["password"])
        return self.record(sentence, self.subject)


class Add(_TakesPassword):
    slug = "add"
    label = "Add user"
    username = UsernameField(max_length=150, validators=[UnicodeUsernameValidator()])
    password = _password_field("Password", _GOOD_PASSWORD)
    role = forms.ChoiceField(choices=list(_ROLES.items()))

    def clean_password(self) -> str:
        return self.hashed(self.cleaned_data["password"], User(username=self.cleaned_data.get("username", "")))

    def field_at_fault(self, error: TransitError) -> str | None:
        return "username" if error.code == "name_taken" else None

    @atomic
    def perform(self, **fields: Any) -> Outcome:
        name, role = fields["username"], fields["role"]
        if name.lower() == User.OPERATOR or User.objects.filter(username__iexact=name).exists():
            raise TransitError("name_taken", f"The user {name} exists; choose another name.")
        powers = {"is_staff": True, "is_superuser": role == "operator"}
        user = User.objects.create(username=name, password=fields["password"], **powers)
        return self.record(f"Added the {role} {user}.", user)


class SetPassword(_TakesPassword):
    slug = "password"
    label = "Set password"
    explanation = "Wherever else this user is signed in, they are signed out."
    password = _password_field("Password", _GOOD_PASSWORD)

    def stored(self) -> dict[str, Any]:
        return {"password": self.subject.password}

    def clean_password(self) -> str:
        return self.hashed(self.cleaned_data["password"], self.subject)

    def perform(self, **fields: Any) -> Outcome:
        outcome = self.save_password(fields["password"], f"Set the password of {self.subject}.")
        if self.subject == self.request.user:
            update_session_auth_hash(self.request, self.subject)
        return outcome


class ChangeOwnPassword(_TakesPassword):
    """It stands at the address of Django's own form, and has the same fields."""

    label = "Change password"
    explanation = "Wherever else you are signed in, you are signed out."
    old_password = _password_field("Present password", autocomplete="current-password")
    new_password1 = _password_field("New password", _GOOD_PASSWORD)
    new_password2 = _password_field("New password again")

    def clean_old_password(self) -> str:
        if not self.subject.check_password(self.cleaned_data["old_password"]):
            raise forms.ValidationError("That is not your present password; type it again.")
        return self.cleaned_data["old_password"]

    def clean_new_password1(self) -> str:
        if self.cleaned_data["new_password1"] == self.cleaned_data.get("old_password"):
            raise forms.ValidationError("That is your present password; choose another.")
        return self.hashed(self.cleaned_data["new_password1"], self.subject)

    def clean_new_password2(self) -> str:
        if self.cleaned_data["new_password2"] != self.data.get("new_password1"):
            raise forms.ValidationError("The two differ; type the new password in both.")
        return self.cleaned_data["new_password2"]

    def perform(self, **fields: Any) -> Outcome:
        return self.save_password(fields["new_password1"], f"Changed the password of {self.subject}.")


def change_own_password(request: HttpRequest) -> HttpResponse:
    """A viewer may do this too. Whoever came by a link has no present password to give, and sets a first one."""
    user = User.objects.get(username=request.user.get_username())
    if not user.has_usable_password() and user.is_superuser:
        return redirect("admin:mesh_user_do", user.pk, SetPassword.slug)
    form = ChangeOwnPassword(request, user)
    if form.is_bound and form.attempt():
        user.refresh_from_db()  # The change may have been made by the first half of a double click.
        update_session_auth_hash(request, user)
        messages.success(request, "Your password is changed.")
        return redirect("admin:index")
    context = {"form": form, "title": form.label, "origin": reverse("admin:index")}
    return site.page(request, "console/operation.html", context)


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
        if role == _role(user):
            return Outcome({}, subject=user, changed=False)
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
