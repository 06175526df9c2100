"""The button that takes something off Needs attention. A template places it by including parts/dismiss.html."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from mesh.admin.base import act
from mesh.admin.forms import OperationForm
from mesh.ledger.operator.catalogue import Outcome


class Dismiss(OperationForm):
    label = "Dismiss"
    instant = True
    alert = forms.CharField(max_length=40)
    about = forms.CharField(max_length=200)

    def perform(self, **fields: Any) -> Outcome:
        return self.call("alert.dismiss", **fields)


def dismiss(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":  # as after signing in again
        return redirect("admin:index")
    return act(request, Dismiss(request), reverse("admin:index"))
