"""Agents for tests of the ledger in this process. They call tools as the hub would for them."""

from django.utils import timezone

from mesh.ledger.agents.callers import Caller, find_callers
from mesh.ledger.delivery import due, receipts
from mesh.ledger.handlers import run_tool
from mesh.ledger.membership import census, hosts, presence
from mesh.ledger.messaging import sending
from mesh.models import Agent, Host
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_id
from mesh.protocol.sockets import wire
from mesh.protocol.tools import TOOLS


class Player:
    """`player.read_inbox(after=0)` gives the tool's result, or raises TransitError."""

    def __init__(self, agent):
        self.caller = Caller.of(agent)

    @property
    def agent(self):
        return find_callers([self.caller])[self.caller]

    @property
    def address(self):
        return self.agent.address

    def outgoing(self, to, message="hello", arguments=None, **more):
        return sending.Outgoing.from_arguments(self.caller, {"to": to, "message": message} | (arguments or {}), **more)

    def send_message(self, **arguments):
        request = sending.Outgoing.from_arguments(self.caller, arguments)
        return sending.send(request).as_result(request.key)

    def tell(self, to, message="hello", **arguments):
        """Sends to a player or an address, and gives the id."""
        return self.send_message(to=to if isinstance(to, str) else to.address, message=message, **arguments)["id"]

    def refusal(self, tool, **arguments):
        try:
            result = getattr(self, tool)(**arguments)
        except TransitError as error:
            return error.code
        raise AssertionError(f"{tool} was not refused: {result}")

    def entries(self):
        return self.read_inbox(after=0, limit=200)["entries"]

    def bodies(self):
        return [entry["body"] for entry in self.entries()]

    def due(self, in_flight=(), busy=False):
        """The ids that the dispatcher would push now."""
        return [each.message.uid for each in due.due_for(self.agent.pk, set(in_flight), busy).deliveries]

    def acknowledge(self, id, redelivery=None):
        receipts.record_all([receipts.Receipt(self.caller, id, redelivery)])

    def refuse(self, id, code, retryable=True):
        receipts.record_all([receipts.Receipt(self.caller, id, refusal=code, retryable=retryable)])

    def __getattr__(self, name):
        if name not in TOOLS:
            raise AttributeError(name)
        return lambda **arguments: run_tool(self.caller, TOOLS[name], TOOLS[name].read_arguments(arguments))


class Machine:
    """An enrolled, connected host, which says what its daemon would."""

    def __init__(self, name, operator=False):
        hosts.enrol(hosts.invite(name, operator)["code"], "test")
        self.pk = Host.objects.current().get(name=name).pk
        self.link = new_id("link")
        self._position = 0
        presence.link_up(self.pk, self.link, "test")

    def name(self, uid, name, **more):
        self._position += 1
        change = wire.Name(self._position, "spool_test", uid, name, **more)
        census.apply_change(self.pk, change)
        return change

    def report(self, player, status, **more):
        agent = player.agent
        entry = wire.RosterEntry(agent.name, "pi", status=status, agent_id=agent.uid, cwd="/project", **more)
        presence.apply_roster(self.pk, self.link, wire.Roster([entry], partial=True))

    def player(self, name, status="idle", named_by="env"):
        uid = new_id("ag")
        self.name(uid, name, named_by=named_by)
        entry = wire.RosterEntry(name, "pi", status=status, agent_id=uid, cwd="/project", named_by=named_by)
        [agent] = presence.apply_roster(self.pk, self.link, wire.Roster([entry], partial=True))
        return Player(agent)


def become(player, status, attention="", detail="", push=True):
    now = timezone.now()
    changes = {"status": status, "attention": attention, "detail": detail, "push": push and status != "offline"}
    changes |= {"since": now, "attention_since": now, "session_ended": status == "offline"}
    Agent.objects.filter(pk=player.agent.pk).update(**changes)
