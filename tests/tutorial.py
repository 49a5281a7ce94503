"""Follows docs/tutorial.md: its commands as they are typed there, and its clicks in Chromium.

Only `pip` is stood in for, by `uv pip`. That links the packages from the cache that the frameworks' environments
filled, so LangGraph is not fetched again, and the app still has only what the tutorial installs.
"""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.support.server import PATIENCE, ROOT, eventually, free_port

TEXT = (ROOT / "docs/tutorial.md").read_text()
COMMANDS = re.findall(r"```sh\n(.*?)```", TEXT, re.DOTALL)
OUTPUTS = re.findall(r"```text\n(.*?)```", TEXT, re.DOTALL)
BOLD = {" ".join(each.split()) for each in re.findall(r"\*\*(.+?)\*\*", TEXT, re.DOTALL)}


class Terminal:
    def __init__(self, shell, screen):
        self._shell, self._screen, self._start = shell, screen, 0

    def type(self, commands):
        self._start = len(self._screen.read_text())
        self._shell.stdin.write(f"{commands}\necho [done]\n")
        self._shell.stdin.flush()

    def wait_for(self, pattern=r"\[done\]"):
        """Searches what the last commands have printed."""

        def found():
            assert self._shell.poll() is None, "A command failed."
            return re.search(pattern, self._screen.read_text()[self._start :])

        return eventually(found)[0]

    def expect_output(self, text):
        assert text in self.wait_for(r"(?s).*\[done\]"), text


@contextmanager
def terminal(folder, screen, variables):
    with screen.open("w") as out:
        streams = {"stdin": subprocess.PIPE, "stdout": out, "stderr": out, "text": True}
        shell = subprocess.Popen(["bash", "-e"], cwd=folder, env=variables, start_new_session=True, **streams)
    try:
        yield Terminal(shell, screen)
    except BaseException:
        print(screen.read_text())
        raise
    finally:
        shell.stdin.close()
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()


class Reader:
    """Sees and chooses only what the tutorial sets in bold."""

    def __init__(self, page):
        self.page, self.met = page, set()

    def sees(self, text):
        self.met.add(text)
        expect(self.page.locator("main")).to_contain_text(text, use_inner_text=True)

    def chooses(self, name, within="body"):
        self.met.add(name)
        # A name may be set off by invisible isolates, and be followed by a count or by hidden words.
        pattern = re.compile(r"^\W*" + r"\W+".join(re.findall(r"\w+", name)) + r"\b")
        self.page.locator(within).locator("a, button").filter(has_text=pattern, visible=True).first.click()


def follow(server, app, reader, url):
    page, commands, outputs = reader.page, iter(COMMANDS), iter(OUTPUTS)

    def run_the_next_commands():
        app.type(next(commands))
        app.wait_for()

    server.type(next(commands))
    # To save time, the app is installed while the server starts.
    installing, _, making_a_token = next(commands).strip().rpartition("\n")
    app.type('pip() { uv pip "$@" --quiet; }\n' + installing)
    page.goto(server.wait_for(r"http\S+/sign-in/\S+/"))
    expect(page).to_have_url(f"{url}/p/demo/")
    app.wait_for()
    app.type(making_a_token)
    app.wait_for()

    page.goto(url + re.search(r"<http://127.0.0.1:8000(.*?)>", TEXT)[1])
    app.type(next(commands))
    page.locator("tr[data-run] th a").first.click()
    reader.sees("Calling gpt-4.1")
    app.expect_output(next(outputs))
    reader.sees("finished")
    reader.chooses("reader → checker", within="main table")
    expect(page.locator("#packet")).to_contain_text('"amount": 145')

    run_the_next_commands()
    run_the_next_commands()
    app.expect_output(next(outputs))

    reader.chooses("Problems")
    expect(page.locator("main tbody tr")).to_have_count(1)
    expect(page.locator("main tbody td.number")).to_have_text("5 handoffs")
    reader.chooses("refund.amount is text")
    reader.sees("0 of 36 in 1.0.0")
    reader.sees("5 of 5 in 1.1.0")
    expect(page.locator("main mark")).to_have_count(2)
    problem = page.url
    reader.chooses("Open the bad handoff")
    reader.chooses("See the calls of reader")
    reader.sees("Give amounts with their currency.")

    page.goto(problem)
    reader.chooses("Make it a contract")
    reader.sees("It would have flagged 5 of the last 41 handoffs.")
    reader.chooses("Store it")
    run_the_next_commands()
    reader.chooses("Contracts")
    page.locator("main tbody a").first.click()
    reader.sees("Recent breaches")
    expect(page.get_by_role("region", name="Recent breaches").locator("tbody tr")).to_have_count(1)

    app.type(next(commands))
    reader.chooses("Inbox")
    reader.sees("Refund 900 EUR for order 4104?")
    expect(page.locator("main")).to_contain_text(re.compile(r"reader\W+checker"))
    reader.chooses("Approve")
    app.expect_output(next(outputs))
    for left in (2, 1):
        reader.chooses("Problems")
        expect(page.locator("main tbody tr")).to_have_count(left)
        page.locator("main tbody a").first.click()
        reader.chooses("Resolve")
        expect(page.locator("#problem-state")).to_have_text("Resolved")

    assert (list(commands), list(outputs), BOLD - reader.met) == ([], [], set()), "Some of the tutorial was left out."


def main():
    expect.set_options(timeout=PATIENCE * 1000)
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder, port = Path(name), free_port()
        url = f"http://127.0.0.1:{port}"
        # The app's terminal is in a stand-in for the clone, so that its environment is not left in the real one.
        for each in (".venv", "client"):
            (folder / each).symlink_to(ROOT / each)
        variables = {key: value for key, value in os.environ.items() if key not in ("DATABASE_URL", "REDIS_URL")} | {
            "TRANSOM_DATA_DIR": str(folder / "data"),
            "PORT": str(port),
            "TRANSOM_URL": url,
            "NO_PROXY": "127.0.0.1",
            "LANGSMITH_TRACING": "false",
            "UV_CONSTRAINT": str(ROOT / "tests/frameworks/requirements.txt"),
            "PATH": f"{os.environ['PATH']}:{ROOT / '.venv/bin'}",
        }
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(PATIENCE * 1000)
        with terminal(ROOT, folder / "server", variables) as server, terminal(folder, folder / "app", variables) as app:
            follow(server, app, Reader(page), url)
    print("The tutorial works as it is written.")


if __name__ == "__main__":
    main()
