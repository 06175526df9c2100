"""The site's settings, for the tests that use the ledger in their own process."""

import os

from transit_site.backends import database
from transit_site.settings import *  # noqa: F403
from transit_site.settings import DATABASES, INSTALLED_APPS, TRANSIT, TRANSIT_FOLDER

# Apps and routes cannot come and go within a process. Hubs that tests start have OAuth off unless they ask for it.
TRANSIT["oauth"] = True
INSTALLED_APPS.append("oauth2_provider")

TRANSIT_FOLDER.create()
if server := os.environ.get("TEST_POSTGRES_URL"):
    # A test is one transaction, which may stay idle for as long as it likes.
    url = f"{server}/transit?options=-c%20idle_in_transaction_session_timeout%3D0"
    DATABASES["default"] = database(TRANSIT_FOLDER, {"database_url": url})
else:
    # A file, as in production, so that other threads see the same ledger.
    DATABASES["default"]["TEST"] = {"NAME": TRANSIT_FOLDER.root / "test-ledger.sqlite3"}
