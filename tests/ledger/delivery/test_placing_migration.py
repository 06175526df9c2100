"""The operator's messages and notices in a 0.1.0 ledger get their places."""

from django.db.migrations.executor import MigrationExecutor

from mesh.ledger.db import snapshot

RELEASED = [("mesh", "0002_search"), ("admin", "0003_logentry_add_action_flag_choices")]
ROOM, PAIR, WITH_ANN, WITH_CAT = "room-1", "pair-2-3", "pair-1-2", "pair-1-4"
OPERATOR, ANN, BOB, CAT = 1, 2, 3, 4
# Each has its sender, its stored chat and the message that it answers, and then the chat and the aside that it gets.
MESSAGES = {
    "tx_theirs": (ANN, PAIR, None, PAIR, None),
    "tx_post": (OPERATOR, ROOM, None, ROOM, None),
    "tx_answer": (ANN, WITH_ANN, "tx_post", WITH_ANN, ROOM),
    "tx_again": (OPERATOR, WITH_ANN, "tx_answer", WITH_ANN, ROOM),
    "tx_unrelated": (ANN, WITH_ANN, None, WITH_ANN, None),
    "tx_outsider": (CAT, WITH_CAT, "tx_theirs", WITH_CAT, None),
    "tx_logged": (OPERATOR, WITH_ANN, None, WITH_ANN, PAIR),
    "tx_next": (ANN, WITH_ANN, None, WITH_ANN, PAIR),
    "tx_notice": (None, None, "tx_again", WITH_ANN, ROOM),
    "tx_astray": (None, None, None, "notices", None),
}


def test_stored_messages_are_placed_as_new_ones_are(tmp_path, django_db_blocker):
    with django_db_blocker.unblock(), snapshot._opened(tmp_path / "ledger.sqlite3") as file:
        apps = MigrationExecutor(file).migrate(RELEASED).apps

        def create(model, **fields):
            return apps.get_model(model).objects.using(file.alias).create(**fields)

        for pk in (OPERATOR, ANN, BOB, CAT):
            create("mesh.Agent", pk=pk, uid=pk, address=pk, kind="operator" if pk == OPERATOR else "fleet")
        create("mesh.Chat", key=ROOM, room=create("mesh.Room", name="ops"))
        for key in (PAIR, WITH_ANN, WITH_CAT):
            create("mesh.Chat", key=key, first_id=key[-3], second_id=key[-1])
        for uid, (sender, chat, reply_to, *_) in MESSAGES.items():
            message = create("mesh.Message", uid=uid, sender_id=sender, chat_id=chat, reply_to=reply_to)
            if not sender:
                create("mesh.Delivery", message=message, agent_id=OPERATOR)
        logged = {"object_id": PAIR, "change_message": "Sent tx_logged to ann@alpha.", "action_flag": 2}
        create("admin.LogEntry", user=create("mesh.User", username="duty"), **logged)

        apps = MigrationExecutor(file).migrate([("mesh", "0015_chats")]).apps
        placed = apps.get_model("mesh.Message").objects.using(file.alias).values_list("uid", "chat", "aside_in")
        assert set(placed) == {(uid, *row[3:]) for uid, row in MESSAGES.items()}
