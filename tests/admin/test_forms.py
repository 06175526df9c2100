"""What holds for every form: it is sent once, saves over nobody's change, and has each error at its field."""

import html
import re
from datetime import timedelta
from pathlib import Path

import pytest
from django.contrib.admin.models import LogEntry
from django.test import Client
from django.utils import timezone

import mesh
from mesh.ledger.agents.lookup import find_agent
from mesh.ledger.integrations import health, manage, secrets
from mesh.ledger.membership import guests
from mesh.models import Integration, Message, Submission, User
from tests.admin.scene import delivery_of, page_of


def hidden_fields(response):
    page = re.sub("<template>.*?</template>", "", response.text, flags=re.DOTALL)
    found = re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', page)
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


SLACK_WITHOUT_A_WAY_IN = {"name": "s", "target": "ann", "bot_token": "xoxb-1", "allowed_users": "*"}


def errors_by_field(response):
    return {name: " ".join(errors) for name, errors in response.context["form"].errors.items()}


@pytest.mark.parametrize(
    ("page", "typed", "field", "words"),
    [
        ("integration/add/?kind=ingest", {"name": "ci", "target": "anne"}, "target", "did you mean ann@alpha"),
        ("integration/add/?kind=ingest", {"name": "ci", "target": "#nowhere"}, "target", "no room #nowhere"),
        ("integration/add/?kind=ingest", {"name": "ci", "target": "a b"}, "target", "not an address"),
        ("integration/add/?kind=ingest", {"name": "c i", "target": "ann"}, "name", "not a name"),
        ("integration/add/?kind=slack", SLACK_WITHOUT_A_WAY_IN, "app_token", "needs"),
        ("guest/add/", {"name": "ci", "contacts": "ann, nobody", "permissions": "send"}, "contacts", "no agent"),
        ("guest/add/", {"name": "operator", "permissions": "send"}, "name", "reserved"),
        ("guest/add/", {"name": "ci"}, "permissions", "Tick at least one"),
        ("host/add/", {"name": "alpha"}, "name", "in use"),
        ("room/add/", {"name": "ops", "policy": "secret"}, "policy", "choose again"),
        ("chat/add/", {"to": "anne", "message": "hi"}, "to", "did you mean"),
        ("chat/add/", {"to": "ann", "message": "x" * 70_000}, "message", "65,536"),
        ("user/add/", {"username": "Duty", "password": "a long way round", "role": "viewer"}, "username", "exists"),
        ("user/add/", {"username": "nightwatch", "password": "nightwatch", "role": "viewer"}, "password", "similar"),
        ("user/add/", {"username": "eve", "password": "830571946205", "role": "viewer"}, "password", "numeric"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_an_error_stands_at_its_field_and_keeps_what_was_typed(console, ann, page, typed, field, words):
    refused = console.post(f"/admin/mesh/{page}", typed)
    assert list(errors_by_field(refused)) == [field] and words in errors_by_field(refused)[field]
    assert all(value in refused.text for name, value in typed.items() if name != "policy")
    assert not LogEntry.objects.exists()


def test_a_link_cannot_fill_in_a_secret_or_a_setting(console, ann):
    manage.add("ingest", "ci", "ann", {})
    assert "planted" not in console.get("/admin/mesh/user/add/?password=planted").context["form"].as_p()
    form = console.get(page_of(Integration.objects.get(), "set") + "?instructions=planted").context["form"]
    assert "planted" not in form.as_p()


def test_settings_that_are_saved_unchanged_change_nothing(console, ann):
    secret = manage.add("ingest", "ci", "ann", {"instructions": "Be\nbrief."})["secret"]
    health.record_error(Integration.objects.get(), "The token is wrong.")
    before, url = list(Integration.objects.values()), page_of(Integration.objects.get(), "set")
    [key] = secrets.unseal(before[0]["secrets"])
    for again in ({}, {key: secret}):
        form = opened(console, url, target="ann@alpha", instructions="Be\r\nbrief.", **again)
        assert "Nothing was changed." in console.post(url, form, follow=True).text
    assert list(Integration.objects.values()) == before and not LogEntry.objects.exists()

    console.post(url, opened(console, url, target="ann@alpha", instructions="Be kind."))
    assert Integration.objects.get().failing


def test_a_setting_that_both_have_changed_shows_theirs_and_keeps_mine(console, ann, bob):
    manage.add("ingest", "ci", "ann", {})
    url = page_of(Integration.objects.get(), "set")
    left_open = opened(console, url, target="ann@alpha", instructions="Mine.")
    manage.change("ci", {"instructions": "Theirs."}, "bob")
    refused = console.post(url, left_open)
    form = refused.context["form"]
    assert (form["target"].value(), form["instructions"].value()) == ("bob@beta", "Mine.")
    assert "Theirs." in errors_by_field(refused)["instructions"]
    console.post(url, hidden_fields(refused) | {"target": "bob@beta", "instructions": "Mine."})
    assert (Integration.objects.get().target, Integration.objects.get().instructions) == (bob.agent, "Mine.")


def test_a_viewer_changes_their_own_password_to_a_good_one_and_it_is_logged(client, ledger):
    user = User.objects.create_user("night-watchman", password="the old way round", is_staff=True)
    client.force_login(user)

    def change(old, new, again=None):
        typed = {"old_password": old, "new_password1": new, "new_password2": again or new}
        return client.post("/admin/password_change/", typed)

    assert list(errors_by_field(change("wrong", "a long way round"))) == ["old_password"]
    assert list(errors_by_field(change("the old way round", "night-watchman"))) == ["new_password1"]
    assert list(errors_by_field(change("the old way round", "a long way round", "another"))) == ["new_password2"]
    assert change("the old way round", "a long way round").status_code == 302
    assert client.get("/admin/").status_code == 200 and Client().login(
        username=user.username, password="a long way round"
    )
    assert LogEntry.objects.get().change_message == "Changed the password of night-watchman."


def test_each_error_page_is_the_consoles_own(console, monkeypatch):
    viewer, strict = Client(), Client(enforce_csrf_checks=True)
    viewer.force_login(User.objects.create_user("audit", is_staff=True))
    answers = {
        "could not read": console.get("/admin/mesh/host/?token_hash__startswith=a"),
        "Your role is Viewer": viewer.get("/admin/mesh/host/add/"),
        "reload the page": strict.post("/admin/login/"),
        "no such page": console.get("/admin/mesh/host/7/change/"),
    }
    monkeypatch.setattr("mesh.admin.site.overview", None)
    console.raise_request_exception = False
    answers["failed unexpectedly"] = console.get("/admin/")
    assert [answer.status_code for answer in answers.values()] == [400, 403, 403, 404, 500]
    assert all(words in answer.text and 'href="/admin/"' in answer.text for words, answer in answers.items())


def test_commands_in_errors_are_set_as_code(console, client):
    guests.add("pal")
    manage.add("ingest", "ci", "pal@guest", {})
    guests.revoke("pal")
    pages = [console.post(page_of(Integration.objects.get(), "test"), follow=True)]
    pages += [console.get(url) for url in ("/admin/admin/logentry/", "/admin/mesh/integration/")]
    client.logout()
    pages.append(client.get("/admin/enter/used/", follow=True))
    pages += [client.post("/admin/login/", {"username": "duty", "password": "wrong"}) for _ in range(6)]
    for page in pages:
        assert "`" not in re.sub("<[^>]+>", "", page.text.partition("<body")[2])
    assert "<code>transit integration set" in pages[0].text and "or get a link with <code>" in pages[-1].text
