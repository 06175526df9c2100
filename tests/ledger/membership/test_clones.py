from django.utils import timezone

from mesh.ledger.membership import clones, presence


def is_duplicated(machine):
    return presence.briefing(machine.pk)[1].duplicated


def test_a_yielding_daemon_stands_back_only_for_a_link_that_has_answered(beta):
    assert not clones.must_stand_back(beta.pk)
    clones.note_answer(beta.link)
    presence.link_up(beta.pk, "link_newer", "test")
    clones.note_answer(beta.link)
    assert not clones.must_stand_back(beta.pk) and not is_duplicated(beta)
    clones.note_answer("link_newer")
    assert clones.must_stand_back(beta.pk) and is_duplicated(beta)
    presence.link_down("link_newer")
    assert not clones.must_stand_back(beta.pk)


def test_the_alarm_clears_once_the_twin_has_stopped_asking(beta, monkeypatch):
    clones.note_answer(beta.link)
    clones.must_stand_back(beta.pk)
    clones.forget_the_gone()
    assert is_duplicated(beta)
    later = timezone.now() + clones.GONE_AFTER
    monkeypatch.setattr(timezone, "now", lambda: later)
    clones.forget_the_gone()
    assert not is_duplicated(beta)
