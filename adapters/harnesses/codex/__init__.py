"""Codex: an adapter that Codex runs as a second MCP server, and that pushes through `codex queue`."""

from mesh.protocol.adapters.harnesses import HarnessSpec, PromptShape, StartShape

SPEC = HarnessSpec(
    name="codex",
    title="Codex",
    programs=("codex",),
    packages=("/@openai/codex",),
    shared_server_argument="app-server",
    installer=f"{__name__}.installer:CodexInstaller",
    listen=f"{__name__}.server:listen",
    session_meta_field="threadId",
    prompt=PromptShape(working=r"• esc to interrupt\)"),
    start=StartShape(resume="resume", interrupt=f"{__name__}.interrupting:interrupt_turn"),
)
