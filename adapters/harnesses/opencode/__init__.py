"""OpenCode, as a fleet agent or as a guest."""

from mesh.protocol.harnesses import HarnessSpec

SPEC = HarnessSpec(
    name="opencode",
    title="OpenCode",
    programs=("opencode",),
    packages=("/opencode-ai/",),
    installer=f"{__name__}.installer:OpenCodeInstaller",
)
