"""Claude Code: the lines of its transcripts, and its hooks.

`transcript` and `hooks` read either into the same `entries`, from which `session` works out the handoffs. A record's
group is its run's, and its link names the subagent that it comes from.
"""

from handoffs.formats.claude_code.calls import read_model_call, read_tool_call
from handoffs.formats.claude_code.entries import FORMAT
from handoffs.formats.claude_code.hooks import escalation_id, read_hook, reply_as_hook, run_of_hook
from handoffs.formats.claude_code.permissions import PLAN, QUESTION, answer, questions_in
from handoffs.formats.claude_code.session import infer
from handoffs.formats.claude_code.transcript import Transcript, recognises
from handoffs.formats.claude_code.waiting import overruled_basis

__all__ = [
    "FORMAT",
    "PLAN",
    "QUESTION",
    "Transcript",
    "answer",
    "escalation_id",
    "infer",
    "overruled_basis",
    "questions_in",
    "read_hook",
    "read_model_call",
    "read_tool_call",
    "recognises",
    "reply_as_hook",
    "run_of_hook",
]
