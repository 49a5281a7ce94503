"""The protocol with no database, for tests that try many stories."""

import copy

from handoffs.protocol.admission import admit
from handoffs.protocol.books import Books
from handoffs.protocol.events import Sender, read_event
from handoffs.protocol.lineage import Lineage
from handoffs.protocol.refusals import Limits

SENDER = Sender("test", "test")


def take_in(events, contracts=()):
    books = Books(contracts)
    for event in events:
        admit(books, read_event(copy.deepcopy(event), Limits()), SENDER, now=0)
    books.settle()
    return books


def lineage_of(events):
    return Lineage(filter(None, take_in(events).packets.values()))


def codes(lineage):
    """The findings of each packet that has any."""
    return {packet: {each.code for each in found} for packet, found in lineage.findings.items() if found}
