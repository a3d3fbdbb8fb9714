"""Puts push together."""

from roost_server.egress.egress import Egress
from roost_server.http.notices import Notifier
from roost_server.http.router import Router
from roost_server.http.site import Site
from roost_server.push.contact import contact_problem
from roost_server.push.message import Vapid
from roost_server.push.routes import PushRoutes
from roost_server.push.sender import Sender
from roost_server.push.settings import PushSettings
from roost_server.push.subscriptions import Subscriptions
from roost_server.settings import Settings
from roost_server.store.cipher import Cipher
from roost_server.store.database import Database


def build(
    settings: Settings, db: Database, cipher: Cipher, site: Site, router: Router, notifier: Notifier, egress: Egress
) -> Sender:
    public_url = str(site.public_url)
    contact = settings.section(PushSettings).contact or (None if contact_problem(public_url) else public_url)
    vapid = Vapid(cipher.derive("push signing key"), contact)
    subscriptions = Subscriptions(db, cipher)
    sender = Sender(vapid, subscriptions, lambda: egress.session(None))
    notifier.senders.append(sender.notify)
    router.add(PushRoutes(vapid, subscriptions, sender))
    return sender
