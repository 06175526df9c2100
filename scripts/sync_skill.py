"""Writes the catalogue's reference into SKILL.md, and SKILL.md into its page of the docs."""

from pathlib import Path

from mesh.protocol.reference import reference

ROOT = Path(__file__).parents[1]
SKILL, PAGE = ROOT / "SKILL.md", ROOT / "docs" / "skill.md"
FENCE = "````markdown\n"


def wanted() -> dict[Path, str]:
    skill = f"{SKILL.read_text().partition('## Tools')[0]}{reference()}\n"
    return {SKILL: skill, PAGE: f"{PAGE.read_text().partition(FENCE)[0]}{FENCE}{skill}````\n"}


if __name__ == "__main__":
    for path, text in wanted().items():
        path.write_text(text)
