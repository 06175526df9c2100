from django.conf import settings
from django.urls import include, path
from django.views.generic import RedirectView

urlpatterns = [
    path("", RedirectView.as_view(url="/admin/")),
    path("", include("mesh.hub.http.urls")),
    path("admin/", include("mesh.admin.urls")),
]

if settings.TRANSIT["oauth"]:
    from mesh.admin.consent import authorize
    from mesh.hub.http import oauth

    _routes = [*oauth.urlpatterns, path("oauth/authorize", authorize, name="authorize")]
    urlpatterns.append(path("", include((_routes, "oauth2_provider"))))
