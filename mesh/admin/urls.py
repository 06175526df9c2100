from django.urls import path

from mesh.admin.pages import alerts, users
from mesh.admin.sign_in import enter
from mesh.admin.site import site

urlpatterns = [
    path("enter/<str:token>/", enter),
    path("dismiss/", site.admin_view(alerts.dismiss), name="dismiss"),
    path("password_change/", site.admin_view(users.change_own_password)),
    path("", site.urls),
]
