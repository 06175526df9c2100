"""Attachments in a bucket, against moto's S3 server."""

import random

import pytest

from mesh.client.folder import DataFolder
from mesh.protocol.errors import TransitError
from tests.support.guests import attach, declare, download, put
from tests.support.http import fetch, free_port
from tests.support.mesh import Mesh
from transit_site.storage import storages

CONTENT = random.Random(2).randbytes(9 * 2**20)  # enough for an upload in parts


@pytest.fixture
def s3(monkeypatch):
    import boto3  # here, or every worker would spend seconds on them
    from moto.server import ThreadedMotoServer

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test", "region_name": "us-east-1"}
    yield boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}", **keys)
    server.stop()


def test_attachments_live_and_end_in_the_bucket(s3, ready_ledger):
    def stored():
        return [each["Key"] for each in s3.list_objects_v2(Bucket="files").get("Contents", [])]

    url = f"s3://test:test@files/mesh?region=us-east-1&endpoint_url={s3.meta.endpoint_url}"
    with Mesh(TRANSIT_STORAGE_URL=url, AWS_EC2_METADATA_DISABLED="true") as mesh:
        ann = mesh.hub.bare_agent()
        assert put(declare(ann, b"no bucket yet")["url"], b"no bucket yet") == 503
        s3.create_bucket(Bucket="files")
        kept, lost = attach(ann, CONTENT), attach(ann, b"")
        assert stored() == sorted([f"mesh/{kept}", f"mesh/{lost}"])
        assert not (mesh.hub.data / "attachments").exists()
        assert (download(ann, kept), download(ann, lost)) == (CONTENT, b"")

        s3.delete_object(Bucket="files", Key=f"mesh/{lost}")
        assert fetch(ann.download_attachment(attachment_id=lost)["url"])[0] == 404
        mesh.hub.cli("prune", env={"TRANSIT_RETENTION_DAYS": "0"})
        assert stored() == []


def options_for(url, tmp_path):
    return storages(DataFolder(tmp_path), {"storage_url": url})["default"]["OPTIONS"]


def test_a_secret_is_unquoted(tmp_path):
    assert options_for("s3://key:a%2Fb@files/", tmp_path)["secret_key"] == "a/b"


@pytest.mark.parametrize("url", ["s3://", "s3://key:hush/hush@files", "s3://hush@files", "s3://files?regoin=hush"])
def test_a_wrong_url_is_explained_and_not_repeated(url, tmp_path):
    with pytest.raises(TransitError, match="must look like") as refusal:
        options_for(url, tmp_path)
    assert "hush" not in refusal.value.message
