from django.urls import path

from mesh.admin import pages  # noqa: F401
from mesh.admin.sign_in import enter
from mesh.admin.site import site

urlpatterns = [path("enter/<str:token>/", enter), path("", site.urls)]
