"""Makes a virtual environment with this one's packages, in every process of which psutil answers as on macOS.

A variable would not do, since what `transit install` writes ignores PYTHONPATH, and Codex passes on few others.
"""

import shutil
import sysconfig
import venv
from pathlib import Path

from tests.macos import answers
from tests.support.basics import TRANSIT


def make(folder):
    """Gives the new environment's `python`, which has a `transit` beside it."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    shutil.copy(answers.__file__, packages / "macos_answers.py")
    (packages / "macos.pth").write_text(
        f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
        f"import macos_answers; macos_answers.substitute_once_imported({answers.boot_time()})\n"
    )
    python = folder / "bin/python"
    script = python.with_name("transit")
    script.write_text(f"#!{python}\n{Path(TRANSIT).read_text()}")
    script.chmod(0o755)
    return python
