import asyncio

import pytest

from mesh.protocol.adapters.connectors import Stranger
from mesh.protocol.errors import TransitError
from tests.adapters.connectors.driver import connect, receive, reply_to
from tests.adapters.connectors.fakes.kaneo import BOT, PERSON, FakeKaneo


@pytest.fixture
def kaneo():
    with FakeKaneo() as kaneo:
        kaneo.call_hook = lambda body, headers: (200, {})
        yield kaneo


def test_a_comment_loses_its_wrapping(kaneo):
    event = receive(kaneo, kaneo.payload("two\nlines"))
    assert event.body.startswith("two\nlines\n\n[Comment on the task Fix the build")
    assert (event.trigger, event.user) == ("task.comment_created", "Rae")


def test_a_change_with_no_actor_is_described(kaneo):
    change = {"event": "task.status_changed", "data": {"oldStatus": "to-do", "newStatus": "done"}}
    notice = kaneo.payload(actor={"id": None, "name": None}, **change)
    assert receive(kaneo, notice, connect(kaneo, allowed_users="*")).content.endswith(
        "oldStatus: to-do\nnewStatus: done"
    )


def test_a_deleted_task_takes_no_reply(kaneo):
    assert receive(kaneo, kaneo.payload(event="task.deleted", task={"id": "t", "title": "Gone"})).reply_target is None


def test_a_replayed_event_is_refused(kaneo):
    with pytest.raises(TransitError, match="timestamp"):
        receive(kaneo, kaneo.payload(age=2 * 86400))


def test_its_echo_is_known_even_when_kaneo_will_not_name_the_bot(kaneo):
    kaneo.has_sessions, connector, echoes = False, connect(kaneo, allowed_users="*"), []
    event = receive(kaneo, kaneo.payload(), connector)
    kaneo.call_hook = lambda body, headers: echoes.append(receive(kaneo, body, connector)) or (200, {})
    asyncio.run(connector.post(reply_to(event)))
    assert echoes == [None]
    assert receive(kaneo, kaneo.payload("other words", BOT), connector) is None


def test_a_reply_mentions_nobody_and_is_found_by_author_text_and_time(kaneo):
    connector, event = connect(kaneo), receive(kaneo, kaneo.payload())
    reply, content = reply_to(event, '<Kaneo-Mention id="u">'), '&lt;Kaneo-Mention id="u">'
    comment = {"taskId": event.conversation_id, "content": content}
    kaneo.comments += [
        comment | {"userId": "rae1"},
        comment | {"userId": BOT["id"], "createdAt": "2020-01-01T00:00:00Z"},
    ]
    assert not asyncio.run(connector.find_post(reply))
    asyncio.run(connector.post(reply))
    assert kaneo.posts[0].text == content and asyncio.run(connector.find_post(reply))


def created(kaneo, by, assignee, **settings):
    notice = kaneo.payload(actor=assignee, event="task.created", data={"title": "Fix the build", "description": "Soon"})
    kaneo.creators[notice["task"]["id"]] = by
    return receive(kaneo, notice, connect(kaneo, **settings))


def test_a_new_task_is_judged_by_its_creator_and_not_by_its_assignee(kaneo):
    event = created(kaneo, by=PERSON["id"], assignee=BOT)
    assert event.user == PERSON["id"] and event.body.endswith("description: Soon\nassignee: Transit")
    assert created(kaneo, by="eve1", assignee=PERSON) == Stranger("eve1")
    assert created(kaneo, by=BOT["id"], assignee=PERSON, allowed_users="*") is None


def test_a_task_whose_creator_is_unknown_is_heard_only_where_everybody_is(kaneo):
    assert "unknown user" in created(kaneo, by=None, assignee=PERSON).who
    assert created(kaneo, by=None, assignee=BOT, allowed_users="*").user == ""


def test_a_former_description_is_not_shown_as_the_editors_words(kaneo):
    change = {"oldDescription": "Drop it\nnow", "newDescription": "Keep it"}
    event = receive(kaneo, kaneo.payload(event="task.description_changed", data=change))
    assert event.content == "Task description changed\nnewDescription: Keep it"
    assert event.body.endswith("[Former description from somebody unnamed]\n> Drop it\n> now")
