"""Chromium, a real server and a real provider, as an operator turns on first single sign-on and then both rules."""

import os
import subprocess
import sys

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support.server import ROOT, Server
from tests.support.sign_in import app_code


def socket_of(server, tab):
    cookie = next(each["value"] for each in tab.context.cookies() if each["name"] == "transom_session")
    url, headers = f"ws://127.0.0.1:{server.port}/ws/p/default/runs/", {"Cookie": f"transom_session={cookie}"}
    return connect(url, origin=server.url, additional_headers=headers, proxy=None, open_timeout=60)


def assert_closes(socket):
    with pytest.raises(ConnectionClosed, match="4401"):
        for _ in range(5):
            socket.recv(30)


def test_from_a_link_to_required_sign_on_and_through_a_backup(browser, start_server, provider, tmp_path, request):
    environment = {
        "TRANSOM_OIDC_ISSUER": provider.url,
        "TRANSOM_OIDC_CLIENT_ID": "transom",
        "TRANSOM_OIDC_CLIENT_SECRET": "$ecret",
        "TRANSOM_OIDC_NAME": "Acme ID",
        "no_proxy": "*",
    }
    server, problems = start_server(**environment), []
    provider.knows("boss", email="boss@acme.test", email_verified=True, groups=["it"])
    provider.knows("clerk", email="clerk@acme.test", email_verified=True, groups=["finance"])

    def new_tab(width, scheme):
        tab = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
        request.addfinalizer(tab.close)
        # The provider's own page asks for a style sheet from elsewhere.
        tab.route(lambda url: not url.startswith("http://127.0.0.1:"), lambda route: route.abort())
        tab.on("console", lambda line: problems.append(line.text) if "Content Security" in line.text else None)
        return tab

    def check(tab, heading):
        expect(tab.get_by_role("heading", name=heading, exact=True)).to_be_visible()
        tab.wait_for_load_state()
        found = Axe().run(tab)
        assert found.violations_count == 0, found.generate_report()
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth"), heading

    def press(tab, name, role="button"):
        tab.get_by_role(role, name=name, exact=True).click()

    def through_provider(tab, subject):
        press(tab, "Continue with Acme ID")
        tab.get_by_placeholder("sub").fill(subject)
        press(tab, "Authorize")

    boss, clerk = new_tab(1280, "light"), new_tab(375, "dark")
    boss.goto(server.sign_in_link())
    press(boss, "Account", "link")
    check(boss, "Single sign-on")
    press(boss, "Connect", "link")
    check(boss, "Connect your account")
    through_provider(boss, "boss")
    expect(boss.get_by_text("admin is now connected to boss@acme.test.")).to_be_visible()
    boss.goto(f"{server.url}/p/default/settings/members/")
    press(boss, "Give a role", "link")
    boss.get_by_label("Role").select_option("approver")
    boss.get_by_label("To everyone with").select_option("group")
    boss.get_by_label("Domain or group").fill("finance")
    check(boss, "Give a role through single sign-on")
    press(boss, "Give the role")

    clerk.goto(f"{server.url}/p/default/inbox/")
    check(clerk, "Sign in")
    through_provider(clerk, "clerk")
    expect(clerk).to_have_url(f"{server.url}/p/default/inbox/")
    with socket_of(server, clerk) as socket:
        socket.recv(30)
        phone = new_tab(375, "dark")
        phone.goto(f"{server.url}/second-factor/new/")
        through_provider(phone, "clerk")
        check(phone, "Set up a second factor")
        key = phone.locator("#key").inner_text()
        phone.get_by_label("Code", exact=True).fill(app_code(key))
        press(phone, "Turn it on")
        check(phone, "Keep these recovery codes")
        assert_closes(socket)
    press(phone, "Done", "link")
    press(phone, "Change it", "link")
    check(phone, "Change your second factor")
    boss.reload()
    check(boss, "Roles through single sign-on")

    server.run("backup", str(tmp_path / "backup"))
    server.kill()
    (tmp_path / "restored").mkdir()
    strict = Server(tmp_path / "restored", **environment, TRANSOM_REQUIRE_SSO="true", TRANSOM_REQUIRE_SECOND_FACTOR="1")
    strict.restore(tmp_path / "backup")
    request.addfinalizer(strict.start().kill)
    with socket_of(strict, boss) as socket:
        assert_closes(socket)
    with socket_of(strict, phone) as socket:
        assert socket.recv(30)

    laptop = new_tab(1280, "light")
    laptop.goto(f"{strict.url}/p/default/inbox/")
    laptop.get_by_text("I have an account").click()
    check(laptop, "Sign in")
    through_provider(laptop, "clerk")
    check(laptop, "Enter your code")
    laptop.get_by_label("Code").fill(app_code(key, 1))
    press(laptop, "Sign in")
    expect(laptop).to_have_url(f"{strict.url}/p/default/inbox/")
    assert problems == []


@pytest.mark.parametrize(
    ("environment", "complaint"),
    [
        ({"TRANSOM_REQUIRE_SSO": "true"}, "needs both"),
        ({"TRANSOM_REQUIRE_SECOND_FACTOR": "ture"}, "must be one of"),
        ({"TRANSOM_OIDC_ISSUER": "http://id.invalid", "TRANSOM_OIDC_CLIENT_ID": "x"}, "must start with https://"),
    ],
)
def test_a_setting_that_would_not_protect_stops_the_start(environment, complaint):
    command = [sys.executable, "manage.py", "--help"]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode and complaint in done.stderr


def test_starting_up_loads_nothing_that_only_a_sign_in_needs():
    check = "import django, sys; django.setup(); import dashboard.asgi; "
    check += "sys.exit(', '.join({'requests', 'oauthlib', 'fido2', 'qrcode'} & set(sys.modules)) or None)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0
