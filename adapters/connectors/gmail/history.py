"""Works out from a mailbox's history which mails have reached its inbox, and with what labels."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from adapters.connectors.gmail.resources import Page

KINDS = ["messageAdded", "labelAdded", "labelRemoved"]


@dataclass
class NewMail:
    """Holds a mail that is new, or was moved to the inbox, with what has happened to its labels since."""

    id: str
    not_before: float = 0  # An older mail is not heard.
    stated: frozenset[str] = frozenset()  # The history may leave a mail's labels out.
    changes: list[tuple[frozenset[str], frozenset[str]]] = field(default_factory=list)  # added, and removed

    def labels_so_far(self, current: Iterable[str]) -> list[frozenset[str]]:
        """Gives each set of labels that it has had, by undoing the changes one by one."""
        states = [frozenset(current)]
        for added, removed in reversed(self.changes):
            states.append(states[-1] - added | removed)
        return [*states, self.stated]


def new_mails(pages: Iterable[Page], since: float) -> list[NewMail]:
    """`since` is when the integration was added, so that moving old mail back to the inbox does not send it."""
    found: dict[str, NewMail] = {}
    for record in (record for page in pages for record in page.history):
        for new in record.messages_added:
            found.setdefault(new.message.id, NewMail(new.message.id, stated=frozenset(new.message.label_ids)))
        for change in record.labels_added:
            id, labels = change.message.id, frozenset(change.label_ids)
            if id in found:
                found[id].changes.append((labels, frozenset()))
            elif "INBOX" in labels:
                found[id] = NewMail(id, since, frozenset(change.message.label_ids))
        for change in record.labels_removed:
            if change.message.id in found:
                found[change.message.id].changes.append((frozenset(), frozenset(change.label_ids)))
    return [new for new in found.values() if new.id and not new.stated & {"SENT", "DRAFT"}]
