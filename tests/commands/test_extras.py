import sys

import pytest

from mesh.client.folder import DataFolder
from mesh.protocol.errors import TransitError
from transit_site.backends import channel_layers
from transit_site.storage import storages


def test_a_missing_extra_is_named_with_the_way_to_install_it(tmp_path, monkeypatch):
    for module in ("storages", "channels_redis"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(TransitError, match=r"TRANSIT_STORAGE_URL .*'\.\[s3\]'"):
        storages(DataFolder(tmp_path), {"storage_url": "s3://bucket"})
    with pytest.raises(TransitError, match=r"TRANSIT_REDIS_URL .*'\.\[postgres\]'"):
        channel_layers({"redis_url": "redis://localhost"})
