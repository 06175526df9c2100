"""The project's own source, for the tests that hold a rule to one module."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[2]


def modules(*folders):
    """Gives the syntax tree of each module by its path, without the migrations."""
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.py") if "migrations" not in path.parts]
    return {str(path.relative_to(ROOT)): ast.parse(path.read_text()) for path in paths}
