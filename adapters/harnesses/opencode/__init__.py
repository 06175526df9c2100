"""OpenCode, as a fleet agent or as a guest."""

from mesh.protocol.adapters.harnesses import HarnessSpec, PromptShape, StartShape

SPEC = HarnessSpec(
    name="opencode",
    title="OpenCode",
    programs=("opencode",),
    packages=("/opencode-ai/",),
    installer=f"{__name__}.installer:OpenCodeInstaller",
    prompt=PromptShape(working=r"  esc (again to )?interrupt"),
    # A window that has had no conversation registers under an id of another form.
    start=StartShape(resume="--session", session_pattern=r"ses\w+"),
)
