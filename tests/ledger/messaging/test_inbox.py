from mesh.ledger.messaging import inbox


def test_reading_changes_nothing(ann, bob):
    for word in ("one", "two"):
        ann.tell(bob, word)
    assert bob.read_inbox() == bob.read_inbox()
    assert bob.check_inbox() == {"latest_seq": 2, "bookmark": 0, "open": 2}


def test_an_injected_entry_is_closed_but_can_be_replayed_and_moves_no_bookmark(ann, bob):
    bob.acknowledge(ann.tell(bob))
    assert bob.read_inbox()["entries"] == []
    assert [entry["state"] for entry in bob.entries()] == ["injected"]
    assert bob.check_inbox() == {"latest_seq": 1, "bookmark": 0, "open": 0}


def test_a_page_ends_at_its_limit_or_at_64_kib_but_holds_one_entry(ann, bob):
    for size in (65_536, 40_000, 25_536, 1, 1):
        ann.tell(bob, "x" * size)
    pages = [bob.read_inbox(after=after, limit=limit) for after, limit in ((0, 50), (1, 50), (3, 1), (3, 2))]
    assert [([entry["seq"] for entry in page["entries"]], page["more"]) for page in pages] == [
        ([1], True),
        ([2, 3], True),
        ([4], True),
        ([4, 5], False),
    ]


def test_the_bookmark_closes_what_it_passes_and_never_goes_back(ann, bob):
    for word in ("one", "two", "three"):
        ann.tell(bob, word)
    assert [bob.set_inbox_bookmark(sequence=n)["bookmark"] for n in (2, 1)] == [2, 2]
    assert bob.refusal("set_inbox_bookmark", sequence=4) == "invalid_argument"
    assert [entry["state"] for entry in bob.entries()] == ["handled", "handled", "queued"]
    assert len(bob.due()) == 1


def test_marking_handled_can_be_repeated_and_stops_the_push(ann, bob):
    id = ann.tell(bob)
    assert [bob.mark_handled(delivery_id=id)["duplicate"] for _ in range(2)] == [False, True]
    assert bob.due() == []
    assert ann.refusal("mark_handled", delivery_id=id) == "not_found"


def test_only_sender_and_recipient_read_a_message(ann, bob, cat):
    id = ann.tell(bob, "private")
    assert [
        (each["seq"], each["state"], each["body"]) for each in (ann.read_message(id=id), bob.read_message(id=id))
    ] == [
        (None, None, "private"),
        (1, "queued", "private"),
    ]
    assert cat.refusal("read_message", id=id) == cat.refusal("read_message", id="tx_000000000000") == "not_found"


def test_only_the_sender_sees_the_status(ann, bob):
    id = ann.tell(bob)
    bob.acknowledge(id)
    assert ann.message_status(id=id) == {"recipients": [{"address": "bob@beta", "state": "injected"}], "request": None}
    assert bob.refusal("message_status", id=id) == "not_found"


def test_a_wait_for_an_answer_finds_it_open_or_not_and_only_in_its_own_inbox(ann, bob, cat):
    question = ann.tell(bob)
    bob.tell(ann, "unrelated")
    bob.tell(cat, "for another", reply_to=question)
    assert inbox.awaited_entries(ann.agent, None, question) == []
    ann.acknowledge(bob.tell(ann, "answer", reply_to=question))
    assert [entry["body"] for entry in inbox.awaited_entries(ann.agent, None, question)] == ["answer"]
    assert inbox.awaited_entries(ann.agent, 2, question) == []
