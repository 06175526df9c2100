"""A module for each entry of the sidebar: its list, its rows' pages and its operations. Importing registers them."""

from mesh.admin.pages import (  # noqa: F401
    agents,
    chats,
    consents,
    contacts,
    deliveries,
    guests,
    hosts,
    integrations,
    log,
    rooms,
    users,
    work,
)
