"""The command line that starts a harness."""

import re
import shutil
from pathlib import Path

from mesh.daemon.sessions.model import LocalAgent
from mesh.protocol.adapters.harnesses import HarnessSpec
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets.host_calls import StartCall
from mesh.protocol.spawning import parse_model


def find_program(spec: HarnessSpec) -> str | None:
    found = shutil.which(spec.programs[0])
    return str(Path(found).absolute()) if found else None


def command_for(spec: HarnessSpec, call: StartCall, agent: LocalAgent | None) -> list[str]:
    """`agent` has the name that is to be started, if any has."""
    assert spec.start
    if not (program := find_program(spec)):
        message = f"The daemon finds no {spec.programs[0]} on its PATH; install it there, and see `transit doctor`."
        raise TransitError("not_found", message, argument="harness")
    command = [program]
    if call.resume:
        if not (agent and agent.harness == spec.name and re.fullmatch(spec.start.session_pattern, agent.session_id)):
            message = f"{call.name} has no conversation in {spec.title} to continue; start it without resume."
            raise TransitError("not_found", message, argument="resume")
        command += [spec.start.resume, agent.session_id]
    if call.model:
        command += [spec.start.model, parse_model(call.model)]
    return command
