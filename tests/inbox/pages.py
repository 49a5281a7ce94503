import html
import re
from urllib.parse import quote

INBOX = "/p/support/inbox/"


def address(escalation, action=""):
    return f"{INBOX}{quote(escalation, safe='')}/{action}"


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", response.text)).split())


def hidden(response, name):
    return re.search(rf'name="{name}" value="([^"]*)"', response.text)[1]


def listed(response):
    return [html.unescape(each) for each in re.findall(r'data-escalation="([^"]*)"', response.text)]
