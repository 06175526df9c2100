"""The skill that teaches an agent to use Transit."""

from pathlib import Path

import mesh


def skill_text() -> str:
    # A wheel carries the file inside the package; a checkout has it at the top.
    package = Path(mesh.__file__).parent
    packaged = package / "SKILL.md"
    return (packaged if packaged.exists() else package.parent / "SKILL.md").read_text(encoding="utf-8")
