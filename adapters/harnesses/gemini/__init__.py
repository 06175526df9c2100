"""Gemini CLI: hooks that speak for its session, and hand it its mail as a turn ends. Only the tmux line wakes it."""

from mesh.protocol.adapters.harnesses import HarnessSpec, PromptShape, StartShape

SPEC = HarnessSpec(
    name="gemini",
    title="Gemini CLI",
    programs=("gemini",),
    packages=("/gemini-cli/",),
    relaunches=True,
    installer=f"{__name__}.installer:GeminiInstaller",
    hook=f"{__name__}.hook:answer_hook_event",
    # `*` marks the mode that approves everything, and `!` the one that runs shell commands.
    prompt=PromptShape(more_marks="*!", wraps_unframed=True, working=r"\(esc to cancel, \d"),
    acts_on_typed_text=True,
    pulls=True,
    start=StartShape(resume="--resume", session_pattern=r"[0-9a-f][0-9a-f-]+"),
)
