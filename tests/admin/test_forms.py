"""What holds for every form: it is sent once, saves over nobody's change, and has each error at its field."""

import html
import re
from datetime import timedelta
from pathlib import Path

from django.contrib.admin.models import LogEntry
from django.utils import timezone

import mesh
from mesh.ledger.agents.lookup import find_agent
from mesh.ledger.membership import guests
from mesh.models import Message, Submission
from tests.admin.scene import delivery_of, page_of


def hidden_fields(response):
    found = re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', response.text)
    return {name: html.unescape(value) for name, value in found}


def opened(console, url, **typed):
    """What a browser would send."""
    return hidden_fields(console.get(url)) | typed


def test_every_form_that_posts_is_guarded():
    for template in (Path(mesh.__file__).parent / "templates/console").rglob("*.html"):
        text = template.read_text()
        assert text.count('method="post"') == text.count("{% guard %}"), template


def test_a_form_sent_twice_counts_once_and_one_opened_twice_counts_twice(console, ann):
    url = "/admin/mesh/chat/add/"
    form = opened(console, url, to="ann", message="hello")
    assert console.post(url, form).url == console.post(url, form).url
    assert ann.bodies() == ["hello"] and LogEntry.objects.count() == 1
    console.post(url, opened(console, url, to="ann", message="hello"))
    console.post(url, form | {"message": "typed after going back"})
    assert ann.bodies() == ["hello", "hello", "typed after going back"]


def test_each_post_of_a_script_counts(console, ann):
    for _ in range(2):
        console.post("/admin/mesh/chat/add/", {"to": "ann", "message": "hello"})
    assert ann.bodies() == ["hello", "hello"]


def test_a_form_that_was_refused_can_be_sent_again(console, alpha):
    url = "/admin/mesh/chat/add/"
    form = opened(console, url, to="late@alpha", message="hello")
    assert console.post(url, form).status_code == 200 and not Message.objects.exists()
    late = alpha.player("late")
    console.post(url, form)
    assert late.bodies() == ["hello"]


def test_the_second_answer_has_the_same_secret_for_a_while_and_the_ledger_cannot_read_it(console):
    url = "/admin/mesh/guest/add/"
    form = opened(console, url, name="ci", permissions="send")
    [token] = {re.search(r"trg_\w+", console.post(url, form).text)[0] for _ in range(2)}
    assert guests.authenticate(token).name == "ci"
    kept = str([*Submission.objects.values(), *console.session.items(), console.cookies])
    assert token not in kept and form["submission"] not in kept

    Submission.objects.update(at=timezone.now() - timedelta(minutes=6))
    late = console.post(url, form).text
    assert "has been sent before" in late and token not in late and Submission.objects.get().outcome == ""


def test_ticked_rows_sent_twice_are_reported_as_the_first_time(console, ann, bob):
    url, ticked = "/admin/mesh/delivery/", delivery_of(ann.tell(bob)).pk
    form = opened(console, url, action="cancel", _selected_action=ticked)
    for _ in range(2):
        assert "Cancelled 1 of the 1 selected." in console.post(url, form, follow=True).text
    assert LogEntry.objects.count() == 1


def test_a_form_left_open_undoes_nothing_and_can_be_saved_once_it_shows_the_change(console):
    guests.add("ci", ["send", "inbox"])
    url = page_of(find_agent("ci"), "permissions")
    left_open = opened(console, url, permissions=["send", "inbox"])
    guests.change("ci", ["inbox"], None)

    assert "Nothing was changed." in console.post(url, left_open, follow=True).text
    refused = console.post(url, left_open | {"listed": "on"})
    form = refused.context["form"]
    assert form["permissions"].value() == ["inbox"] and form["permissions"].errors and form["listed"].value()
    assert (find_agent("ci").permissions, find_agent("ci").listed) == (["inbox"], False)

    console.post(url, hidden_fields(refused) | {"permissions": ["inbox"], "listed": "on"})
    assert (find_agent("ci").permissions, find_agent("ci").listed) == (["inbox"], True)
