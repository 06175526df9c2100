"""Claude Code: a plugin whose hooks and monitor keep one adapter beside each `claude` process."""

from mesh.protocol.adapters.harnesses import HarnessSpec, PromptShape, StartShape

SPEC = HarnessSpec(
    name="claude",
    title="Claude Code",
    programs=("claude",),
    packages=("/claude-code/",),
    versions_folder="/claude/versions",
    installer=f"{__name__}.installer:ClaudeInstaller",
    listen=f"{__name__}.roles:monitor",
    roles={
        "monitor": f"{__name__}.roles:monitor",
        "background": f"{__name__}.roles:background_hook",
        "rewake": f"{__name__}.roles:rewake_hook",
    },
    hook=f"{__name__}.notes:note_hook_event",
    prompt=PromptShape(working=r"· esc to interrupt|^\s*esc to interrupt|^[·✢✳✶✻✽*] \S+…"),
    start=StartShape(resume="--resume"),
)
