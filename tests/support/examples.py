"""The examples of docs/clients.md, to be run as they stand."""

import re
import subprocess

from tests.support.basics import PROJECT, TIMEOUT


def example(words):
    """The one block of code that has these words."""
    blocks = re.findall(r"^```\w+\n(.*?)^```", (PROJECT / "docs/clients.md").read_text(), re.MULTILINE | re.DOTALL)
    [block] = [block for block in blocks if words in block]
    return block


def start_as(guest, node, command, **variables):
    variables |= {"TRANSIT_URL": guest.url, "TRANSIT_TOKEN": guest.headers["Authorization"].removeprefix("Bearer ")}
    return node.spawn(command, variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def output_of(process):
    process.stdin.close()
    assert process.wait(3 * TIMEOUT) == 0
    return process.stdout.read()
