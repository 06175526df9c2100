import contextlib
from collections.abc import Iterator
from typing import Any

from boto3.exceptions import Boto3Error  # type: ignore[import-untyped]
from boto3.s3.transfer import TransferConfig  # type: ignore[import-untyped]
from botocore.exceptions import BotoCoreError, ClientError
from django.core.files import File
from storages.backends.s3 import S3Storage


@contextlib.contextmanager
def _failing_like_a_disk() -> Iterator[None]:
    try:
        yield
    except (Boto3Error, BotoCoreError, ClientError) as failure:
        is_missing = isinstance(failure, ClientError) and failure.response["Error"].get("Code") == "NoSuchKey"
        raise (FileNotFoundError if is_missing else OSError)(str(failure)) from failure


class BucketStorage(S3Storage):
    """S3 in bounded memory: the stock class holds a whole download, and ten parts of an upload."""

    def __init__(self, **options: Any) -> None:
        super().__init__(transfer_config=TransferConfig(use_threads=False), **options)

    @_failing_like_a_disk()
    def _open(self, name: str, mode: str = "rb") -> File:
        return _Download(self.bucket.Object(self._normalize_name(name)).get()["Body"], name)

    @_failing_like_a_disk()
    def _save(self, name: str, content: Any) -> str:
        return super()._save(name, content)

    @_failing_like_a_disk()
    def delete(self, name: str) -> None:
        super().delete(name)


class _Download(File):
    file: Any

    @_failing_like_a_disk()
    def read(self, size: int | None = None) -> bytes:
        return self.file.read(size)
