"""The ledger's tables. They hold no rules but their constraints: those are in `mesh.ledger`."""

from mesh.models.agents import Agent, Alias
from mesh.models.attachments import Attachment
from mesh.models.consents import Consent
from mesh.models.console import Dismissal, Submission
from mesh.models.contacts import Block, Contact
from mesh.models.deliveries import Attempt, Delivery, Wake
from mesh.models.edits import Edit, Overlap
from mesh.models.host_calls import HostCall
from mesh.models.hosts import Host
from mesh.models.integrations import FollowedThread, HeldEvent, Integration, Settlement
from mesh.models.messages import Chat, Message
from mesh.models.outbound import OperatorCommand, OutboundPost
from mesh.models.proxies import Guest
from mesh.models.requests import Request
from mesh.models.rooms import Membership, Room
from mesh.models.traffic import AwaitedInjection, TrafficCursor, TrafficSlot
from mesh.models.users import SignInFailure, SignInLink, User

__all__ = [
    "Agent",
    "Alias",
    "Attachment",
    "Attempt",
    "AwaitedInjection",
    "Block",
    "Chat",
    "Consent",
    "Contact",
    "Delivery",
    "Dismissal",
    "Edit",
    "FollowedThread",
    "Guest",
    "HeldEvent",
    "Host",
    "HostCall",
    "Integration",
    "Membership",
    "Message",
    "OperatorCommand",
    "OutboundPost",
    "Overlap",
    "Request",
    "Room",
    "Settlement",
    "SignInFailure",
    "SignInLink",
    "Submission",
    "TrafficCursor",
    "TrafficSlot",
    "User",
    "Wake",
]
