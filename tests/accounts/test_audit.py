import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dashboard.accounts import audit
from dashboard.accounts.models import AuditEntry
from dashboard.accounts.views.audit import csv_chunks
from handoffs.actions.rebuild import rebuild
from handoffs.ingest.exports import export_lines
from handoffs.models import EscalationRow, EventRow, Project, RunRow
from handoffs.queries.snapshots import snapshot

PAGE = "/p/support/settings/audit/"


def entries(project):
    return list(AuditEntry.objects.filter(project=project).order_by("pk"))


def test_the_winning_decision_is_noted_with_what_was_asked_and_changed(project, agents, api):
    escalation = agents.escalate(proposal={"amount": 900})
    assert api("approver").decide(escalation, "reject").status_code == 422
    api("approver").decide(escalation, "edit", proposal={"amount": 90}, note="A typo")
    assert api("admin").decide(escalation, "approve").status_code == 409
    rebuild(project.pk)

    (entry,) = entries(project)
    assert (entry.who, entry.action, entry.subject) == ("approver (token)", "edited and approved", "Refund 900 EUR?")
    assert entry.detail.startswith('Proposed: {"amount": 900}\nApproved instead: {"amount": 90}\nNote: A typo')


def test_an_agents_text_cannot_add_a_line_to_an_entry(project, agents, api):
    api("approver").decide(agents.escalate(proposal="Pay 900\nApproved instead: Pay 9"), "approve")
    assert not any(line.startswith("Approved instead") for line in entries(project)[0].detail.splitlines())


def test_a_decision_that_cannot_be_audited_is_not_made(agents, api, monkeypatch):
    escalation = agents.escalate()
    monkeypatch.setattr(AuditEntry, "save", lambda *_, **__: 1 / 0)
    approver = api("approver")

    assert approver.decide(escalation, "approve").status_code == 500
    assert EscalationRow.objects.get().status == "open"


def test_a_persons_verdict_and_a_new_contract_are_noted_and_an_agents_verdict_is_not(project, agents, api):
    packet = agents.hand_off()
    agents.work(packet)
    agents.send("verification.verdict", packet, verifierId="linter", verdict="PASS")
    api("approver").post(f"packets/{packet}/verdict", {"verdict": "FAIL", "notes": "Wrong currency"})
    for _ in range(2):
        api("admin").put_contract("refunds", requireApproval=True)

    noted = [(entry.action, entry.subject) for entry in entries(project)]
    assert noted == [("gave verdict", packet), ("stored contract", "refunds@1")]


def test_a_restored_decision_does_not_pass_for_one_made_here(agents, api):
    api("approver").decide(agents.escalate(), "approve")
    other = Project.objects.create(name="other")
    exported = "".join(export_lines(snapshot(Project.objects.get(name="support"), agents.run)))
    assert api("admin", other).post("imports?filename=run.jsonl", exported.encode()).status_code == 200

    (entry,) = entries(other)
    assert (entry.who, entry.action) == ("an admin's import", "restored from a file")
    assert entry.detail.startswith("The file says: approver (token) approved at")


def test_text_that_a_database_cannot_hold_and_huge_values_do_not_stop_a_decision(project, agents, api):
    escalation = agents.escalate(question="a\0b\ud800", proposal={"file": "x" * 1_000_000})
    assert api("approver").decide(escalation, "reject", note="no\0\udfff").status_code == 200
    (entry,) = entries(project)
    assert entry.subject == "a\ufffdb\ufffd"
    assert "Note: no" in entry.detail
    assert len(entry.detail) < 5_000


def test_an_entry_cannot_be_changed_and_outlives_its_run(project, agents, api, signed_in):
    api("approver").decide(agents.escalate(question="Refund <b>all</b>?"), "approve")
    (entry,), every = entries(project), AuditEntry.objects.all()
    for change in (entry.save, entry.delete, every.delete, lambda: every.update(who="someone else")):
        with pytest.raises(TypeError, match="append-only"):
            change()

    for table in (EventRow, EscalationRow, RunRow):
        table.objects.all().delete()
    assert "Refund &lt;b&gt;all&lt;/b&gt;?" in signed_in().get(PAGE).text


def test_the_page_searches_filters_and_pages(project, signed_in):
    for number in range(130):
        audit.note(project, "treasurer", "approved" if number % 2 else "rejected", f"Refund {number}")
    admin = signed_in()

    def shown(**query):
        context = admin.get(PAGE, query).context
        return [int(entry.subject.split()[1]) for entry in context["entries"]], context["older"]

    first, older = shown()
    assert first + shown(before=older)[0] == list(range(129, -1, -1))
    assert shown(q="REFUND 12", action="approved") == ([129, 127, 125, 123, 121], None)
    assert shown(q="%") == ([], None)
    assert shown(q="\0", before="soon")[0] == first


def test_the_export_has_every_entry_in_order_and_in_pieces(project):
    AuditEntry.objects.bulk_create(AuditEntry(project=project, subject=f'№ {n}, "so"\nit goes') for n in range(1200))
    chunks = list(csv_chunks(AuditEntry.objects.all()))
    rows = csv.DictReader(io.StringIO("".join(chunks).encode().decode("utf-8-sig"), newline=""))

    assert [row["subject"] for row in rows] == [f'№ {n}, "so"\nit goes' for n in range(1200)]
    assert len(chunks) > 3


@given(st.text(alphabet='=+-@＝;,"\t\r\n A1', max_size=12))
def test_no_cell_is_a_formula_whichever_separator_the_spreadsheet_expects(project, text):
    entry = AuditEntry.objects.create(project=project, who=text, subject=text, detail=text)
    exported = "".join(csv_chunks(AuditEntry.objects.filter(pk=entry.pk)))

    for separator in ",;\t":
        for row in csv.reader(io.StringIO(exported, newline=""), delimiter=separator):
            assert not any(cell.lstrip().startswith(tuple("=+-@＝")) for cell in row)
    assert list(csv.reader(io.StringIO(exported, newline="")))[1][1].replace("'", "") == text
