"""What a Telegram message holds. Each field of the Bot API's `Message` is read, passed over for a reason, or named."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import msgspec

from adapters.connectors import payloads
from adapters.connectors.telegram import formatting
from adapters.connectors.telegram.objects import MEDIA, Chat, Entity, Media, Origin, User, file_of
from mesh.protocol.adapters.content import ANSWERED, Link, Part, Quote, Remark, Said, Unshown, forward

T = TypeVar("T")
Fields = Mapping[str, Any]

# These tell of a change in the chat. Nobody says anything with them.
_NOTICES = frozenset(
    """
    new_chat_members new_chat_member new_chat_participant left_chat_member left_chat_participant chat_owner_left
    chat_owner_changed new_chat_title new_chat_photo delete_chat_photo group_chat_created supergroup_chat_created
    channel_chat_created message_auto_delete_timer_changed migrate_to_chat_id migrate_from_chat_id pinned_message
    connected_website write_access_allowed proximity_alert_triggered boost_added chat_background_set
    direct_message_price_changed paid_message_price_changed forum_topic_created forum_topic_edited forum_topic_closed
    forum_topic_reopened general_forum_topic_hidden general_forum_topic_unhidden giveaway_created giveaway_completed
    managed_bot_created video_chat_scheduled video_chat_started video_chat_ended video_chat_participants_invited
    community_chat_added community_chat_removed community_chat_joined
    """.split()  # noqa: SIM905
)
# These say who sent a message, where and when, or how it is displayed.
_ABOUT = frozenset(
    """
    message_id message_thread_id ephemeral_message_id date edit_date chat from sender_chat receiver_user sender_tag
    sender_boost_count sender_business_bot business_connection_id direct_messages_topic guest_query_id
    guest_bot_caller_user guest_bot_caller_chat author_signature is_topic_message is_automatic_forward is_from_offline
    is_paid_post paid_star_count has_protected_content media_group_id effect_id show_caption_above_media
    has_media_spoiler reply_to_checklist_task_id reply_to_poll_option_id
    """.split()  # noqa: SIM905
)
_READ_ELSEWHERE = frozenset(
    """
    text entities caption caption_entities rich_message via_bot origin reply_to_message external_reply quote
    forward_origin forward_date forward_from forward_from_chat forward_from_message_id forward_sender_name
    forward_signature
    """.split()  # noqa: SIM905
)
# Telegram repeats these for older bots: an animation as a document, and a venue as a location.
_REPEATED_AS = {"document": "animation", "location": "venue"}


def is_notice(message: Fields) -> bool:
    return not _NOTICES.isdisjoint(message)


def read(message: Fields) -> Said:
    """Gives the sender's own words, and apart from them all else that the message holds."""
    words, parts = _held_by(message)
    if "forward_origin" in message or "forward_date" in message:
        words, parts = "", [forward(_forwarded_from(message), words, parts)]
    elif "via_bot" in message:
        words, parts = "", [Quote(_or_else(User, message["via_bot"], User()).label, words, parts, "Inline result")]
    return Said(words, [*parts, *_answered(message)])


def _held_by(message: Fields) -> Said:
    words = ""
    parts: list[Part] = []
    try:
        entities = msgspec.convert(message.get("entities") or message.get("caption_entities", []), list[Entity])
        words = formatting.with_entities(message.get("text") or message.get("caption", ""), entities)
        if "rich_message" in message:
            rich = formatting.RichMessage()
            words = "\n\n".join(filter(None, [words, rich.blocks(message["rich_message"]["blocks"])]))
            parts += rich.parts
    except payloads.MALFORMED:
        parts.append(Unshown("text in a form that it does not know"))
    others = [name for name in message if name not in _ABOUT | _READ_ELSEWHERE]
    for name in others:
        if _REPEATED_AS.get(name) not in message:
            parts += _parts_of(name, message[name])
    if not words and not parts:
        parts += [Unshown(name) for name in [*others, "rich_message"] if name in message]
    return Said(words, parts)


def _parts_of(name: str, value: Any) -> list[Part]:
    try:
        if name in MEDIA:
            return [file_of(name, value)]
        if name in _READERS:
            return list(_READERS[name](value))
    except payloads.MALFORMED:
        return [Unshown(name)]
    # A new kind of content is an object or a list. A new number, flag or string only describes the message.
    return [Unshown(name)] if isinstance(value, dict | list) else []


def _forwarded_from(message: Fields) -> str:
    older = {
        "sender_user": message.get("forward_from"),
        "sender_user_name": message.get("forward_sender_name", ""),
        "chat": message.get("forward_from_chat"),
    }
    return _or_else(Origin, message.get("forward_origin", older), Origin()).label


def _answered(message: Fields) -> Iterator[Quote]:
    """Gives the message that is replied to, after the passage of it that the sender picked."""
    earlier = message.get("reply_to_message") or message.get("external_reply")
    if not isinstance(earlier, dict) or "forum_topic_created" in earlier:
        earlier = {}
    author = _author_of(earlier)
    if isinstance(passage := message.get("quote"), dict):
        yield Quote(author, *_held_by(passage))
    # Telegram nests no reply within the message that is replied to.
    if earlier:
        words, parts = read({key: earlier[key] for key in earlier if key not in ("reply_to_message", "external_reply")})
        if words or parts:
            yield Quote(author, words, parts, ANSWERED)


def _author_of(message: Fields) -> str:
    if "origin" in message:
        return _or_else(Origin, message["origin"], Origin()).label
    if "sender_chat" in message:
        return _or_else(Chat, message["sender_chat"], Chat(0)).title
    return _or_else(User, message.get("from"), User()).label


def _or_else(shape: type[T], value: object, default: T) -> T:
    return payloads.convert(value, shape) or default


def _sticker(value: Fields) -> Iterator[Part]:
    sticker = msgspec.convert(value, Media)
    yield Remark(f"A sticker {sticker.emoji}")
    if not sticker.is_animated and not sticker.is_video:
        yield sticker.as_file("sticker.webp", "image/webp")


def _location(value: Fields) -> Iterator[Part]:
    yield Remark(f"A location: {value['latitude']}, {value['longitude']}")


def _venue(value: Fields) -> Iterator[Part]:
    yield Remark(f"A venue: {value['title']}, {value.get('address', '')}")
    yield from _location(value["location"])


def _contact(value: Fields) -> Iterator[Part]:
    yield Remark(f"A contact: {value['first_name']} {value.get('last_name', '')} {value['phone_number']}")
    if "vcard" in value:
        yield Quote(str(value["first_name"]), str(value["vcard"]), how="Contact card")


def _dice(value: Fields) -> Iterator[Part]:
    yield Remark(f"A throw of {value['emoji']}: {value['value']}")


def _poll(value: Fields) -> Iterator[Part]:
    yield Remark(f"A poll: {value['question']}")
    yield from (Remark(f"Its {name}: {value[name]}") for name in ("description", "explanation") if name in value)
    yield from (Remark(f"Option: {option['text']}") for option in value.get("options", []))
    if any("media" in each for each in (value, *value.get("options", []))) or "explanation_media" in value:
        yield Unshown("the poll's media")


def _checklist(value: Fields) -> Iterator[Part]:
    yield Remark(f"A checklist: {value['title']}")
    yield from _tasks(value)


def _tasks(value: Fields) -> Iterator[Part]:
    for task in value["tasks"]:
        yield Remark(f"{'Done' if task.get('completion_date') else 'To do'}: {task['text']}")


def _link_preview(value: Fields) -> Iterator[Part]:
    if "url" in value:
        yield Link(str(value["url"]))


def _buttons(value: Fields) -> Iterator[Part]:
    for button in (button for row in value["inline_keyboard"] for button in row):
        yield (
            Link(str(button["url"]), str(button["text"])) if "url" in button else Remark(f"A button: {button['text']}")
        )


_READERS: dict[str, Callable[[Fields], Iterator[Part]]] = {
    "checklist": _checklist,
    "checklist_tasks_added": _tasks,
    "contact": _contact,
    "dice": _dice,
    "link_preview_options": _link_preview,
    "location": _location,
    "poll": _poll,
    "reply_markup": _buttons,
    "sticker": _sticker,
    "venue": _venue,
}
