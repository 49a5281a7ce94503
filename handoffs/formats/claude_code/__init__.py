"""Claude Code: the lines of its transcripts, and its hooks.

`transcript` and `hooks` read either into the same `entries`, from which `session` works out the handoffs. A record's
group is its run's, and its link names the subagent that it comes from.
"""

from handoffs.formats.claude_code.entries import FORMAT
from handoffs.formats.claude_code.hooks import answer, escalation_id, read_hook, run_of_hook
from handoffs.formats.claude_code.session import infer
from handoffs.formats.claude_code.transcript import Transcript, recognises

__all__ = ["FORMAT", "Transcript", "answer", "escalation_id", "infer", "read_hook", "recognises", "run_of_hook"]
