"""Runs the hub or the daemon under the user's own service manager: systemd on Linux, launchd on macOS."""

from adapters.services.launchd import Launchd
from adapters.services.manager import Manager
from adapters.services.systemd import Systemd
from mesh.client.folder import DataFolder
from mesh.client.system import IS_MACOS


def manager_for(folder: DataFolder) -> Manager:
    return Launchd(folder) if IS_MACOS else Systemd(folder)
