"""Kimi Code, which has only `transit mcp`, and is woken by the tmux line."""

from mesh.protocol.adapters.harnesses import HarnessSpec, PromptShape

SPEC = HarnessSpec(
    name="kimi",
    title="Kimi Code",
    programs=("kimi", "kimi-code"),
    packages=("/@moonshot-ai/kimi-code/",),
    prompt=PromptShape(working=r"^\s*[🌑-🌘⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏]"),  # Its two spinners.
)
