"""GitHub's Copilot CLI."""

from mesh.protocol.adapters.harnesses import HarnessSpec, StartShape

SPEC = HarnessSpec(
    name="copilot",
    title="Copilot CLI",
    programs=("copilot",),
    packages=("/@github/copilot",),
    installer=f"{__name__}.installer:CopilotInstaller",
    hook=f"{__name__}.hooks:answer_hook",
    acts_on_typed_text=True,
    # Unlike --resume, this also opens a session that ended before it had anything to save.
    start=StartShape(resume="--session-id"),
)
