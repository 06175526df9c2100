"""Pi and OMP, which load the same extension."""

from mesh.protocol.adapters.harnesses import HarnessSpec, PromptShape, StartShape

SPEC = HarnessSpec(
    name="pi",
    title="Pi",
    programs=("pi",),
    packages=("/pi-coding-agent/",),
    installer=f"{__name__}.installer:PiInstaller",
    prompt=PromptShape(is_any_frame=True, working=r"^(──)? ?[⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏] "),
    start=StartShape(resume="--session"),
)

OMP_SPEC = HarnessSpec(
    name="omp",
    title="OMP",
    programs=("omp",),
    packages=("/pi-coding-agent/",),
    installer=f"{__name__}.installer:OmpInstaller",
    prompt=PromptShape(opening="╰─ ", working=r"^\s*[⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏] "),
    start=StartShape(resume="--resume"),
)
