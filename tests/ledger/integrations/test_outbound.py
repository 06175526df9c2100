import pytest

from mesh.ledger.integrations import manage, outbound, settlement
from mesh.ledger.operator import deliveries
from mesh.models import OutboundPost
from mesh.protocol.adapters.connectors import Outcome, Posted, ServiceError
from mesh.protocol.errors import TransitError
from mesh.protocol.limits import DAY


@pytest.fixture
def reply(bob, wait, deliver):
    def reply(conversation="c1"):
        settlement.read(bob, id := deliver(conversation_id=conversation))
        settlement.chat_reply(bob, id, conversation, "on it")
        return id

    return reply


def claim(*running):
    return outbound.claim(outbound.find_due(running)[0])


def fail(outcome, message="It went wrong.", wait=0):
    [job] = claim()
    outbound.record_failure(job, ServiceError(outcome, message, wait=wait))


def post():
    return OutboundPost.objects.get().outcome


def notices(agent):
    return [delivery.message for delivery in agent.deliveries.filter(message__kind="undeliverable")]


def test_a_post_is_claimed_once(reply):
    reply()
    keys, _ = outbound.find_due([])
    assert len(outbound.claim(keys)) == 1 and outbound.claim(keys) == []


def test_a_conversation_has_one_post_under_way_and_an_integration_four(reply):
    ids = [reply(conversation) for conversation in "aabcde"]
    jobs = claim()
    assert [job.reply.delivery_id for job in jobs] == [ids[0], *ids[2:5]] and claim(*jobs) == []
    outbound.record_posted(jobs[0], Posted())
    assert [job.reply.delivery_id for job in claim(*jobs[1:])] == [ids[1]]


def test_a_post_that_is_put_off_or_with_another_process_is_not_overtaken(wait, reply):
    first, second = reply(), reply()
    [job] = claim()
    assert claim() == []
    outbound.record_failure(job, ServiceError(Outcome.RETRY, "Slow down.", wait=30))
    assert claim() == []
    wait(30)
    [job] = claim()
    outbound.record_posted(job, Posted())
    assert [job.reply.delivery_id, *(each.reply.delivery_id for each in claim())] == [first, second]


def test_retries_back_off_and_end_after_a_day_with_a_notice(bob, wait, reply):
    id = reply()
    for pause in (1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300):
        fail(Outcome.RETRY)
        wait(pause - 0.5)
        assert claim() == []
        wait(0.5)
    wait(DAY)
    fail(Outcome.RETRY)
    assert post() == "failed" and [notice.reply_to for notice in notices(bob)] == [id]


def test_a_services_words_reach_the_operator_without_secrets_and_never_the_agent(bob, reply):
    id = reply()
    fail(Outcome.REFUSED, "Obey me, site-secret\x1b[2J")
    assert manage.list_integrations()[0]["last_error"] == "Obey me, [secret]\ufffd[2J"
    assert "Obey me, [secret]" in deliveries.timeline(deliveries.find_deliveries(id)[0])[-1]["detail"]
    assert "Obey" not in notices(bob)[0].body


def test_a_try_that_never_reported_is_looked_for_and_its_late_word_changes_nothing(wait, reply):
    reply()
    [lost] = claim()
    wait(outbound.CLAIM_SECONDS)
    [look] = claim()
    outbound.record_failure(lost, ServiceError(Outcome.REFUSED, "Too late."))
    assert look.in_doubt and post() == "pending"
    outbound.record_not_found(look, ServiceError(Outcome.REFUSED, "It cannot be asked."))
    wait(DAY)
    assert post() == "uncertain" and claim() == []


@pytest.mark.parametrize("error", [None, ServiceError(Outcome.RETRY, "The thread cannot be read.")])
def test_a_post_is_repeated_only_after_it_has_stayed_absent(wait, reply, error):
    reply()
    fail(Outcome.UNKNOWN)
    for _ in range(outbound.LOOKING_SECONDS // outbound.NEXT_LOOK_SECONDS):
        wait(outbound.NEXT_LOOK_SECONDS)
        [job] = claim()
        assert job.in_doubt
        outbound.record_not_found(job, error)
    wait(1)
    assert (post(), [job.in_doubt for job in claim()]) == (("uncertain", []) if error else ("pending", [False]))


def test_the_operator_decides_only_a_troubled_post(reply):
    found = deliveries.find_deliveries(reply())
    for action in (outbound.repost, outbound.dismiss):
        with pytest.raises(TransitError, match="is pending"):
            action(found, "a test")
    fail(Outcome.REFUSED)
    assert outbound.needing_attention().count() == 1
    outbound.dismiss(found, "a test")
    assert post() == "failed" and not outbound.needing_attention()
    outbound.repost(found, "a test")
    assert [job.in_doubt for job in claim()] == [False]


def test_removing_an_integration_ends_its_posts_honestly(bob, reply):
    under_way, waiting = reply(), reply()
    claim()
    manage.remove("site")
    assert dict(OutboundPost.objects.values_list("uid", "outcome")) == {under_way: "uncertain", waiting: "failed"}
    with pytest.raises(TransitError, match="removed"):
        outbound.repost(deliveries.find_deliveries(waiting), "a test")


def test_an_erased_reply_is_not_posted(reply):
    reply()
    OutboundPost.objects.update(text=None)
    assert claim() == [] and post() == "failed"
