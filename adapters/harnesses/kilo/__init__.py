"""Kilo, which is built on OpenCode and loads the same plugin."""

from adapters.harnesses.opencode import SPEC as OPENCODE
from mesh.protocol.adapters.harnesses import HarnessSpec

SPEC = HarnessSpec(
    name="kilo",
    title="Kilo",
    programs=("kilo", "kilocode"),
    packages=("/@kilocode/",),
    installer=OPENCODE.installer,
    start=OPENCODE.start,
)
