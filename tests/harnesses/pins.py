"""The versions of the harnesses under test, and their installs."""

import fcntl
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Pin:
    name: str
    harness: str
    package: str
    version: str
    runtime: str | None = None  # an npm package that brings the interpreter
    scripts: bool = True

    def folder(self, cache):
        return cache / f"{self.name}-{self.version}"

    def install(self, cache):
        folder = self.folder(cache)
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if (folder / ".installed").exists():
                return
            print(f"Installing {self.package} {self.version} in {folder}", flush=True)
            if self.runtime:
                _npm_install(folder, self.runtime)
            _npm_install(folder, f"{self.package}@{self.version}", *([] if self.scripts else ["--ignore-scripts"]))
            (folder / ".installed").touch()


def _npm_install(folder, *arguments):
    options = ["--prefix", folder, "--save-exact", "--no-audit", "--no-fund", "--loglevel", "error"]
    subprocess.run(["npm", "install", *options, *arguments], check=True)


PINS = {
    pin.name: pin
    for pin in (
        Pin("claude", "claude", "@anthropic-ai/claude-code", "2.1.358"),
        Pin("claude-old", "claude", "@anthropic-ai/claude-code", "2.1.233"),
        Pin("codex", "codex", "@openai/codex", "0.177.3"),
        Pin("pi", "pi", "@earendil-works/pi-coding-agent", "1.10.0", runtime="node@22"),
        Pin("pi-old", "pi", "@mariozechner/pi-coding-agent", "0.73.1"),
        Pin("opencode", "opencode", "opencode-ai", "1.19.5"),
        Pin("kilo", "kilo", "@kilocode/cli", "7.7.7"),
        Pin("copilot", "copilot", "@github/copilot", "1.0.102"),
        Pin("omp", "omp", "@oh-my-pi/pi-coding-agent", "18.2.3", runtime="bun@1.5.0", scripts=False),
        Pin("qwen", "qwen", "@qwen-code/qwen-code", "0.24.4", runtime="node@22", scripts=False),
        Pin("gemini", "gemini", "@google/gemini-cli", "0.72.0", scripts=False),
        Pin("kimi", "kimi", "@moonshot-ai/kimi-code", "2.1.0", runtime="node@22", scripts=False),
    )
}


def cache_folder():
    return Path(os.environ.get("HARNESS_CACHE") or "~/.cache/transit-harnesses").expanduser().absolute()
