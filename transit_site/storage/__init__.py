"""Where attachments are kept: a folder, or the bucket that `TRANSIT_STORAGE_URL` names."""

from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from mesh.client.folder import DataFolder
from mesh.protocol.errors import invalid
from transit_site.backends import require_extra

_OPTIONS = {
    "endpoint_url": "endpoint_url",
    "endpoint": "endpoint_url",
    "region": "region_name",
    "region_name": "region_name",
    "addressing_style": "addressing_style",
}


def storages(folder: DataFolder, config: dict[str, Any]) -> dict[str, Any]:
    on_disk = {"BACKEND": "transit_site.storage.disk.DiskStorage", "OPTIONS": {"location": folder.attachments}}
    return {
        "default": _bucket(config["storage_url"]) if config["storage_url"] else on_disk,
        "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
    }


def _bucket(text: str) -> dict[str, Any]:
    require_extra("TRANSIT_STORAGE_URL", "s3", "storages")
    url = urlsplit(text)
    query = dict(parse_qsl(url.query))
    has_half_a_key = bool(url.username) != bool(url.password)
    # A slash in the secret would end the authority early, and make the rest of the secret a prefix.
    if not url.hostname or ":" in url.netloc.rpartition("@")[2] or has_half_a_key or query.keys() - _OPTIONS.keys():
        raise invalid(
            "TRANSIT_STORAGE_URL must look like s3://[KEY:SECRET@]BUCKET[/PREFIX][?region=R&endpoint_url=URL], "
            "with a slash in the secret written as %2F; correct it."
        )
    options = {"bucket_name": url.hostname, "location": unquote(url.path).strip("/")}
    if url.username and url.password:
        options |= {"access_key": unquote(url.username), "secret_key": unquote(url.password)}
    options |= {_OPTIONS[name]: value for name, value in query.items()}
    return {"BACKEND": "transit_site.storage.bucket.BucketStorage", "OPTIONS": options}
