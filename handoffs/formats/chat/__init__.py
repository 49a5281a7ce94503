"""Chat transcripts: `messages` reads one message in any of the usual layouts, and `turns` finds the handoffs."""

from handoffs.formats.chat.messages import read_message, recognises
from handoffs.formats.chat.turns import FORMAT, UNTIMED, Conversation, infer

__all__ = ["FORMAT", "UNTIMED", "Conversation", "infer", "read_message", "recognises"]
