"""Puts the browser, its guidance and the vault together."""

from dataclasses import dataclass, replace

from roost_server.browser.chromium import Chromium
from roost_server.browser.confinement import Confinement
from roost_server.browser.file_actions import FileActions
from roost_server.browser.guidance import Guidance
from roost_server.browser.lease_actions import LeaseActions
from roost_server.browser.leases import Leases
from roost_server.browser.page_actions import PageActions
from roost_server.browser.profiles import Profiles
from roost_server.browser.proxy import Tls
from roost_server.browser.routes import BrowserRoutes
from roost_server.browser.settings import BrowserSettings
from roost_server.browser.steps import Steps
from roost_server.browser.vault.actions import VaultActions
from roost_server.browser.vault.requests import Requests
from roost_server.browser.vault.routes import VaultRoutes
from roost_server.browser.vault.store import Vault
from roost_server.core import Core
from roost_server.egress.egress import Egress
from roost_server.tools.actions import Namespace, namespace
from roost_server.tools.part import Tools


@dataclass(frozen=True)
class Browser:
    leases: Leases
    vault: Vault


async def build(core: Core, egress: Egress, tools: Tools) -> Browser:
    settings = core.settings.section(BrowserSettings)
    tls, confinement = Tls(egress.extra_pem), Confinement(core.settings.state_dir, settings.browser_memory_mib)
    chromium = Chromium(settings, confinement, tls.authority.certificate_pem)
    vault = Vault(core.db, core.cipher, core.feed)
    profiles = Profiles(core.db, core.cipher)
    leases = Leases(chromium, profiles, egress, tls, tools.approvals, vault, core.feed, settings.browser_max_leases)
    core.tasks.spawn(leases.keep_expiring())
    core.on_stopping.append(leases.close)
    core.accounts.on_suspended.append(leases.release_all)
    core.accounts.on_removed.append(leases.release_all)
    core.router.add(BrowserRoutes(chromium, leases, profiles, core.audit))

    steps = Steps(leases, vault, always_ask=settings.browser_approvals == "all")
    requests = Requests(core.db, vault, core.notifier)
    tools.masks.add(vault.hider)
    logins = namespace("vault", VaultActions(vault, requests, leases, tools.mail, core.site))
    tools.add(replace(logins, actions=[steps.attended(a) if a.name == "fill" else a for a in logins.actions]))
    core.router.add(VaultRoutes(vault, requests, core.audit))

    notes = settings.browser_guidance_dir or core.settings.state_dir / "browser-guidance"
    guidance = Guidance(core.db, notes, tools.masks)
    browser = namespace("browser", LeaseActions(leases, profiles, core.notifier))
    on_pages = (namespace("browser", holder) for holder in (PageActions(steps, guidance), FileActions(steps, leases)))
    actions = [*browser.actions, *(steps.attended(action) for part in on_pages for action in part.actions)]

    async def offer(_: str) -> list[Namespace]:
        return [replace(browser, actions=actions, unavailable=await chromium.obstacle())]

    tools.catalog.reserve(browser.name)
    tools.catalog.sources.append(offer)
    tools.add(namespace("browser-guidance", guidance))
    return Browser(leases, vault)
