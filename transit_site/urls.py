from django.contrib import admin
from django.urls import path
from django.views.generic import RedirectView

from mesh.admin import sign_in
from mesh.hub.metrics import metrics

urlpatterns = [
    path("", RedirectView.as_view(url="/admin/")),
    path("metrics", metrics),
    path("admin/enter/<str:token>/", sign_in.enter),
    path("admin/", admin.site.urls),
]
