"""The fixed limits. Those an operator can change are in `mesh.client.config`."""

KIB = 1024
MIB = 1024 * KIB
DAY = 24 * 60 * 60

FRAME_BYTES = MIB
BATCH_BYTES = 16 * KIB  # which cross the slowest link in a few seconds
REQUEST_BYTES = MIB
MCP_LINE_BYTES = 16 * MIB  # from a harness; its escapes can make a call much longer than the frame that it becomes
BODY_BYTES = 64 * KIB
ENVELOPE_CODE_POINTS = 4000
PREVIEW_CODE_POINTS = 100
USER_CODE_POINTS = 64
LABEL_CODE_POINTS = 1024  # a title, a folder, a session id or any other short text
OWN_WORDS_CODE_POINTS = 200  # an adapter's `detail`, and whatever a notice quotes of an agent
LIST_ITEMS = 100  # in an argument

PAGE_ENTRIES = 50
PAGE_ENTRIES_MAX = 200
WATCHED_ENTRIES = 50  # The daemon hears of this many of an inbox's newest, for the tmux line.
WATCH_SECONDS = 60
PAGE_BYTES = 64 * KIB
SEARCHED_WORDS = 32
LISTED_AGENTS = 200
LISTED_REQUESTS = 500  # of each direction
LIVE_AGENTS_PER_HOST = 1000
CENSUS_AGENTS = 100_000
ALIASES_PER_AGENT = 100  # that its daemon keeps; the hub keeps all
RESUMABLE_SESSIONS = 5000
RESUMABLE_SECONDS = 30 * DAY
ENDED_AGENTS_REMEMBERED = 10_000

# These hold at each hub process.
CALLS_PER_AGENT = 128
CALLS_PER_HOST = 4096
WAITS_PER_GUEST = 32
STREAMS_PER_GUEST = 8
TRANSFERS_PER_AGENT = 16
UNREAD_BYTES_PER_HOST = 64 * MIB

# On a daemon's local sockets. A client is a process.
CONNECTIONS_PER_SOCKET = 4096
CONNECTIONS_PER_CLIENT = 1024
BUFFERED_BYTES_PER_SOCKET = 32 * MIB
CALLS_PER_CLIENT = 1000
CALL_BYTES_PER_CLIENT = 16 * MIB
HUB_CALLS_PER_AGENT = 64
SESSION_CHANGES_PER_SECOND = 20  # registrations, and apart from them changes of status
HANDOVER_SECONDS = 30  # for the caller of a wait to take its answer

# For the tools that move files. The hub's settings limit each attachment besides.
FILES_PER_SEND = 10
BYTES_PER_SEND = 500 * MIB  # before zipping
FILES_PER_FOLDER = 10_000
FILE_CALLS_PER_AGENT = 4  # Further ones wait their turn.
FILE_CALLS_PER_HOST = 32
TRANSFER_STALL_SECONDS = 60
# Such a call lasts as long as bytes move. Whatever needs a timeout for it has this one.
FILE_CALL_SECONDS = 7 * DAY

PICTURE_BYTES = 20 * MIB  # The console offers a larger picture as a download.

# For overlapping edits.
OVERLAP_SECONDS = 30 * 60
PATH_CODE_POINTS = 4096
EDITS_PER_AGENT = 1000  # An adapter, a daemon and the ledger each keep the newest.
EDITS_PER_FRAME = 100
OVERLAPS_PER_PAIR = 20  # that are told within OVERLAP_SECONDS
OVERLAPS_PER_AGENT = 100

SPOOL_MESSAGES = 10_000
SEND_TIMEOUT_SECONDS = 2
DELIVERY_WINDOW = 32
DELIVERY_ATTEMPTS = 40
REMINDERS = 6
ROOM_BACKLOG_POSTS = 20
MEMBERS_OF_A_NEW_ROOM = 50
WAKE_LIMIT_SECONDS = 60 * 60
QUIET_MESSAGES_KEPT = 200  # same-host ones for one agent, which a daemon can deliver should the hub go away
EXPIRY_SECONDS = 30 * DAY
PULLER_OFFLINE_SECONDS = 10 * 60
AUTOMATIC_AGENT_ROOM_SECONDS = DAY
ENDED_AUTOMATIC_MEMBERS = 32  # of one room that still get its posts
UNROUTED_SECONDS = 10 * 60
UNROUTED_MESSAGES = 1000  # for one host

# For starting and stopping agents.
REGISTER_SECONDS = 20  # A start is answered by then, though its session has not registered.
HOST_CALL_TAKE_SECONDS = 10  # A call that its daemon has not taken by then is withdrawn.
HOST_CALL_SECONDS = 90  # After this its outcome is unknown.
HOST_CALLS_AT_ONCE = 64

REPLY_SECONDS_MAX = 7 * DAY
OPEN_REQUESTS = 1000  # that one agent has sent
WAIT_SECONDS = 25
WAIT_SECONDS_MAX = 600
ENROLMENT_CODE_SECONDS = 15 * 60
SIGN_IN_LINK_SECONDS = 10 * 60
PING_SECONDS = 10
SILENCE_SECONDS = 25  # a link that says nothing for this long is dead
STALL_SECONDS = 30  # a link that is up, and gets nothing across for this long, is reported
CALL_SECONDS = 30  # a daemon waits this long for the hub to answer a call
SLOW_ANSWER_SECONDS = 100  # and up to this much longer while a bulky result is coming in

OAUTH_CODE_SECONDS = 5 * 60
OAUTH_ACCESS_SECONDS = 60 * 60
OAUTH_REFRESH_SECONDS = 30 * DAY
OAUTH_METADATA_BYTES = 16 * KIB  # of a client's registration or document
OAUTH_FETCH_SECONDS = 5
OAUTH_CLIENT_ID_CHARACTERS = 255
OAUTH_REDIRECT_URIS = 20
OAUTH_REDIRECT_URI_CHARACTERS = 500
OAUTH_UNUSED_CLIENTS = 1000

CONTACT_NOTE_CODE_POINTS = 500
PENDING_CONTACT_REQUESTS = 50
