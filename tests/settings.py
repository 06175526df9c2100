"""The site's settings, for the tests that use the ledger in their own process."""

from transit_site.settings import *  # noqa: F403
from transit_site.settings import DATABASES, TRANSIT_FOLDER

TRANSIT_FOLDER.create()
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    # A file, as in production, so that other threads see the same ledger.
    DATABASES["default"]["TEST"] = {"NAME": TRANSIT_FOLDER.root / "test-ledger.sqlite3"}
