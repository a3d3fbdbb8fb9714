"""Starts and stops a confined Chromium."""

import asyncio
import base64
import contextlib
import json
import logging
import re
import shutil
import ssl
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from roost_server.browser.engine.confinement import DOWNLOADS, ENVIRONMENT, PROFILE, Cell, Confinement
from roost_server.browser.engine.proxy import SharedListener
from roost_server.browser.settings import BrowserSettings
from roost_vm.errors import RoostError, UnavailableError

if TYPE_CHECKING:
    from playwright.async_api import Browser, BrowserContext, BrowserType

log = logging.getLogger(__name__)

PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
START_MS = 120_000
FLAGS = (
    # Only a lease's context gets a real proxy. Whatever else Chromium tries goes to a name that does not resolve.
    "--proxy-server=socks5://nowhere.invalid:1",
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-quic",
    "--disable-gpu",
    "--no-pings",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--js-flags=--max-old-space-size=1024",
)
CLOSED_SCHEMES = ("file", "chrome", "chrome-untrusted", "devtools", "view-source")


@dataclass(frozen=True)
class RunningChromium:
    browser: "Browser"
    own_context: "BrowserContext"
    """Belongs to no lease, and lasts as long as the browser."""
    cell: Cell
    switchboard: SharedListener


class Chromium:
    def __init__(self, settings: BrowserSettings, confinement: Confinement, authority_pem: str) -> None:
        """`authority_pem` is the proxy's certificate."""
        self._settings = settings
        self._confinement = confinement
        self._authority_pem = authority_pem
        self._tried: dict[Path, str | None] = {}

    async def obstacle(self) -> str | None:
        """Why it cannot start, if that can be told without starting it."""
        if find_spec("playwright") is None:
            return "Playwright is not installed. The operator can run `pip install '.[browser]'` in the checkout."
        if (program := self._program) is None:
            if self._settings.chromium:
                return "The setting ROOST_CHROMIUM names no program that the server can run."
            return "Chromium is not installed. The operator can put it on PATH, or name it in ROOST_CHROMIUM."
        if _is_snap(program):
            return (
                "This Chromium is a snap, which cannot run in roost's confinement. The operator can install Google "
                "Chrome's package, or name another Chromium in ROOST_CHROMIUM."
            )
        if program not in self._tried:
            self._tried[program] = await self._confinement.obstacle(program)
        return self._tried[program]

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[RunningChromium]:
        if obstacle := await self.obstacle():
            raise UnavailableError(obstacle)
        program = self._program
        assert program
        async with self._confinement.cell(program, self._preferences()) as cell:
            switchboard = SharedListener()
            with contextlib.closing(await asyncio.start_server(switchboard.accept, sock=cell.listener.dup())):
                first = await self._launch(cell.playwright.chromium, program)
                assert first.browser
                yield RunningChromium(first.browser, first, cell, switchboard)

    async def _launch(self, chromium: "BrowserType", program: Path) -> "BrowserContext":
        """Leases get contexts that live in memory. The profile only gives them their preferences."""
        attempts = {"auto": (True, False), "require": (True,), "off": (False,)}[self._settings.browser_sandbox]
        for sandboxed in attempts:
            try:
                context = await chromium.launch_persistent_context(
                    PROFILE,
                    executable_path=program,
                    args=FLAGS,
                    chromium_sandbox=sandboxed,
                    downloads_path=DOWNLOADS,
                    env={**ENVIRONMENT},
                    timeout=START_MS,
                )
            except Exception as error:  # Playwright has no class for the death of its driver.
                log.warning("Chromium did not start %s its sandbox: %.2000s", "in" if sandboxed else "without", error)
                if sandboxed and re.search("sandboxing failed|No usable sandbox", str(error)):
                    continue
                raise UnavailableError("Chromium did not start. The server's log says why.") from None
            return context
        raise UnavailableError(
            "Chromium cannot use its own sandbox here. The operator can allow nested user namespaces, or set "
            "ROOST_BROWSER_SANDBOX to auto."
        )

    @property
    def _program(self) -> Path | None:
        names = [str(self._settings.chromium)] if self._settings.chromium else PROGRAMS
        programs = [Path(found).resolve() for found in map(shutil.which, names) if found]
        return min(programs, key=_is_snap, default=None)

    def _preferences(self) -> str:
        encoded = [base64.b64encode(ssl.PEM_cert_to_DER_cert(self._authority_pem)).decode()]
        return json.dumps(
            {
                "alternate_error_pages": {"enabled": False},
                "autofill": {"profile_enabled": False, "credit_card_enabled": False},
                "certificates": {"ca_certificates": encoded},
                "credentials_enable_service": False,
                "net": {"network_prediction_options": 2},
                "plugins": {"always_open_pdf_externally": True},
                "policy": {"url_blocklist": [f"{scheme}:*" for scheme in CLOSED_SCHEMES]},
                "safebrowsing": {"enabled": False},
                "translate": {"enabled": False},
                "webrtc": {"ip_handling_policy": "disable_non_proxied_udp"},
            }
        )


def _is_snap(program: Path) -> bool:
    """Ubuntu's `chromium` is a link to snap, and its `chromium-browser` a script that runs that link."""
    with contextlib.suppress(OSError), program.open("rb") as file:
        return program.name == "snap" or b"/snap/bin/" in file.read(4096)
    return False


class PageError(RoostError):
    """The browser could not do what was asked."""


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turn Playwright's errors into ours. Only their first line is kept: the rest quotes the page, cut anywhere."""
    from playwright.async_api import Error
    from playwright.async_api import TimeoutError as PageTimeoutError

    try:
        yield
    except (PageTimeoutError, TimeoutError):
        raise PageError("The page did not respond in time, or the element is hidden, covered or disabled.") from None
    except Error as error:
        reason = error.message.partition("\n")[0].split(": ", 1)[-1].removeprefix("Error: ").partition(" at ")[0]
        raise PageError(f"The browser could not do that: {reason.rstrip('.')}.") from None
    except Exception as error:
        if "Connection closed" not in str(error):  # Playwright has no class for the death of its driver.
            raise
        raise PageError("The browser has crashed.") from None
