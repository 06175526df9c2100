"""The Bot API's objects, as far as Transit reads them."""

import msgspec
from msgspec import Struct

from mesh.protocol.adapters.content import File

# These are the kinds of file, with the name and type that each has unless Telegram states them.
MEDIA = {
    "animation": ("animation.mp4", "video/mp4"),
    "audio": ("audio", ""),
    "document": ("document", ""),
    "live_photo": ("live_photo.mp4", "video/mp4"),
    "photo": ("photo.jpg", "image/jpeg"),
    "video": ("video.mp4", "video/mp4"),
    "video_note": ("video_note.mp4", "video/mp4"),
    "voice": ("voice.ogg", "audio/ogg"),
    "voice_note": ("voice.ogg", "audio/ogg"),
}


class User(Struct):
    id: int = 0
    is_bot: bool = False
    first_name: str = ""
    last_name: str = ""
    username: str = ""

    @property
    def label(self) -> str:
        name = f"{self.first_name} {self.last_name}".strip()
        return f"{name} (@{self.username})" if self.username else name


class Chat(Struct):
    id: int
    type: str = ""
    title: str = ""


class Entity(Struct):
    type: str = ""
    offset: int = 0
    length: int = 0
    url: str = ""
    language: str = ""
    user: User | None = None


class Origin(Struct):
    """Says where a forwarded message, or one in another chat that is replied to, comes from."""

    sender_user: User | None = None
    sender_user_name: str = ""
    sender_chat: Chat | None = None
    chat: Chat | None = None
    author_signature: str = ""

    @property
    def label(self) -> str:
        if chat := self.sender_chat or self.chat:
            return f"{chat.title} ({self.author_signature})" if self.author_signature else chat.title
        return self.sender_user.label if self.sender_user else self.sender_user_name


class Media(Struct):
    file_id: str = ""
    file_name: str = ""
    file_size: int = 0
    mime_type: str = ""
    width: int = 0
    emoji: str = ""
    is_animated: bool = False
    is_video: bool = False

    def as_file(self, name: str, content_type: str) -> File:
        return File(self.file_name or name, self.file_id, self.file_size, self.mime_type or content_type)


def file_of(kind: str, value: object) -> File:
    """Gives the file of one of the kinds in `MEDIA`. Of a photo's sizes, it takes the largest."""
    sizes = msgspec.convert(value if isinstance(value, list) else [value], list[Media])
    return max(reversed(sizes), key=lambda size: (size.width, size.file_size)).as_file(*MEDIA[kind])
