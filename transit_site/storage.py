"""Where attachments are kept."""

from typing import Any

from mesh.client.folder import DataFolder


def storages(folder: DataFolder, config: dict[str, Any]) -> dict[str, Any]:
    return {
        "default": {
            "BACKEND": "django.core.files.storage.FileSystemStorage",
            "OPTIONS": {"location": folder.attachments, "file_permissions_mode": 0o600},
        },
        "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
    }
