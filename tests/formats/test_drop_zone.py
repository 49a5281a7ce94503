"""Importing in a browser, and the lines to paste."""

import json
import os
import subprocess

from playwright.sync_api import expect

from tests.formats.recorded import MAILMAN, SAMPLES

DROP = """([name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""
DROP_FOLDER = """([name, text]) => {
  const unread = [{ name, isFile: true, file: (take) => take(new File([text], name)) }];
  const folder = { isDirectory: true, createReader: () => ({ readEntries: (take) => take(unread.splice(0)) }) };
  const dataTransfer = { types: ["Files"], items: [{ kind: "file", webkitGetAsEntry: () => folder }] };
  document.body.dispatchEvent(Object.assign(new Event("drop", { bubbles: true }), { dataTransfer }));
}"""


def test_a_file_dropped_on_the_empty_runs_list_keeps_its_outcome_when_the_list_fills(server, page):
    project, _ = server.new_project()
    page.goto(f"/p/{project}/")
    page.evaluate(DROP, ["<b>log.jsonl", (MAILMAN / "packets-complete.jsonl").read_text() + '{"cut": "<i>'])

    results = page.locator("#import-results")
    expect(page.locator("#drop-zone")).to_have_count(0)
    expect(results).to_contain_text("29 new records, 1 refused")
    expect(results).to_contain_text("Line 30: It is cut off")
    results.get_by_role("link", name="<b>log.jsonl").click()
    expect(page.locator("tr[data-packet]")).to_have_count(13)


def test_chosen_files_are_imported_one_by_one(server, page, tmp_path):
    project, api = server.new_project()
    (tmp_path / "notes.txt").write_text("Dear diary")
    page.goto(f"/p/{project}/import/")
    page.locator("#import-files").set_input_files([tmp_path / "notes.txt", SAMPLES / "orca.json"])

    cards = page.locator("#import-results article")
    expect(cards.nth(0)).to_contain_text("is in no known format")
    expect(cards.nth(1)).to_contain_text("3 new records")
    assert {event["origin"] for event in api.items("events")} == {"sender"}


def test_what_else_is_in_a_claude_code_folder_is_skipped_without_alarm(server, page):
    project, _ = server.new_project()
    page.goto(f"/p/{project}/import/")
    page.evaluate(DROP, ["agent-a01.meta.json", '{"agentType": "Explore", "description": "Find the tests"}'])
    page.evaluate(DROP_FOLDER, ["result.txt", "42 passed"])

    expect(page.locator("#import-results article")).to_contain_text(["Skipped: it only labels", "Skipped, as it is"])
    expect(page.locator("#import-results .is-failed")).to_have_count(0)


def test_the_lines_to_paste_work(server, page):
    project, api = server.new_project()
    page.goto(f"/p/{project}/import/")
    environment = {"PATH": os.environ["PATH"], "TRANSOM_URL": server.url, "TRANSOM_TOKEN": api.token}
    subprocess.run(
        page.locator("#paste-http").text_content(), shell=True, env=environment, check=True, capture_output=True
    )
    handler = json.loads(page.locator("#paste-hooks").text_content())["hooks"]["UserPromptSubmit"][0]["hooks"][0]
    api.client.post(
        handler["url"],
        headers=api.headers,
        json={"session_id": "s", "hook_event_name": "UserPromptSubmit", "prompt": "Hi"},
    )

    assert {run["runId"] for run in api.items("runs")} == {"first-run", "s"}
