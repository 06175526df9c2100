"""The words of every notice. The protocol's page lists them from here."""

from enum import Enum


class Words(Enum):
    """A notice's kind, and its body with the gaps that `fill` closes."""

    UNDELIVERABLE = "undeliverable", "Your message {id} to {to} was not delivered: {why} ({reason})."
    NOT_POSTED = (
        "undeliverable",
        "Your {post} to {id} could not be posted to {integration}, and nobody has seen it. "
        "{settled}; tell your human, who can see why and post it again.",
    )
    REQUEUED = "requeued", "The operator has requeued your message {id} to {to}, so do not send it again."
    BACKLOG = "room.backlog", "{count} posts are waiting in {room}. Read them with {call}."
    MISSED_POSTS = "room.backlog", "Posts are waiting in {room}. Read them with {call}."
    ADDED_TO_ROOM = (
        "room.added",
        "{agent} has added you to {room}. To change which posts reach you, call join_room or leave_room.",
    )
    STALLED = "request.stalled", "Your request {id} has stalled: {what_happened}"
    EXPIRED = (
        "request.stalled",
        "Your request {id} to {to} had no answer by {time}. "
        "A late answer would still be delivered; wait for it, or ask another agent.",
    )
    EXPIRED_UNSEEN = (
        "request.stalled",
        "Your request {id} to {to} had no answer by {time}. "
        "It was still waiting in the inbox, and is withdrawn; ask again, or ask another agent.",
    )
    REMINDER = (
        "request.reminder",
        "{asker} still waits for your answer to {id}, and prose in your own window sends nothing. "
        'Answer with send_message(to="{asker}", reply_to="{id}"), and add final=false if the work '
        'goes on. read_message(id="{id}") shows the request again.',
    )
    CALLED_OFF = "request.cancelled", "The request {id} from {asker} is cancelled: {why}. Stop, and send no answer."
    OWN_REQUEST_CANCELLED = "request.cancelled", "Your request {id} to {to} is cancelled: {why}."
    OVERLAP = (
        "edit.overlap",
        "You and {agent} ({where}) have both edited {path} in the last {count} minutes. "
        "Nothing is locked; agree with that agent before you go on in this file.{if_last}",
    )
    CONTACT_REQUESTED = (
        "contact.requested",
        "{agent} asks to be your contact ({request_id}). Your human decides; see list_contact_requests.",
    )
    CONTACT_ACCEPTED = "contact.accepted", "{agent} is now your contact. You may write to each other."

    def __init__(self, kind: str, template: str) -> None:
        self.kind = kind
        self.template = template

    def fill(self, **values: object) -> str:
        return self.template.format(**values)
