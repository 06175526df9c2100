"""Runs the hub or the daemon under the user's own service manager: systemd on Linux, launchd on macOS."""

import sys

from adapters.services.launchd import Launchd
from adapters.services.manager import Manager
from adapters.services.systemd import Systemd
from mesh.client.folder import DataFolder


def manager_for(folder: DataFolder) -> Manager:
    return Launchd(folder) if sys.platform == "darwin" else Systemd(folder)
