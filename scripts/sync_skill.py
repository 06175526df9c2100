"""Writes the catalogue's references into SKILL.md and the protocol's page, and SKILL.md into its page of the docs."""

from pathlib import Path

from mesh.ledger.delivery.notices import Words
from mesh.protocol.reference import formats_table, records_table, reference, results_table, table

ROOT = Path(__file__).parents[1]
SKILL, PAGE, PROTOCOLS = ROOT / "SKILL.md", ROOT / "docs" / "skill.md", ROOT / "docs" / "protocols.md"
FENCE = "````markdown\n"


def wanted() -> dict[Path, str]:
    skill = f"{SKILL.read_text().partition('## Tools')[0]}{reference()}\n"
    notices = table(("Kind", "Body"), [(f"`{words.kind}`", f"`{words.template}`") for words in Words])
    protocols = PROTOCOLS.read_text()
    for current in (results_table(), records_table(), formats_table(), notices):
        protocols = with_table(protocols, current)
    return {SKILL: skill, PAGE: f"{PAGE.read_text().partition(FENCE)[0]}{FENCE}{skill}````\n", PROTOCOLS: protocols}


def with_table(page: str, current: str) -> str:
    """Puts a table in place of the one that has its heading."""
    start = page.index(current.partition("\n")[0])
    return page[:start] + current + page[page.index("\n\n", start) :]


if __name__ == "__main__":
    for path, text in wanted().items():
        path.write_text(text)
