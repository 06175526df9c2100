import os
import shutil
from pathlib import Path
from typing import Any

from django.core.files.storage import FileSystemStorage

from mesh.client.folder import sync


class DiskStorage(FileSystemStorage):
    """Saves attachments so that they survive a power cut. One name always stands for the same bytes."""

    def get_available_name(self, name: str, max_length: int | None = None) -> str:
        return name

    def _save(self, name: str, content: Any) -> str:
        path = Path(self.path(name))
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # It is written in place, so a crash leaves no draft that retention would miss. It is not truncated first,
        # so a repeated upload, even one cut short, does no harm to the first.
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            shutil.copyfileobj(content, file)
        for written in (path, *path.parents[:2]):
            sync(written)
        return name
