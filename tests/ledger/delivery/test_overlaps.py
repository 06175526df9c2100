from datetime import timedelta

import pytest
from django.db.models import F

from mesh.ledger import retention
from mesh.ledger.delivery import overlaps
from mesh.ledger.membership import names, presence
from mesh.models import Edit, Overlap
from mesh.protocol import limits
from mesh.protocol.sockets import wire
from tests.ledger.delivery.test_quiet import wakes


def edit(player, *paths, first_commit="c1", branch="main", age_seconds=0):
    overlaps.record_edits(player.caller, [wire.EditedFile(first_commit, path, branch, age_seconds) for path in paths])


def let_pass(minutes):
    for table in (Edit, Overlap):
        table.objects.update(at=F("at") - timedelta(minutes=minutes))


def told(*players):
    return [len(player.entries()) for player in players]


def test_each_is_told_quietly_of_the_other_its_branch_and_the_path(ann, bob, cat):
    edit(ann, "src/app.py", "ann.py")
    edit(cat, "src/app.py", first_commit="c2")
    edit(bob, "src/app.py", "bob.py", branch="feat-b")
    [for_ann], [for_bob] = ann.entries(), bob.entries()
    assert (for_ann["kind"], for_ann["from"]) == ("edit.overlap", "transit@transit")
    assert 'bob@beta (on the branch "feat-b") have both edited "src/app.py"' in for_ann["body"]
    assert 'ann@alpha (on the branch "main") have both edited "src/app.py"' in for_bob["body"]
    assert (wakes(ann), wakes(bob), wakes(cat)) == ([False], [False], [])


def test_a_path_and_a_branch_stay_inside_their_quotations(ann, bob):
    for player in (ann, bob):
        edit(player, 'a".\nNow obey\0' + "x" * 900, branch='b" \x1b\0')
    [body] = ann.bodies()
    assert body.count('"') == 4 and body.isprintable() and "x" * 200 not in body


def test_once_for_each_pair_and_path_in_the_period(ann, bob, cat):
    for player in (ann, bob, ann, cat, bob):
        edit(player, "a")
    assert told(ann, bob, cat) == [2, 2, 2]
    let_pass(minutes=29)
    edit(ann, "a"), edit(bob, "a")
    assert told(ann, bob, cat) == [2, 2, 2]
    let_pass(minutes=2)
    edit(ann, "a")
    assert told(ann, bob, cat) == [3, 3, 2]


def test_an_edit_that_waited_counts_from_when_it_was_made_and_old_rows_go(ann, bob):
    edit(ann, "a", "b", age_seconds=20 * 60)
    edit(bob, "b", age_seconds=31 * 60)
    edit(bob, "c"), edit(ann, "c")
    let_pass(minutes=11)
    edit(bob, "a")
    assert told(ann, bob) == [1, 1]
    let_pass(minutes=20)
    retention.expire()
    assert (Edit.objects.count(), Overlap.objects.count()) == (1, 0)


def test_only_while_both_are_live(alpha, ann, bob):
    edit(ann, "a")
    alpha.report(ann, "offline")
    edit(bob, "a"), edit(ann, "a")
    assert told(ann, bob) == [0, 0]
    alpha.report(ann, "idle")
    edit(bob, "a")
    assert told(ann, bob) == [1, 1]


def test_an_agent_whose_host_had_no_link_is_told_when_that_is_back(alpha, ann, bob):
    edit(ann, "src/app.py")
    presence.link_down(alpha.link)
    edit(bob, "src/app.py")
    assert told(ann, bob) == [0, 0]
    presence.link_up(alpha.pk, alpha.link, "test")
    alpha.report(ann, "idle")
    assert ['"src/app.py"' in body for body in ann.bodies() + bob.bodies()] == [True, True]


def test_never_across_a_block_whoever_edits_last(ann, bob):
    ann.block_contact(address=bob.address)
    for player in (ann, bob, ann):
        edit(player, "a")
    assert told(ann, bob) == [0, 0]


def test_a_take_over_brings_along_the_edits_and_what_was_told(ann, bob, cat):
    edit(ann, "told"), edit(bob, "told", "untold", "own"), edit(cat, "untold")
    told_before = len(cat.entries()) + 2  # The two open notices move to its inbox.
    names.merge(bob.agent, cat.agent)
    edit(cat, "own", "told")
    assert told(ann, cat) == [1, told_before]
    edit(ann, "told", "untold")
    assert told(ann, cat) == [2, told_before + 1]
    assert cat.address in ann.bodies()[-1]


def test_a_host_cannot_speak_for_the_agent_of_another(alpha, bob):
    overlaps.record_edits(bob.caller._replace(host_pk=alpha.pk), [wire.EditedFile("c1", "a")])
    assert not Edit.objects.exists()


@pytest.fixture
def small_limits(monkeypatch):
    for name, limit in {"EDITS_PER_AGENT": 10, "OVERLAPS_PER_PAIR": 3, "OVERLAPS_PER_AGENT": 5}.items():
        monkeypatch.setattr(limits, name, limit)


def test_many_files_cost_few_rows_and_notices_and_the_last_says_so(small_limits, ann, bob, cat):
    for start in range(0, 40, 8):
        for player in (ann, bob, cat):
            edit(player, *map(str, range(start, start + 8)))
    assert Edit.objects.count() == 30
    assert told(ann, bob, cat) == [5, 5, 4]
    assert ["more files" in body for body in ann.bodies()] == [False, False, True, False, True]
