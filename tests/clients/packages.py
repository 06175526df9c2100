"""The npm packages under test. Run as a script, it installs them, with the user's own npm settings."""

import os
from pathlib import Path

from tests.harnesses.pins import Pin

CONFORMANCE = Pin("conformance", "", "@modelcontextprotocol/conformance", "0.2.0-alpha.12", runtime="node@22.24.0")
CLIENT = Pin("client", "", "@modelcontextprotocol/client", "2.6.0", scripts=False)


def cache():
    assert "CLIENT_CACHE" in os.environ, "Run these tests with `make test-clients`, which installs their packages."
    return Path(os.environ["CLIENT_CACHE"]).absolute()


def program(name):
    return str(CONFORMANCE.folder(cache()) / "node_modules/.bin" / name)


if __name__ == "__main__":
    for pin in (CONFORMANCE, CLIENT):
        pin.install(cache())
