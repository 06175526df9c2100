from typing import Any

from django.contrib import auth, messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET
from unfold.forms import AuthenticationForm

from mesh.admin.display import with_code
from mesh.admin.forms import use_own_words
from mesh.ledger.operator import sign_in
from mesh.protocol.errors import TransitError

_WAY_BACK = "transit_way_back"
_WAY_BACK_SECONDS = 15 * 60


@never_cache
@require_GET
def enter(request: HttpRequest, token: str) -> HttpResponse:
    if user := sign_in.use_link(token):
        auth.login(request, user)
        if way_back := request.get_signed_cookie(_WAY_BACK, None, max_age=_WAY_BACK_SECONDS):
            return redirect(way_back)
    elif not request.user.is_authenticated:
        messages.error(request, "That link is used or expired; get a new one with `transit admin`.")
    return redirect("admin:index")


def remember_way_back(request: HttpRequest, response: HttpResponse) -> None:
    """Has a sign-in link lead to this page, as a password does. It is a cookie, so a stranger makes the hub no row."""
    page, secure = request.get_full_path(), request.is_secure()
    response.set_signed_cookie(_WAY_BACK, page, max_age=_WAY_BACK_SECONDS, httponly=True, samesite="Lax", secure=secure)


def forget_way_back(response: HttpResponse) -> None:
    response.delete_cookie(_WAY_BACK)


class SignInForm(AuthenticationForm):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        use_own_words(self)

    def get_invalid_login_error(self) -> ValidationError:
        advice = "The username or the password is wrong; try again, or get a link with `transit admin`."
        return ValidationError(with_code(advice), "invalid_login")

    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        username = self.cleaned_data["username"]
        try:
            sign_in.begin_try(username, self.request.META.get("REMOTE_ADDR", ""))
        except TransitError as error:
            raise ValidationError(with_code(error.message), error.code) from None
        cleaned = super().clean()
        sign_in.forgive(username)
        return cleaned
