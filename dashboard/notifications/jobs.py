"""The repeating job. It lives here because a notification links to pages."""

from dashboard.links import link, public_url
from handoffs.notifications.deliveries import send_due
from handoffs.notifications.digests import gather
from handoffs.notifications.problem_messages import gather_problems


def deliver_notifications(now: int) -> bool:
    more_notices = gather(now, address)
    gather_problems(now, address)
    send_due(address)
    return more_notices


def address(name: str, *arguments: str) -> str:
    # An agent chooses its ids, and a path may hold an @ or brackets, which chat would read as a mention or as markup.
    path = "".join(f"%{ord(each):02X}" if each in "@!&()*'~" else each for each in link(name, *arguments))
    return public_url() + path
