"""What every part of the server is handed."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.audit import Audit
from roost_server.gateway.feed import Feed
from roost_server.gateway.notices import Notifier
from roost_server.gateway.router import Router
from roost_server.gateway.settings import GatewaySettings
from roost_server.gateway.site import Site
from roost_server.gateway.tickets import Tickets
from roost_server.settings import Settings
from roost_server.store.cipher import Cipher
from roost_server.store.database import open_database
from roost_server.store.disk import make_state_dir
from roost_server.store.settings import StoreSettings
from roost_vm.link import PeerServices, Services
from roost_vm.tasks import Tasks


class Core:
    """Making one opens the database and starts nothing, so commands can use it beside a running server."""

    def __init__(self, settings: Settings, lifetime: contextlib.AsyncExitStack) -> None:
        make_state_dir(settings.state_dir)
        self.settings = settings
        self.lifetime = lifetime
        """Unwound when the server stops, after the gateway has closed and `tasks` are cancelled."""
        self.db = open_database(settings.state_dir, settings.section(StoreSettings).database_url)
        lifetime.callback(self.db.close)
        self.tasks = Tasks()
        lifetime.push_async_callback(self.tasks.close)
        self.cipher = Cipher.load(settings.state_dir)
        self.accounts = Accounts(self.db, self.cipher.derive("device tokens"))
        self.audit = Audit(self.db)
        self.site = Site(settings.section(GatewaySettings))
        self.feed = Feed()
        self.router = Router(self.site, self.accounts, self.feed)
        self.notifier = Notifier(self.feed, self.tasks)
        self.tickets = Tickets()
        self.accounts.on_suspended.append(self.tickets.void)
        self.host_services: PeerServices[Any] = PeerServices()
        """What a guest may ask of the host. Each handler is given the `Machine` whose link it came on."""
        self.control = Services()
        """What the operator's own commands may ask of a running server."""
        self.on_started: list[Callable[[], Awaitable[None]]] = []
        """Run in order once every part is built, and so every hook is in place, before the gateway answers."""
        self.on_stopping: list[Callable[[], Awaitable[None]]] = []
        """Run, last added first, once the gateway has closed and while every part still works."""
