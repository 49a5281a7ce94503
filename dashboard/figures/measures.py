"""The figures in words: what each is called, what it means, and how its value is written."""

from collections.abc import Callable
from dataclasses import dataclass

from dashboard.display.numbers import NO_DATA, money, whole
from handoffs.protocol.timestamps import MILLISECOND, format_duration

Spelling = Callable[[float | None], str]


def percent(share: float | None) -> str:
    """One in a thousand is not rounded to none, nor all but one to all."""
    if share is None:
        return NO_DATA
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def latency(milliseconds: float | None) -> str:
    return NO_DATA if milliseconds is None else format_duration(round(milliseconds * MILLISECOND))


@dataclass(frozen=True)
class Measure:
    ratio: str
    """Its name in `aggregates.RATIOS`."""
    title: str
    meaning: str
    of_interest: str
    """The mark of the samples that a person would want to look at."""
    spelling: Spelling = percent
    tone: str = "done"


RATES = (
    Measure("rejectionRate", "Rejected", "Denied at the gate or declined, of all sent.", "rejected", tone="failed"),
    Measure("silenceRate", "Silence", "Never acknowledged, of all sent.", "unacknowledged", tone="unacknowledged"),
    Measure("failureRate", "Failure", "Bad or unfinished work, of all acknowledged.", "bad_work", tone="failed"),
    Measure("retryRate", "Retries", "Second and later attempts, of all sent.", "retries"),
)
LAYER = (
    Measure(
        "completeness",
        "Complete handoffs",
        "Say what to do and what done means, and keep their constraints.",
        "incomplete",
    ),
    Measure(
        "evidenceKept", "Evidence kept", "Pieces of children's evidence that their parent passed on.", "evidence_lost"
    ),
    Measure("contradictionRate", "Contradictions", "Leads whose delegates disagreed on a claim.", "contradicted"),
    Measure("settledRate", "Settled by the merge", "Leads that settled every such disagreement.", "unsettled"),
    Measure("escalationRate", "Escalated", "Handoffs on which a person was asked.", "escalated", tone="approval"),
)
OF_RUNS = (
    Measure("successRate", "Successful runs", "Ended with no first break.", "successful"),
    Measure("tokensPerSuccessfulRun", "Tokens per successful run", "The mean of those with tokens.", "tokens", whole),
    Measure("costPerSuccessfulRun", "Cost per successful run", "The mean of those with a cost.", "cost", money),
)

DECISIONS = {
    "approve": "Approved",
    "edit": "Edited",
    "reject": "Rejected",
    "respond": "Answered",
    "expired": "Expired",
    "withdrawn": "Withdrawn",
    "open": "Still open",
}

MARKS = {
    "sent": ("Handoffs", "sent"),
    "acknowledged": ("Acknowledged handoffs", "acknowledged"),
    "worked_on": ("Handoffs that were worked on", "worked on"),
    "handoff_tokens": ("Handoffs, by tokens", ""),
    "handoff_cost": ("Handoffs, by cost", ""),
    "unpriced": ("Handoffs, by model calls with no price", ""),
    "ack": ("Slowest to be acknowledged", "timed"),
    "completion": ("Slowest to complete", "timed"),
    "rejected": ("Rejected handoffs", "rejected"),
    "unacknowledged": ("Unacknowledged handoffs", "unacknowledged"),
    "bad_work": ("Handoffs whose work failed", "failed"),
    "retries": ("Retries", "retried"),
    "broken": ("Broken handoffs", "broken"),
    "first_breaks": ("First breaks", "first"),
    "stated": ("Handoffs that their sender wrote", "written"),
    "incomplete": ("Incomplete handoffs", "incomplete"),
    "evidence_returned": ("Parents whose children returned evidence", "returned"),
    "evidence_lost": ("Parents that dropped evidence", "dropped"),
    "compared": ("Handoffs whose delegates made comparable claims", "compared"),
    "contradicted": ("Handoffs whose delegates disagreed", "disagreed"),
    "merges": ("Merges of workers who disagreed", "merged"),
    "unsettled": ("Handoffs that left a disagreement unsettled", "unsettled"),
    "escalated": ("Escalated handoffs", "escalated"),
    "runs": ("Runs that have ended", "ended"),
    "successful": ("Successful runs", "successful"),
    "tokens": ("Successful runs, by tokens", ""),
    "cost": ("Successful runs, by cost", ""),
    **{f"escalation_{key}": (f"Requests: {label.lower()}", "") for key, label in DECISIONS.items()},
}
"""What can be listed: the list's title, and the word that follows its count."""
