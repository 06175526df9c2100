"""A team at work on a real mesh, as its operator finds it in the morning. The work is made up."""

import itertools
import json
import shutil
import time
from pathlib import Path

from tests.bench.filling import run_in_django
from tests.spawning.conftest import Shop
from tests.support.agents import Guest
from tests.support.basics import PROJECT, until
from tests.support.ingest import Source
from tests.support.repositories import git, repository

SETTINGS = {"TRANSIT_WAKE_LIMIT": "12"}  # for the mesh, so that one agent is past it
HOUR = 3600

# Moves every time in the ledger back by the age of the stretch in which it lies. Hosts keep theirs, which are leases.
_BACKDATE = """
from datetime import UTC, datetime, timedelta
from django.apps import apps
from django.db.models import DateTimeField, F
from django.utils import timezone
from mesh import models
from mesh.ledger.db.transactions import atomic

@atomic
def backdate(stretches):
    tables = [each for each in apps.get_app_config("mesh").get_models() if each is not models.Host]
    columns = [(table, field.name) for table in tables for field in table._meta.local_fields
               if isinstance(field, DateTimeField)]
    for start, end, minutes in stretches:
        within = [datetime.fromtimestamp(each, UTC) for each in (start, end)]
        for table, name in columns:
            table.objects.filter(**{f"{name}__range": within}).update(**{name: F(name) - timedelta(minutes=minutes)})
    for sums in (models.TrafficSlot, models.TrafficCursor, models.AwaitedInjection):
        sums.objects.all().delete()
    models.Request.objects.open().update(check_at=timezone.now())
"""


class Team:
    """Three hosts, five harnesses and a night's work. Use it in a `with`, which ends its started agent.

    `agents` has each session by its role, and `requests` the id of each request by a word for it.
    """

    def __init__(self, mesh):
        self.mesh = mesh
        self.agents = {}
        self.requests = {}
        self._parties = {}
        self._marks = []
        self._shop = None

    def __enter__(self):
        try:
            self._at(minutes_ago=11 * 60)
            self._gather()
            self._work_through_the_night()
            self._get_stuck()
            self._backdate()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *failure):
        if self._shop:
            self._shop.tmux("kill-server")

    def _gather(self):
        mesh = self.mesh
        self._shop = Shop(mesh, starter="*", name="buildbox", repo="shop")
        hub, buildbox, staging = mesh.hub, self._shop.node, mesh.host("staging")
        for node, role, harness, repo, branch, title in [
            (hub, "planner", "claude", "shop", "main", "Plan the 2.4 release"),
            (hub, "reviewer", "codex", "shop", "review", "Review the checkout branch"),
            (buildbox, "backend", "claude", "shop", "checkout-api", "Add refunds to the checkout API"),
            (buildbox, "frontend", "opencode", "shop", "checkout-form", "Build the refund form"),
            (buildbox, "tester", "pi", "shop", "flaky-tests", "Run the integration suite"),
            (staging, "deployer", "codex", "infra", "main", "Deploy 2.4 to staging"),
            (staging, "writer", "omp", "handbook", "upgrade-guide", "Write the upgrade guide"),
        ]:
            folder = self._checkout(node, repo, branch)
            self.agents[role] = node.bare_agent(role, harness=harness, cwd=str(folder), title=title)
            self.agents[role].folder = folder
        planner, *others = self.agents.values()
        planner.create_room(name="release", members=[each.address for each in others])
        planner.create_room(name="checkout", members=[self.agents[role].address for role in ("backend", "frontend")])
        planner.spawn_agent(name="migrator", worktree="order-indexes", **self._shop.where)
        made = hub.cli("agent", "add", "support-bot")
        Guest(mesh.url, made["address"], made["token"]).request_contact(
            address=planner.address, note="I pass on what customers report about checkout."
        )
        self._ci = Source(hub.cli("integration", "add", "ingest", "ci", "--target", self.agents["tester"].address))

    def _checkout(self, node, repo, branch):
        """Gives a worktree of the host's clone. All clones of a repository have the same first commit."""
        origin = self._shop.repo.with_name(repo)
        if not origin.exists():
            repository(origin)
        clone = Path(node.env()["HOME"]).resolve() / "code" / repo
        if not clone.exists():
            git(self.mesh.root, "clone", origin, clone)
        if branch == "main":
            return clone
        git(clone, "worktree", "add", "-b", branch, worktree := clone.with_name(f"{repo}-{branch}"))
        return worktree

    def _work_through_the_night(self):
        self._at(minutes_ago=10 * 60)
        self._say(
            "planner", "#release", "2.4 ships tomorrow, with refunds. Keep to your own branch, and ask for review."
        )
        self._ask("schema", "planner", "backend", "Design the refunds table, and say what the migration locks.")
        self._ask("changelog", "planner", "writer", "Draft the changelog for 2.4 from the merged branches.")
        self._at(minutes_ago=9 * 60 + 20)
        self._answer("schema", "One new table and one nullable column on orders. Nothing is locked for over 50 ms.")
        self._at(minutes_ago=8 * 60)
        self._answer("changelog", "The draft is in CHANGELOG.md: 14 changes, of which two need an upgrade note.")
        self._ask("old-api", "planner", "frontend", "Remove the calls to the v1 cart API.")
        self._at(minutes_ago=7 * 60)
        self.agents["planner"].cancel_message(id=self.requests["old-api"])
        self._say("planner", "#checkout", "The v1 cart API stays for one more release: two clients still call it.")

        self._at(minutes_ago=5 * 60)
        self._ask("load", "planner", "tester", "Run the load test against the refund endpoint.", seconds=1)
        until(lambda: self._state("load") == "expired", "the deadline")
        self.agents["writer"].acks = False
        self._ask("screens", "frontend", "writer", "Update the screenshots of the order page.", is_shown=False)
        self.agents["writer"].tell(t="deliver_nak", id=self.requests["screens"], code="refused", retryable=False)
        until(lambda: self._state("screens") == "dead", "the refusal")
        self.agents["writer"].acks = True

        self._at(minutes_ago=3 * 60 + 10)
        self._ask("refunds", "planner", "backend", "Add refunds to the checkout API, reviewed and tested.")
        self._at(minutes_ago=2 * 60 + 5)
        self._answer("refunds", "The endpoint works. Review and the integration suite are next.", final=False)
        self._ask("review", "backend", "reviewer", "Review checkout-api, above all the rounding of partial refunds.")
        self._at(minutes_ago=95)
        (notes := self.agents["reviewer"].folder / "review.md").write_text("Round half to even, as invoices do.\n")
        self._answer(
            "review", "Approved with one change: round half to even. My notes are attached.", files=[notes.name]
        )
        self._ask("suite", "backend", "tester", "Run the integration suite on checkout-api.")

    def _get_stuck(self):
        agents = self.agents
        self._at(minutes_ago=70)
        self._ask("guide", "planner", "writer", "Write the upgrade guide for 2.4.")
        self._ask("deploy", "planner", "deployer", "Deploy the release candidate to staging.")
        self._at(minutes_ago=52)
        self._become("writer", "idle", attention="failed", detail="rate_limit")
        shutil.copy(PROJECT / "docs/images/performance.png", agents["tester"].folder / "latency.png")
        self._say("tester", "#release", "Latency before and after the new index.", files=["latency.png"])
        self._at(minutes_ago=38)
        self._become("deployer", "busy", attention="blocked", detail="Bash")
        self._ci.deliver(
            content="Build 1482 failed on main: test_refund_twice timed out.", user="ci", conversation_id="1482"
        )
        for number in range(1, 14):
            self._at(minutes_ago=36 - 2 * number)
            self._say("tester", agents["frontend"].address, f"Browser test {number} of 13 passes on checkout-form.")
        self._at(minutes_ago=8)
        self._ask("ship", "planner", "operator@transit", "May 2.4 ship without the load test?", is_shown=False)
        for role in ("backend", "frontend"):
            self._become(role, "busy")
            (edited := agents[role].folder / "orders.py").touch()
            agents[role].tell(t="edited", paths=[str(edited)])
        until(lambda: any("both edited" in body for body in agents["backend"].bodies(after=0)), "the overlap")
        self._become("tester", "busy")

    def _say(self, role, to, message, **more):
        return self.agents[role].send_message(to=to, message=message, **more)["id"]

    def _ask(self, word, asker, recipient, message, seconds=2 * HOUR, is_shown=True):
        address = self.agents[recipient].address if recipient in self.agents else recipient
        id = self.requests[word] = self._say(asker, address, message, expect_reply_seconds=seconds)
        self._parties[word] = (asker, recipient)
        if is_shown:
            status = self.agents[asker].message_status
            until(lambda: status(id=id)["recipients"][0]["state"] != "queued", "the request to be shown")
        elif recipient in self.agents:
            until(lambda: self.agents[recipient].receive().id == id, "the request to be pushed")

    def _answer(self, word, message, **more):
        asker, recipient = self._parties[word]
        self._say(recipient, self.agents[asker].address, message, reply_to=self.requests[word], **more)

    def _state(self, word):
        asker, _ = self._parties[word]
        return self.agents[asker].message_status(id=self.requests[word])["request"]["state"]

    def _become(self, role, status, **more):
        session = self.agents[role]
        session.tell(t="status", status=status, **more)

        def is_known():
            [listed] = self.agents["planner"].list_agents(query=session.address)["agents"]
            return (listed["status"], listed["attention"]) == (status, more.get("attention"))

        until(is_known, "the roster")

    def _at(self, minutes_ago):
        """What happens from here on will seem to have happened that long ago."""
        time.sleep(0.05)  # Receipts of the stretch before are still on their way.
        self._marks.append((time.time(), minutes_ago))

    def _backdate(self):
        self._at(minutes_ago=0)
        stretches = [(start, end, minutes) for (start, minutes), (end, _) in itertools.pairwise(self._marks)]
        run_in_django(self.mesh.hub, f"{_BACKDATE}\nbackdate({json.dumps(stretches)})")
