"""Puts the browser, its guidance and the vault together."""

from dataclasses import dataclass, replace

from roost_server.accounts.audit import AuditLog
from roost_server.browser.actions.driving import PageDriver
from roost_server.browser.actions.files import FileActions
from roost_server.browser.actions.guidance import Guidance
from roost_server.browser.actions.leases import LeaseActions
from roost_server.browser.actions.pages import PageActions
from roost_server.browser.actions.vault import VaultActions
from roost_server.browser.engine.chromium import Chromium
from roost_server.browser.engine.confinement import Confinement
from roost_server.browser.engine.proxy import BrowserTls
from roost_server.browser.leases.leases import Leases
from roost_server.browser.leases.profiles import Profiles
from roost_server.browser.leases.routes import BrowserRoutes
from roost_server.browser.settings import BrowserSettings
from roost_server.browser.vault.requests import Requests
from roost_server.browser.vault.routes import VaultRoutes
from roost_server.browser.vault.store import Vault
from roost_server.conversations.approvals import Approvals
from roost_server.egress.egress import Egress
from roost_server.http.feed import Feed
from roost_server.http.notices import Notifier
from roost_server.http.router import Router
from roost_server.http.site import Site
from roost_server.settings import Settings
from roost_server.store.cipher import Cipher
from roost_server.store.database import Database
from roost_server.tools.actions import Namespace, namespace
from roost_server.tools.part import ToolsPart
from roost_vm.tasks import Tasks


@dataclass(frozen=True)
class BrowserPart:
    leases: Leases
    vault: Vault


def build(
    settings: Settings,
    tasks: Tasks,
    db: Database,
    cipher: Cipher,
    site: Site,
    feed: Feed,
    notifier: Notifier,
    router: Router,
    audit: AuditLog,
    approvals: Approvals,
    egress: Egress,
    tools: ToolsPart,
) -> BrowserPart:
    own = settings.section(BrowserSettings)
    tls, confinement = BrowserTls(egress.extra_pem), Confinement(settings.state_dir, own.browser_memory_mib)
    chromium = Chromium(own, confinement, tls.authority.certificate_pem)
    vault = Vault(db, cipher, feed)
    profiles = Profiles(db, cipher)
    leases = Leases(chromium, profiles, egress, tls, approvals, vault, feed, own.browser_max_leases)
    tasks.spawn(leases.keep_expiring())
    router.add(BrowserRoutes(chromium, leases, profiles, audit))

    driver = PageDriver(leases, vault, always_ask=own.browser_approvals == "all")
    requests = Requests(db, vault, notifier)
    tools.masks.add(vault.hider)
    logins = namespace("vault", VaultActions(vault, requests, leases, tools.mail, site))
    tools.catalog.add(replace(logins, actions=[driver.attended(a) if a.name == "fill" else a for a in logins.actions]))
    router.add(VaultRoutes(vault, requests, audit))

    notes = own.browser_guidance_dir or settings.state_dir / "browser-guidance"
    guidance = Guidance(db, notes, tools.masks)
    browser = namespace("browser", LeaseActions(leases, profiles, notifier))
    on_pages = (namespace("browser", holder) for holder in (PageActions(driver, guidance), FileActions(driver, leases)))
    actions = [*browser.actions, *(driver.attended(action) for part in on_pages for action in part.actions)]

    async def offer(_: str) -> list[Namespace]:
        return [replace(browser, actions=actions, unavailable=await chromium.obstacle())]

    tools.catalog.reserve(browser.name)
    tools.catalog.sources.append(offer)
    tools.catalog.add(namespace("browser-guidance", guidance))
    return BrowserPart(leases, vault)
