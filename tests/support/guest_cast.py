"""Guests and attachments for tests of the ledger in this process."""

import contextlib
import hashlib

from mesh.ledger.membership import contacts, guests
from mesh.ledger.messaging.attachments import access, files
from tests.support.cast import Player


def add_guest(name, **options):
    return Player(guests.authenticate(guests.add(name, **options)["token"]))


def befriend(first, second):
    contacts.befriend(first.agent, second.agent)


def declare(player, content=b"content", **arguments):
    described = {"filename": "file.txt", "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    return player.upload_attachment(**described | arguments)["attachment_id"]


def store(uid, content=b"content"):
    with contextlib.closing(files.Arrival(access.awaiting_bytes(uid))) as arrival:
        arrival.add(content)
        access.record_upload(uid, arrival.store())


def attach(player, content=b"content", **arguments):
    uid = declare(player, content, **arguments)
    store(uid, content)
    return player.complete_attachment(attachment_id=uid)["attachment_id"]
