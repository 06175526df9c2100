from django.urls import include, path
from django.views.generic import RedirectView

from mesh.hub.http.metrics import metrics

urlpatterns = [
    path("", RedirectView.as_view(url="/admin/")),
    path("metrics", metrics),
    path("admin/", include("mesh.admin.urls")),
]
