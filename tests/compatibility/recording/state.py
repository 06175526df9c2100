"""Uses a new mesh until its ledger has every kind of row, and a host's spool has unsent messages and name changes."""

import hashlib
import hmac
import json
import signal
import subprocess
import time

from tests.compatibility.lines import Http
from tests.support.agents import Guest, befriend, status_of
from tests.support.basics import MANAGE, until
from tests.support.guests import attach, declare
from tests.support.http import fetch
from tests.support.oauth import Client, signed_in, web

KEY, UNSENT_KEY = "01941f29-7c00-7000-8000-000000000001", "01941f29-7c00-7000-8000-000000000002"
FILE = b"a small attachment\n"

CONFIG = """\
# Comments stay.
retention_days = 45
loop_limit = 0
send_rate = 500
redelivery_seconds = 100000
stall_seconds = 100000
wake_limit = 1000
oauth = true
metrics_token = "for-the-fixture"
"""
_GUESTS = {"gus": "--listed", "hal": "--permissions inbox,contacts", "gone": ""}
# What no command makes at once.
_IN_DJANGO = """
from mesh.hub import tasks
from mesh.ledger.integrations import held
from mesh.ledger.operator import sign_in
from mesh.models import Integration
from mesh.protocol.adapters.connectors import Event
from mesh.protocol.adapters.content import File
from mesh.protocol.ids import new_id
file = File("plan.pdf", problem="The service has deleted it.")
event = Event("held", "c3", "Held for its twin.", parts=[file], may_be_abridged=True)
held.hold(Integration.objects.get(name="slow"), new_id("dlv"), event)
sign_in.use_link(sign_in.make_link()["url"].split("/")[-2])
sign_in.begin_try("operator", "127.0.0.1")
tasks.catch_up()
"""
# A daemon reports edits only in a real repository, whose path would then be in the fixtures.
_EDITS = """
from mesh.ledger.agents.callers import Caller
from mesh.ledger.delivery.overlaps import record_edits
from mesh.models import Agent
from mesh.protocol.sockets.wire import EditedFile
for agent in Agent.objects.filter(address__in=["lead@alpha", "worker@alpha"]):
    record_edits(Caller(agent.host_id, agent.uid), [EditedFile("c0ffee", "src/parser.py", "main")])
"""


class Story:
    """`facts` gathers the ids and secrets that the transcript will need."""

    def __init__(self, stage):
        self.stage, self.do, self.facts = stage, stage.do, {}

    def tell(self):
        self._hosts()
        self._erased_mail()
        self._guests()
        self._rooms()
        self._channels()
        self._oauth_client()
        self._team()
        self._waiting_mail()
        self._unsent_mail()
        self._in_django(_IN_DJANGO)
        self.do("admin")
        self.facts["code"] = self.do("host add gamma --operator")["code"]
        return self.facts

    def _hosts(self):
        beta = self.stage.beta
        beta.cli("enroll", "--url", self.stage.url, "--code", self.do("host add beta")["code"])
        (beta.data / "config.toml").write_text('delivery_mode = "prefer"\n')
        (beta.data / "pins.json").write_text('{"/pinned": "pinned"}\n')
        self.stage.start_beta()
        self.do("host add retired")
        self.do("host revoke retired")
        self.ann = self.stage.hub.bare_agent("ann")
        self.bob, self.cat = beta.bare_agent("robert", session_id="b"), beta.bare_agent("cat", session_id="c")
        self.bob.claim_name(name="bob")

    def _erased_mail(self):
        self.ann.send_message(to="bob", message="long ago")
        self._until_injected(self.bob)
        assert self.stage.hub.cli("prune", env={"TRANSIT_RETENTION_DAYS": "0"})["erased"]["messages"] == 1

    def _guests(self):
        made = {name: self.do(f"agent add {name} {options}") for name, options in _GUESTS.items()}
        self.gus, hal, _ = (Guest(self.stage.url, each["address"], each["token"]) for each in made.values())
        befriend(self.gus, self.ann)
        hal.request_contact(address="bob@beta", note="May I?")
        self.cat.reject_contact_request(request_id=hal.request_contact(address="cat@beta")["request_id"])
        self.gus.block_contact(address="hal@guest")
        self.cat.block_contact(address="ann@alpha")
        self.do("agent revoke gone")
        attachment = attach(self.ann, FILE, filename="notes.txt", content_type="text/plain")
        declare(self.ann, b"never uploaded")
        asked = self.ann.send_message(to="gus@guest", message="Déjà vu?\r\n<b>😀</b>", attachments=[attachment])
        self.gus.send_message(to="ann@alpha", message="Yes.", reply_to=asked["id"], message_id=KEY)
        self.gus.set_inbox_bookmark(sequence=1)
        self.facts |= {"gus": made["gus"]["token"], "hal": made["hal"]["token"], "gone": made["gone"]["token"]}
        self.facts |= {"attachment": attachment, "asked": asked["id"]}

    def _rooms(self):
        self.ann.create_room(name="ops")
        self.bob.join_room(room="ops", notify="mentions")
        self.do("room add ops gus@guest")
        self.ann.send_message(to="#ops", message="@bob the build is red")
        self.do("room create old --policy invite")
        self.do("room delete old")
        # A session takes over a role, to whose room more has been posted than is pushed.
        role = self.stage.hub.bare_agent("role")
        role.create_room(name="busy")
        role.close()
        until(lambda: status_of("role@alpha", self.ann) == "offline", "the role's end")
        for number in range(21):
            self.do(f"send '#busy' {number} --as-operator")
        heir = self.stage.hub.bare_agent("heir")
        heir.claim_name(name="role")
        self._until_injected(heir)

    def _channels(self):
        site = self.stage.site
        site.answer = lambda path, body: (400 if b"refuse this" in body else 200, {})
        made = self.do(f"integration add ingest site --target bob --set reply_url={site.url}/ --set instructions=Go.")
        self.facts["secret"] = made["secret"]
        for key, outcome in (("posted", "posted"), ("refuse this", "failed")):
            reply = {"delivery_id": self._read_event(key), "conversation_id": "c1", "message": key}
            until(lambda: self.bob.chat_reply(**reply)["post"] == outcome, "the post")  # noqa: B023
            self.facts[outcome] = reply["delivery_id"]
        self.bob.mark_handled(delivery_id=self._read_event("handled"))
        self.facts |= {"read": self._read_event("read"), "pending": self._read_event("pending")}
        self.do("integration pause site")
        self.do("integration set site reply_url=http://paused.invalid/")
        self.bob.chat_reply(delivery_id=self.facts["pending"], conversation_id="c1", message="Held by the pause.")
        self._slack()

    def _read_event(self, key):
        event = {"schema": "transit.ingest/1", "event_key": key, "conversation_id": "c1", "content": f"<i>{key}</i>"}
        request = {"json": event | {"user": "dana", "meta": {"page": "/"}}, "signed_by": self.facts["secret"]}
        (http := Http(self.stage)).send({"url": f"{self.stage.url}/ingest/site", **request})
        id = http.receive()["json"]["delivery_id"]
        self._until_injected(self.bob)
        return self.bob.read_message(id=id)["id"]

    def _slack(self):
        """The mention goes to an empty room, and so is a dead letter that reached no inbox."""
        self.do("room create empty")
        settings = ("bot_token=xoxb", "signing_secret=signing", "allowed_users=U1", "api_url=http://slack.invalid")
        self.do("integration add slack slow --target bob --set " + " --set ".join(settings))
        self.do("integration pause slow")
        url = self.do("integration add slack chat --target '#empty' --set " + " --set ".join(settings))["url"]
        self._from_slack(url, "1.1", "<@U0> hello")
        self.do("integration set chat operator_chat=C1 operator_users=U1")
        self._from_slack(url, "1.2", "<@U0> @ann from my phone")
        until(lambda: "from my phone" in self.ann.bodies(after=0), "the operator's command")
        self.do("integration set chat operator_chat= operator_users=")

    def _from_slack(self, url, ts, text):
        event = {"type": "app_mention", "channel": "C1", "user": "U1", "ts": ts, "text": text}
        body = json.dumps({"type": "event_callback", "event": event, "authorizations": [{"user_id": "U0"}]}).encode()
        now = str(int(time.time() + self.stage.clock_shift))
        signature = hmac.new(b"signing", f"v0:{now}:".encode() + body, hashlib.sha256).hexdigest()
        assert fetch(url, body, {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": f"v0={signature}"})[0] == 200

    def _oauth_client(self):
        client = Client(web(self.stage.url)).connect(signed_in(self.stage), name="desk")
        self.facts |= {"client": client.id, **client.tokens}

    def _team(self):
        """Requests in every state, with the notices that they bring."""
        lead, worker = (self.stage.hub.bare_agent(name, features=["quiet"]) for name in ("lead", "worker"))

        def ask(words, to="worker", seconds=86_400):
            return lead.send_message(to=to, message=words, expect_reply_seconds=seconds)["id"]

        def hears(agent, kind):
            until(lambda: kind in {entry["kind"] for entry in agent.read_inbox(after=0)["entries"]}, kind)

        lead.create_room(name="team", members=["worker"])
        lead.send_message(to="worker", message="For when you wake.", wake=False)
        self._in_django(_EDITS)
        answered, cancelled = ask("Is it green?"), ask("Rewrite it.")
        self._until_injected(worker)
        worker.send_message(to="lead", message="Looking.", reply_to=answered, final=False)
        worker.send_message(to="lead", message="Green.", reply_to=answered)
        lead.cancel_message(id=cancelled)
        self.facts["open"] = ask("Ship it.")
        hears(worker, "request.reminder")
        hears(lead, "request.stalled")

        expired = ask("Quick!", to="operator", seconds=1)
        until(lambda: lead.message_status(id=expired)["request"]["state"] == "expired", "the deadline")
        self.do(f"alert dismiss overdue {expired}")
        self._until_injected(worker)
        worker.close()
        until(lambda: lead.list_requests()["sent"][0]["reason"] == "offline", "the stall")

        self.stage.hub.bare_agent("temp").close()
        until(lambda: status_of("temp@alpha", lead) == "offline", "the session's end")
        ask("Anybody?", to="temp")
        self.do("name release temp@alpha")
        again = lead.send_message(to="worker", message="On second thoughts.")["id"]
        self.do(f"delivery cancel {again}")
        self._until_injected(lead)
        self.do(f"delivery requeue {again}")
        self._until_injected(lead)
        lead.close()

    def _waiting_mail(self):
        self._until_injected(self.bob)
        self.bob.close()
        until(lambda: status_of("bob@beta", self.ann) == "offline", "the session's end")
        self.facts["cancelled"] = self.ann.send_message(to="bob", message="Never mind.")["id"]
        self.do(f"delivery cancel {self.facts['cancelled']}")
        self.ann.send_message(to="bob", message="Waiting for you.")
        self.ann.send_message(to="operator", message="For the human.")
        for agent in (self.ann, self.cat):
            self._until_injected(agent)

    def _unsent_mail(self):
        self.ann.close()
        self.stage.hub.kill(signal.SIGTERM)
        until(lambda: not self.cat.whoami()["connected"], "the link's end")
        self.cat.send_message(to="operator@transit", message="Unsent, as cat.", message_id=UNSENT_KEY)
        self.cat.register(session_id="c", name="kit")
        self.cat.send_message(to="bob", message="Unsent, as kit.")
        self.cat.send_message(to="nobody@alpha", message="Unsent, and undeliverable.")
        self.cat.close()
        beta = self.stage.beta
        until(lambda: not beta.cli("status")["agents"], "the session's end")
        beta.kill(signal.SIGTERM)

    def _in_django(self, code):
        subprocess.run([*MANAGE, "shell", "-v0", "-c", code], env=self.stage.hub.env(), check=True)

    def _until_injected(self, agent):
        def states():
            return {entry["state"] for entry in agent.read_inbox(after=0)["entries"]}

        until(lambda: "queued" not in states(), "the injections")
