from axe_playwright_python.sync_playwright import Axe

PHONE = {"width": 375, "height": 720}


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def card(page, escalation):
    return page.locator(f'[data-request="{escalation}"]')


def row(page, escalation):
    return page.locator(f'[data-escalation="{escalation}"]')


def assert_accessible(page):
    found = Axe().run(page)
    assert found.violations_count == 0, found.generate_report()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
