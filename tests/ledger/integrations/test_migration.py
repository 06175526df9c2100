"""The replies of a 0.1.0 ledger become outbound posts, each as far as it had got."""

from datetime import timedelta

import pytest
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from mesh.ledger.db import snapshot
from mesh.models import OutboundPost, Settlement

RELEASED = ("mesh", "0002_search")
NOW = timezone.now()
EARLIER = NOW - timedelta(minutes=1)
CASES = {
    "waiting": {"post": "pending", "post_due_at": NOW, "post_queued_at": EARLIER, "post_attempts": 3},
    "under way": {"post": "pending", "post_due_at": NOW, "post_started_at": EARLIER, "reply_mode": "root"},
    "posted": {"post": "posted", "posted_at": NOW},
    "uncertain": {"post": "uncertain", "post_error": "No answer."},
    "dismissed": {"post": "failed", "dismissed_at": NOW},
    None: {"post": "failed"},
}


@pytest.fixture
def released(tmp_path, django_db_blocker):
    """A ledger in a file of its own, as 0.1.0 made it."""
    with django_db_blocker.unblock(), snapshot._opened(tmp_path / "ledger.sqlite3") as file:
        apps = MigrationExecutor(file).migrate([RELEASED]).apps

        def create(model, **fields):
            return apps.get_model("mesh", model).objects.using(file.alias).create(**fields)

        agent = create("Agent", uid="ag_1", address="bob@beta")
        site = create("Integration", name="site", kind="ingest")
        for number, (text, fields) in enumerate([*CASES.items(), (None, {"state": "handled"})]):
            asked = create("Message", uid=f"dlv_{number}", integration=site, event_key=number, conversation_id="c")
            create("Settlement", message=asked, agent=agent, reply=text, **{"state": "replied"} | fields)
        yield file


def migrated(file):
    MigrationExecutor(file).migrate([("mesh", "0009_outbound_posts")])
    return OutboundPost.objects.using(file.alias)


def test_every_reply_keeps_its_outcome_its_times_and_its_marker(released):
    posts = migrated(released)
    for number, (post, (text, fields)) in enumerate(zip(posts.all(), CASES.items(), strict=True)):
        assert (post.uid, post.kind, post.text, post.conversation_id) == (f"dlv_{number}", "reply", text, "c")
        for name, value in fields.items():
            assert getattr(post, "outcome" if name == "post" else name.removeprefix("post_")) == value
    assert set(posts.values_list("agent__address", "integration__name")) == {("bob@beta", "site")}
    assert Settlement.objects.using(released.alias).count() == len(CASES) + 1


def test_a_restored_post_is_looked_up_before_it_is_tried_whichever_release_made_the_backup(released):
    snapshot._doubt_pending_posts(released)
    waiting = migrated(released).filter(text="waiting")
    assert waiting.get().started_at
    waiting.update(started_at=None)
    snapshot._doubt_pending_posts(released)
    assert waiting.get().started_at
