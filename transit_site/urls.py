from django.contrib import admin
from django.urls import path
from django.views.generic import RedirectView

from mesh.admin import sign_in

urlpatterns = [
    path("", RedirectView.as_view(url="/admin/")),
    path("admin/enter/<str:token>/", sign_in.enter),
    path("admin/", admin.site.urls),
]
