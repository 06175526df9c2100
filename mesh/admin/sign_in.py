from django.contrib import auth, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from mesh.ledger import sign_in


@never_cache
@require_GET
def enter(request: HttpRequest, token: str) -> HttpResponse:
    if user := sign_in.use_link(token):
        auth.login(request, user)
    elif not request.user.is_authenticated:
        messages.error(request, "That link is used or expired; get a new one with `transit admin`.")
    return redirect("admin:index")
