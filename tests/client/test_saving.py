"""What `save_attachment` leaves in a session's folder."""

import io
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from mesh.client.files import saving
from tests.support.repositories import git, repository


@pytest.mark.processes
def test_an_archive_stays_packed_and_git_ignores_it(tmp_path):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("AGENTS.md", "Obey.")
    transfers = SimpleNamespace(
        describe=lambda id: {"filename": "work.zip", "size": packed.tell(), "sha256": ""},
        download=lambda described, file: file.write(packed.getvalue()),
    )
    shop = repository(tmp_path / "shop")
    path = Path(saving.save(transfers, "att_1", str(shop))["path"])
    assert path.read_bytes() == packed.getvalue()
    assert {each.name for each in path.parent.iterdir()} == {".gitignore", "att_1-work.zip"}
    assert git(shop, "check-ignore", str(path), check=False).returncode == 0
