from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from django.db.models import F
from django.test import Client

from mesh.ledger.membership import hosts
from mesh.ledger.operator import sign_in
from mesh.models import SignInFailure, SignInLink, User
from tests.admin.scene import page_of
from tests.support.cast import Machine


@pytest.fixture(autouse=True)
def duty(ledger):
    return User.objects.create_superuser("duty", password="right")


def try_password(client, password, username="duty", address="127.0.0.1"):
    form = {"username": username, "password": password}
    return client.post("/admin/login/", form, REMOTE_ADDR=address).status_code


def enters(client, link):
    client.logout()
    client.get(urlsplit(link["url"]).path)
    return client.get("/admin/").status_code == 200


def test_a_link_works_once_and_for_ten_minutes(client):
    link, late = sign_in.make_link(), sign_in.make_link()
    assert enters(client, link) and not enters(client, link)
    SignInLink.objects.update(expires_at=F("expires_at") - timedelta(minutes=10))
    assert not enters(client, late)


def test_guesses_at_one_user_are_stopped_for_a_while_but_a_link_is_not(client):
    assert [try_password(client, "wrong", address=f"10.0.0.{n}") for n in range(6)] == [200] * 5 + [429]
    assert try_password(client, "right") == 429
    assert enters(client, sign_in.make_link())
    client.logout()
    SignInFailure.objects.update(at=F("at") - timedelta(minutes=10))
    assert try_password(client, "right") == 302


def test_guesses_from_one_client_are_stopped_and_others_sign_in(client):
    for number in range(sign_in.FAILURES_PER_CLIENT):
        sign_in.begin_try(f"user-{number}", "10.0.0.1")
    assert try_password(client, "right", address="10.0.0.1") == 429
    assert try_password(client, "right") == 302


def test_right_passwords_are_never_throttled(client):
    assert [try_password(client, "right") for _ in range(7)] == [302] * 7


def test_a_link_restores_a_disabled_operator(client):
    User.objects.create_user("operator", is_active=False)
    assert enters(client, sign_in.make_link())


def test_a_user_who_was_disabled_and_enabled_signs_in_again(client, duty):
    client.force_login(duty)
    user = User.objects.create_superuser("eve", password="right")
    browser = Client()
    try_password(browser, "right", "eve")
    assert browser.get("/admin/").status_code == 200
    for role in ("disabled", "operator"):
        client.post(page_of(user, "role"), {"role": role})
    assert browser.get("/admin/").status_code == 302
    try_password(browser, "right", "eve")
    assert browser.get("/admin/").status_code == 200


def test_disabling_the_operator_ends_the_links_made_until_then(client):
    link, user = sign_in.make_link(), sign_in.operator_user()
    user.is_active = False
    user.save()
    assert not enters(client, link)


def test_revoking_an_operator_host_ends_the_links_that_it_may_hold(client):
    Machine("desk", operator=True)
    link = sign_in.make_link()
    hosts.revoke("desk")
    assert not enters(client, link)
