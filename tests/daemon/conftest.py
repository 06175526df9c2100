import contextlib

import pytest

from tests.support.daemon import SteppedDaemon


@pytest.fixture
def host():
    """A daemon in this process, with its link up."""
    with contextlib.closing(SteppedDaemon()) as stepped:
        stepped.connect()
        yield stepped
