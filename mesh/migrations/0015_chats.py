import re
from typing import Any

import django.db.models.deletion
from django.db import migrations, models
from django.db.models import OuterRef, Q, Subquery


def place_stored_messages(apps: Any, schema_editor: Any) -> None:
    """Does for the stored messages what `mesh.ledger.delivery.placing` does for new ones."""

    def rows(model: str) -> Any:
        return apps.get_model(model).objects.using(schema_editor.connection.alias)

    if operator := rows("mesh.Agent").filter(kind="operator").first():
        _place_asides(rows, operator)
        _place_notices(rows, operator)


def _place_asides(rows: Any, operator: Any) -> None:
    messages, written_in = rows("mesh.Message"), _written_in_pairs(rows)
    answered = messages.filter(uid=OuterRef("reply_to"))
    places: dict[str, str | None] = {}
    for chat in rows("mesh.Chat").filter(Q(first=operator) | Q(second=operator)):
        agent_pk = chat.second_id if chat.first_id == operator.pk else chat.first_id
        said = messages.filter(chat=chat).annotate(answered_in=Subquery(answered.values("chat")))
        awaited_in = None
        for message in said.order_by("pk").only("uid", "sender", "reply_to").iterator():
            is_own = message.sender_id == operator.pk
            if message.answered_in:
                place = places.get(message.reply_to, message.answered_in)
            else:
                place = written_in.get(message.uid) if is_own else awaited_in
            kind, *pks = (place or "").split("-")
            if place != chat.key and (kind == "room" or str(agent_pk) in pks):
                places[message.uid] = place
            awaited_in = places.get(message.uid) if is_own and kind == "pair" else None
    for uid, place in places.items():
        messages.filter(uid=uid).update(aside_in=place)


def _written_in_pairs(rows: Any) -> dict[str, str]:
    """Only the action log knows in which pair's chat the operator wrote a message."""
    pairs = rows("mesh.Chat").filter(room=None).values("key")
    sends = rows("admin.LogEntry").filter(object_id__in=pairs, change_message__startswith="Sent ")
    return {uid: entry.object_id for entry in sends for uid in re.findall(r"tx_\w+", entry.change_message)}


def _place_notices(rows: Any, operator: Any) -> None:
    messages = rows("mesh.Message")
    received = rows("mesh.Delivery").filter(agent=operator, message__chat=None).order_by("pk")
    for pk, reply_to, queued_at in list(received.values_list("message", "message__reply_to", "queued_at")):
        place = messages.filter(uid=reply_to or "").exclude(chat=None).values("chat", "aside_in").first()
        if not place:
            rows("mesh.Chat").update_or_create(key="notices", defaults={"first": operator, "last_at": queued_at})
            place = {"chat": "notices"}
        messages.filter(pk=pk).update(**place)


class Migration(migrations.Migration):
    dependencies = [("admin", "0003_logentry_add_action_flag_choices"), ("mesh", "0014_work")]

    operations = [
        migrations.AddField(
            model_name="message",
            name="aside_in",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                help_text="The room's chat or other pair's in which it was said, to or by the operator.",
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="asides",
                to="mesh.chat",
            ),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("aside_in__isnull", False)), fields=["aside_in", "id"], name="chat_asides"
            ),
        ),
        migrations.RunPython(place_stored_messages, migrations.RunPython.noop),
    ]
