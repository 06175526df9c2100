"""A mesh in which there is one of everything, for the tests of pages."""

from datetime import timedelta

from django.utils import timezone

from mesh.ledger.agents.lookup import find_agent
from mesh.ledger.delivery.filing import Filing
from mesh.ledger.integrations import manage
from mesh.ledger.membership import guests
from mesh.ledger.messaging import rooms
from mesh.models import (
    Agent,
    Chat,
    Contact,
    Delivery,
    Host,
    Integration,
    Message,
    OutboundPost,
    Request,
    Room,
    Settlement,
    User,
)
from mesh.protocol.ids import new_id
from tests.support.cast import Player

HOSTILE = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script>\x1b[2J\u202e'
LISTS = ["request", "chat", "delivery", "agent", "host", "room", "guest", "contact", "integration", "user"]


def delivery_of(id):
    return Delivery.objects.filter(message__uid=id).first()


def page_of(subject, action="change"):
    name = "guest" if getattr(subject, "is_guest", False) else subject._meta.model_name
    return f"/admin/mesh/{name}/{subject.pk}/{action}/"


def uncertain_post(player, text="the build is red"):
    """A channel delivery that the player has answered, with no word of whether the answer arrived."""
    name = manage.add("ingest", new_id("ci").replace("_", "-"), player.address, {})["name"]
    message = Message(
        uid=new_id("dlv"), kind="channel", from_address=name, to_address=player.address, body=text, user=text,
        integration=Integration.objects.get(name=name), event_key="1", conversation_id=text, connector="ingest",
    )  # fmt: skip
    filing = Filing()
    [delivery] = filing.file(message, player.agent)
    filing.save()
    Delivery.objects.filter(pk=delivery.pk).update(state="replied", open=False, due_at=None)
    Settlement.objects.create(message=message, agent=player.agent, state="replied")
    about = {"integration": message.integration, "message": message, "agent": player.agent}
    OutboundPost.objects.create(uid=message.uid, kind="reply", text=text, outcome="uncertain", error=text, **about)
    return delivery_of(message.uid)


def stage(ann, bob, text, name="ops"):
    """Puts the text wherever an outsider's words can go, and gives every concern of the overview a case."""
    bob.tell(ann, text, reply_to=ann.tell(bob, text))
    bob.refuse(ann.tell(bob, text), "refused", retryable=False)
    Delivery.objects.filter(message__uid=ann.tell(bob, text)).update(queued_at=timezone.now() - timedelta(hours=2))
    ann.tell("operator@transit", text)
    ann.create_room(name=name)
    rooms.add_member(name, bob.address)
    bob.acknowledge(ann.tell(f"#{name}", text))
    Player(find_agent(guests.add(name)["address"])).request_contact(address=ann.address, note=text)
    uncertain_post(bob, text)
    Integration.objects.update(failing=True, last_error=text, instructions=text)
    Chat.objects.filter(room=None, second=bob.agent).update(loop_stopped_at=timezone.now())
    Agent.objects.filter(kind="fleet").update(title=text, cwd=text, harness=text[:32], repo=text, branch=text)
    Agent.objects.filter(pk=bob.agent.pk).update(attention="blocked", detail=text)
    Host.objects.update(daemon_version=text[:80])


def every_page():
    rows = [
        row
        for model in (Chat, Delivery, Agent, Host, Room, Contact, Integration, User, Request)
        for row in model.objects.all()
    ]
    lists = [f"/admin/mesh/{name}/" for name in LISTS]
    return ["/admin/", "/admin/?period=week", "/admin/admin/logentry/", *lists, *map(page_of, rows)]
