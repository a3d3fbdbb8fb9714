"""Puts push together."""

from roost_server.core import Core
from roost_server.egress.egress import Egress
from roost_server.push.contact import contact_problem
from roost_server.push.message import Vapid
from roost_server.push.routes import PushRoutes
from roost_server.push.sender import Sender
from roost_server.push.settings import PushSettings
from roost_server.push.subscriptions import Subscriptions


async def build(core: Core, egress: Egress) -> Sender:
    public_url = str(core.site.public_url)
    contact = core.settings.section(PushSettings).contact or (None if contact_problem(public_url) else public_url)
    vapid = Vapid(core.cipher.derive("push signing key"), contact)
    subscriptions = Subscriptions(core.db, core.cipher)
    sender = Sender(vapid, subscriptions, lambda: egress.session(None))
    core.notifier.senders.append(sender.notify)
    core.router.add(PushRoutes(vapid, subscriptions, sender))
    return sender
