"""What a host's frames may claim. A host acts only as `…@` itself, or as the operator if it was added so."""

from datetime import UTC, datetime

from mesh.ledger.agents.callers import OPERATOR_CALLER, Caller
from mesh.ledger.messaging.sending import Outgoing
from mesh.models import Host
from mesh.protocol.addresses import OPERATOR
from mesh.protocol.errors import CODES, TransitError, invalid
from mesh.protocol.ids import parse_id
from mesh.protocol.sockets import wire


class HostClaims:
    def __init__(self, host: Host) -> None:
        self.host = host

    def refuse(self, hello: wire.Hello) -> wire.HelloErr | None:
        if hello.proto != wire.PROTO:
            return wire.HelloErr("unsupported_proto", f"This hub speaks transit-wire/{wire.PROTO}; upgrade the hub.")
        if hello.host not in ("", self.host.name):
            return wire.HelloErr("host_mismatch", f"This token is that of {self.host}; enrol this machine again.")
        return None

    def own_agent(self, name_or_address: str, uid: str | None) -> Caller:
        """It finds nobody if the agent is another host's."""
        address = name_or_address if "@" in name_or_address else f"{name_or_address}@{self.host.name}"
        return Caller(self.host.pk, uid, address)

    def caller(self, name_or_address: str, uid: str | None) -> Caller:
        if name_or_address == OPERATOR:
            if not self.host.operator:
                raise TransitError("forbidden", f"{self.host} is not an operator host; do this on the hub's machine.")
            return OPERATOR_CALLER
        caller = self.own_agent(name_or_address, uid)
        if caller.address.partition("@")[2] != self.host.name:
            raise TransitError("forbidden", f"{self.host} may act only as its own agents; correct the sender.")
        return caller

    def outgoing(self, send: wire.Send) -> Outgoing:
        if not send.id.startswith("tx_") or parse_id(send.id) != send.id:
            raise invalid("A message's id is tx_ and 12 lower-case hex digits; mint another.")
        outgoing = Outgoing.from_arguments(
            self.caller(send.sender, send.agent_id),
            {
                "to": send.to,
                "message": send.body,
                "reply_to": send.reply_to,
                "message_id": send.message_id,
                "attachments": send.attachments,
                "expect_reply_seconds": send.expect_reply_seconds,
                "final": send.final,
                "wake": send.wake,
            },
            id=send.id,
            sent_at=_moment(send.ts),
            reply_by=_moment(send.reply_by or ""),
            spooled=send.spooled,
            offered=send.offered and bool(send.to_agent_id),
            refused=send.refused and (send.refused if send.refused in CODES else "internal"),
            refused_id=send.refused_id and parse_id(send.refused_id),
        )
        if send.to_agent_id and outgoing.to.host == self.host.name:
            outgoing.neighbour = self.own_agent(str(outgoing.to), send.to_agent_id)
        return outgoing


def _moment(ts: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(ts)
        return moment.astimezone(UTC) if moment.tzinfo else None
    except (ValueError, OverflowError):
        return None
