"""How a command reaches the hub: on the ledger where that is at hand, and else through this machine's daemon."""

import json
from typing import Any, NamedTuple

from mesh.client.daemon_client import call_daemon
from mesh.client.enrolment import Enrolment, find_enrolment, has_ledger, not_the_hub
from mesh.client.folder import DataFolder, data_folder
from mesh.client.start_up import loading
from mesh.protocol.errors import TransitError


class Answer(NamedTuple):
    result: dict[str, Any]
    notes: list[str]


def call_operation(name: str, /, **arguments: Any) -> Answer:
    """Runs one of `mesh.ledger.operations`, with the same answer and the same errors wherever it is called."""
    folder = data_folder()
    enrolment = None if has_ledger(folder) else find_enrolment(folder)
    if enrolment:
        output = _run_through_daemon(folder, enrolment, name, arguments)
    else:
        set_up_django()
        from transit_site.commands import ledger

        output = ledger.run_operation(name, arguments)
    if "error" in output:
        raise TransitError.from_dict(output["error"])
    return Answer(output["result"], output["notes"])


def set_up_django() -> None:
    """Loads Django, which a command puts off until it needs the ledger, since it takes longer than most commands."""
    with loading():
        import django

        django.setup()


def _run_through_daemon(folder: DataFolder, enrolment: Enrolment, name: str, arguments: dict[str, Any]) -> Any:
    _require_operator_link(folder, enrolment)
    try:
        piece = call_daemon(folder, "operation", {"name": name, "arguments": arguments}, as_operator=True)
        pieces = [piece["text"]]
        offset = len(piece["text"])
        while piece["more"]:
            piece = call_daemon(folder, "operation_output", {"job": piece["job"], "offset": offset}, as_operator=True)
            pieces.append(piece["text"])
            offset += len(piece["text"])
    except TransitError as error:
        raise _explain(error, enrolment) from None
    return json.loads("".join(pieces))


def _require_operator_link(folder: DataFolder, enrolment: Enrolment) -> None:
    try:
        status = call_daemon(folder, "status")
    except TransitError as error:
        if error.code != "daemon_unavailable" or "errno" in error.details:
            raise
        message = (
            f"This machine is not the hub, and no daemon runs here; run this command on the hub, {enrolment.url}, "
            "or start `transit daemon` if this is an operator host."
        )
        raise TransitError("not_set_up", message) from None
    if not status["operator"]:
        raise not_the_hub(enrolment)
    if not status["connected"]:
        message = f"The hub at {enrolment.url} is not connected, so nothing was done; see `transit status`, and retry."
        raise TransitError("hub_unavailable", message)


def _explain(error: TransitError, enrolment: Enrolment) -> TransitError:
    """Explains a failure on the way to the hub. An operation's own error comes in its output instead."""
    if error.code in ("hub_unavailable", "daemon_unavailable"):
        message = f"The link to the hub at {enrolment.url} broke, and the work may be done; check before you repeat it."
        return TransitError("hub_unavailable", message)
    if error.code == "invalid_argument":
        message = f"The hub at {enrolment.url} is too old for commands from other machines; upgrade it, or go there."
        return TransitError("not_set_up", message)
    return error
