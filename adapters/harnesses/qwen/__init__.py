"""Qwen Code: hooks that keep one adapter beside each window, which pushes through its inbox socket."""

from mesh.protocol.adapters.harnesses import HarnessSpec, PromptShape, StartShape

SPEC = HarnessSpec(
    name="qwen",
    title="Qwen Code",
    programs=("qwen",),
    packages=("/qwen-code/",),
    relaunches=True,
    installer=f"{__name__}.installer:QwenInstaller",
    listen=f"{__name__}.adapter:listen",
    hook=f"{__name__}.hook:note_hook_event",
    # `*` marks the mode that approves everything, and `!` the one that runs shell commands.
    prompt=PromptShape(more_marks="*!", working=r"esc to cancel\)|^\s*Enter to steer"),
    acts_on_typed_text=True,
    start=StartShape(resume="--resume", session_pattern=r"[0-9a-f][0-9a-f-]+"),
)
