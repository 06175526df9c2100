from django.urls import path

# Importing these registers their pages.
from mesh.admin import agents, chats, contacts, deliveries, guests, hosts, integrations, log, rooms, users  # noqa: F401
from mesh.admin.sign_in import enter
from mesh.admin.site import site

urlpatterns = [path("enter/<str:token>/", enter), path("", site.urls)]
