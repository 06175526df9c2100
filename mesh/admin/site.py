"""The admin site, with what holds for every page of it."""

from collections.abc import Callable
from typing import Any

from django.core.signals import request_finished
from django.db import connection
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from unfold.sites import UnfoldAdminSite

from mesh.admin.base import may_act
from mesh.admin.overview import overview
from mesh.admin.sign_in import SignInForm

# Should markup ever slip into a page, it can run no script of its own and load nothing. Alpine needs the eval.
_CONTENT_POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


class ConsoleSite(UnfoldAdminSite):
    login_form = SignInForm
    login_template = "console/sign_in.html"

    def admin_view(self, view: Callable[..., Any], cacheable: bool = False) -> Callable[..., Any]:
        def with_policy(request: HttpRequest, *arguments: Any, **options: Any) -> HttpResponse:
            response = view(request, *arguments, **options)
            response.setdefault("Content-Security-Policy", _CONTENT_POLICY)
            return response

        return super().admin_view(with_policy, cacheable)

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        return super().each_context(request) | {"may_act": may_act(request)}

    def index(self, request: HttpRequest, extra_context: Any = None) -> TemplateResponse:
        context = overview(request.GET) | {"title": "Overview"}
        return self.page(request, "console/overview.html", context)

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> HttpResponse:
        return redirect("admin:index")

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        response = super().login(request, extra_context)
        form = getattr(response, "context_data", {}).get("form")
        if form and form.has_error("__all__", "rate_limited"):
            response.status_code = 429
        return response

    def logout(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """Django answers a GET, as from the browser's history, with a blank page."""
        return super().logout(request, extra_context) if request.method == "POST" else redirect("admin:index")

    def page(self, request: HttpRequest, template: str, context: dict[str, Any]) -> TemplateResponse:
        request.current_app = self.name
        return TemplateResponse(request, template, self.each_context(request) | context)


site = ConsoleSite()


@receiver(request_finished)
def close_connection(**ignored: Any) -> None:
    """The hub's own threads keep their connections, but a request's thread ends with the request."""
    if not connection.in_atomic_block:
        connection.close()
