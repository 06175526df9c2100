import pytest

from mesh.ledger import retention
from mesh.ledger.db import search_index
from mesh.ledger.db.search_index import Step
from mesh.ledger.integrations import inbound, manage
from mesh.ledger.messaging import rooms
from mesh.ledger.operator import delivery_list, feed
from mesh.ledger.operator.delivery_list import Selection
from mesh.models import Message
from mesh.protocol.adapters.connectors import Event
from mesh.protocol.errors import storage_full
from tests.support.guest_cast import add_guest

# Each has a body, queries that find it, and queries that do not.
SCRIPTS = [
    ("Fixed db/schema.py and snake_case", ["DB/Schema.py", "case snake", '"fixed" AND*'], ["fix", "schemapy"]),
    ("请检查数据库的连接和证据", ["数据库", "连接", "库", "检查数据库", "连接 检查"], ["数据连接", "库据", "数证据"]),
    ("テストが失敗しました。Redisを再起動", ["失敗", "テスト", "ﾃｽﾄ", "redis", "Redisを再起動"], ["成功", "ストテ"]),
    ("서버가 재시작되었습니다", ["서버", "재시작"], ["서비스"]),
    ("การทดสอบล้มเหลวอีกครั้ง", ["ล้มเหลว", "ทดสอบ"], ["สำเร็จ"]),
    ("परीक्षण विफल हुआ", ["परीक्षण", "विफल"], ["पर", "फल"]),
    ("فَشِلَ الاختبار שָׁלוֹם", ["فشل", "الاختبار", "שלום"], ["نجح"]),
    ("ОШИБКА Straße ΟΔΟΣ İstanbul ÉTÉ", ["ошибка", "STRASSE", "οδος", "istanbul", "été"], ["ete", "ошиб"]),
    ("shipped🚀 👍🏽 ❤️ 🇩🇪 Foo™ ＡＢＣ", ["🚀", "shipped", "👍", "❤", "🇩🇪", "foo", "abc"], ["🎉", "👍🏿", "🇪🇩"]),
    ("x" * 20_000 + " " + "語" * 10_000 + "終", ["x" * 1000, "語終"], ["x"]),
    ("".join(map(chr, range(0x4E00, 0x4E00 + 21_000))), [chr(0x4E00 + 20_000) + chr(0x4E00 + 20_001)], ["丁一"]),
]


def found(player, query, **arguments):
    return [entry["id"] for entry in player.search_messages(query=query, **arguments)["entries"]]


def listed(words, **filters):
    return [each.message.uid for each in delivery_list.browse(Selection(words, **filters)).deliveries]


def tailed(words):
    return [entry["id"] for entry in feed.read_feed({"last": None, "view": {"words": words}})["messages"]]


def indexed(word, index=search_index.MESSAGES):
    return len(index.find([word], 100, 0, 2**62, None, newest_first=True))


@pytest.fixture
def asked(ann, bob):
    """A channel delivery that ann and bob both get, and that bob has read."""
    ann.create_room(name="ops")
    bob.join_room(room="ops")
    never_posted_to = "http://127.0.0.1:9/reply"
    manage.add("ingest", "site", "#ops", {"reply_url": never_posted_to, "secret": "site-secret", "progress": "true"})
    event = Event(key="e1", conversation_id="c1", content="is the build green", reply_target={})
    id = inbound.ingest(manage.find_integration("site"), [event])[0].delivery_id
    bob.read_message(id=id)
    return id


@pytest.mark.parametrize(("body", "hits", "misses"), SCRIPTS, ids=range(len(SCRIPTS)))
def test_the_tool_the_console_and_tail_find_the_same_in_every_script(ann, bob, body, hits, misses):
    id = ann.tell(bob, body)
    for query in hits + misses:
        expected = [id] if query in hits else []
        assert found(bob, query) == listed(query) == tailed(query) == expected, query


@pytest.mark.parametrize(
    "form", ["{}.", '"{}"', "`{}`,", ' id="{}" ', "({})", '<transit from="a@b" id="{}" kind="dm">']
)
def test_an_id_is_found_as_it_is_pasted_but_only_by_those_whose_message_it_is(ann, bob, cat, form):
    id = ann.tell(bob)
    assert found(bob, form.format(id.upper())) == listed(form.format(id)) == [id]
    assert found(cat, form.format(id)) == []


def test_an_id_is_found_past_a_tab_or_filter_and_the_page_says_so(ann, bob):
    id = ann.tell(bob)
    for selection, is_past in ((Selection(id, view="open"), False), (Selection(id, view="dead", kind="room"), True)):
        page = delivery_list.browse(selection)
        assert ([each.message.uid for each in page.deliveries], page.is_past_filters) == ([id], is_past)


def test_a_post_that_had_no_recipient_is_found(ann):
    id = ann.tell(ann.create_room(name="ops")["room"], "anybody there")
    assert found(ann, "anybody") == listed("anybody") == listed("anybody", kind="room") == listed(id) == [id]
    assert listed("anybody", state="queued") == []


def test_a_reply_to_a_channel_is_found_by_the_operator_and_by_its_author_alone(ann, bob, asked):
    bob.chat_reply(delivery_id=asked, conversation_id="c1", message="looking 🔍", final=False)
    bob.chat_reply(delivery_id=asked, conversation_id="c1", message="the build is purple")
    for query in ("purple", "🔍"):
        assert found(bob, query) == found(bob, query, room="ops") == tailed(query) == [asked]
        assert listed(query) == [asked, asked] and found(ann, query) == []
    [reply], [question] = (bob.search_messages(query=query)["entries"] for query in ("purple", "build"))
    assert (reply["kind"], reply["body"], question["kind"]) == ("reply", "the build is purple", "channel")


@pytest.mark.parametrize("step", [Step(rows=2, characters=1000), Step(rows=1000, characters=2)])
def test_no_send_waits_for_the_index_and_a_search_brings_it_up_to_date(ann, bob, monkeypatch, step):
    monkeypatch.setattr(search_index, "SMALL_STEP", step)
    ids = [ann.tell(bob, f"build {n}") for n in range(5)]
    assert indexed("build") == 0
    search_index.MESSAGES.extend(step)
    assert indexed("build") in (1, 2)
    assert found(bob, "build") == ids[::-1] and indexed("build") == 5


def test_what_is_erased_leaves_the_index_whether_or_not_it_was_in_it(ann, bob, asked, settings):
    bob.chat_reply(delivery_id=asked, conversation_id="c1", message="the build is purple")
    Message.objects.get(uid=asked).outbound_posts.update(due_at=None)
    search_index.build()
    assert indexed("build") == indexed("purple", search_index.POSTS) == 1
    ann.tell(bob, "build two")
    settings.TRANSIT = settings.TRANSIT | {"retention_days": 0}
    retention.sweep()
    last = ann.tell(bob, "build three")
    assert found(bob, "build") == [last] and (indexed("build"), indexed("purple", search_index.POSTS)) == (1, 0)


def test_with_a_full_disk_what_is_indexed_is_still_found(ann, bob, monkeypatch):
    def fail(step):
        raise storage_full("the hub")

    first = ann.tell(bob, "build one")
    search_index.catch_up()
    ann.tell(bob, "build two")
    monkeypatch.setattr(search_index.MESSAGES, "extend", fail)
    assert found(bob, "build") == [first]


def test_an_accent_may_be_typed_as_a_character_of_its_own(ann, bob):
    id = ann.tell(bob, "a na\u00efve fix")
    assert found(bob, "nai\u0308ve") == [id]


def test_a_mistyped_room_is_refused_but_a_deleted_one_is_searched(ann):
    id = ann.tell(ann.create_room(name="ops")["room"], "build", message_id="01900000-0000-7000-8000-000000000001")
    rooms.delete_room("ops")
    assert found(ann, "build", room="ops") == [id]
    assert ann.refusal("search_messages", query="build", room="opps") == "not_found"


def test_a_guest_does_not_learn_which_rooms_there_are(ann):
    ann.create_room(name="ops")
    gus = add_guest("gus")
    assert found(gus, "build", room="ops") == found(gus, "build", room="opps") == []
