"""On PYTHONPATH, this shifts a process's wall clock by the seconds in the file CLOCK_SHIFT, which may change."""

import datetime
import os
import time
from pathlib import Path

_true_time, _shift = time.time, Path(os.environ["CLOCK_SHIFT"])


def _time():
    return _true_time() + float(_shift.read_text())


class _Datetime(datetime.datetime):
    @classmethod
    def now(cls, tz=None):
        return cls.fromtimestamp(_time(), tz)


time.time, datetime.datetime = _time, _Datetime
