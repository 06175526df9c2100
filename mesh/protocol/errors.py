"""The one error vocabulary of tools, commands, frames and HTTP."""

from typing import Any, NamedTuple


class Code(NamedTuple):
    status: int
    advice: str = ""  # for the skill; none where no tool gives this code
    retryable: bool = False


CODES = {
    "invalid_argument": Code(400, "Change the argument that the message names."),
    "no_identity": Code(401, "Stop: this process is no known session. Tell your human."),
    "unauthorized": Code(401),
    "forbidden": Code(
        403, "Stop: you lack the permission, the tool is not for guests, or the room needs an invitation."
    ),
    "contact_required": Code(
        403, "Nothing was queued. Call request_contact, or unblock_contact if the message says so."
    ),
    "not_member": Code(403, "Call join_room first."),
    "reserved_name": Code(403, "Choose another name."),
    "no_route": Code(404, "Correct the address; the message lists near matches."),
    "not_found": Code(404, "Check the id or room: it does not exist, or is not yours to see."),
    "name_taken": Code(409, "Choose another name, or pass `take_over` if the message offers it."),
    "idempotency_conflict": Code(409, "Use a new `message_id` for new content."),
    "id_conflict": Code(409),
    "read_required": Code(409, "Call read_message, then settle."),
    "already_settled": Code(409, "Stop: it is settled."),
    "one_way": Code(409, "The source takes no replies: call mark_handled."),
    "unsettled_delivery": Code(409, "Settle the channel delivery first."),
    "attachment_incomplete": Code(409, "Upload the bytes, then call complete_attachment."),
    "checksum_mismatch": Code(409, "Upload the right bytes, or start a new upload."),
    "conflict": Code(409, "Clear what the message says is in the way, or stop."),
    "body_too_large": Code(413, "Shorten it, or send it as an attachment."),
    "rate_limited": Code(429, "Wait a moment, then retry.", retryable=True),
    "loop_suspected": Code(429, "Stop answering: you are trading short messages. Mark the last one handled."),
    "internal": Code(500, "Stop and tell your human."),
    "spool_full": Code(503, "Retry once the hub is back.", retryable=True),
    "storage_full": Code(503, "A disk or your quota is full: tell your human, and retry later.", retryable=True),
    "daemon_unavailable": Code(503, "The outcome is unknown: retry with the same `message_id`.", retryable=True),
    "hub_unavailable": Code(503, "The outcome is unknown: retry with the same `message_id`.", retryable=True),
    "not_set_up": Code(503, "Stop, and give your human the message: something must be set up or mended."),
}


class TransitError(Exception):
    """Says why a call has failed. `message` is one sentence that names the cause and the next step."""

    def __init__(self, code: str, message: str, /, **details: Any) -> None:
        super().__init__(message)
        self.code, self.message, self.details = code, message, details

    @property
    def status(self) -> int:
        return self._meaning.status

    @property
    def retryable(self) -> bool:
        return self._meaning.retryable

    @property
    def _meaning(self) -> Code:
        # A newer peer may use a code that this version has not heard of.
        return CODES.get(self.code, CODES["internal"])

    def with_key(self, key: str) -> "TransitError":
        """A send whose outcome is unknown can be retried safely only under the same key, so the error gives it."""
        if self.code not in ("daemon_unavailable", "hub_unavailable"):
            return self
        return TransitError(self.code, f"{self.message.removesuffix('.')} (message_id {key[:36]}).", message_id=key)

    def as_dict(self) -> dict[str, Any]:
        core = {"code": self.code, "message": self.message, "retryable": self.retryable, "status": self.status}
        return core | self.details

    @classmethod
    def from_dict(cls, error: dict[str, Any]) -> "TransitError":
        details = dict(error)
        code = str(details.pop("code", "internal"))
        return cls(code, str(details.pop("message", code)), **details)


def invalid(message: str) -> TransitError:
    return TransitError("invalid_argument", message)


def internal() -> TransitError:
    return TransitError("internal", "Transit failed unexpectedly; its log has the details.")


def storage_full(where: str) -> TransitError:
    return TransitError("storage_full", f"The disk of {where} is full, so nothing was stored; free space and retry.")


def no_folder() -> TransitError:
    message = (
        "Only a fleet agent's daemon moves files for it; use upload_attachment and download_attachment, "
        "or `transit send --attach` and `transit attachment get`."
    )
    return TransitError("forbidden", message)


def unknown_message(id: str) -> TransitError:
    return TransitError("not_found", f"You have no message {id}; take the id from an envelope or your inbox.")
