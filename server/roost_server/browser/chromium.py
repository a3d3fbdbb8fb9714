"""Starts and stops a Chromium that has no network of its own."""

import asyncio
import base64
import contextlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from roost_server.browser.settings import BrowserSettings
from roost_vm.errors import RoostError, UnavailableError

if TYPE_CHECKING:
    from playwright.async_api import Browser, BrowserContext, BrowserType

log = logging.getLogger(__name__)

PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
START_MS = 120_000
STOP_SECONDS = 30
FLAGS = (
    # Only a lease's context gets a real proxy. Whatever else Chromium tries goes to a name that does not resolve.
    "--proxy-server=socks5://nowhere.invalid:1",
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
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
class Running:
    browser: "Browser"
    own_context: "BrowserContext"
    """Belongs to no lease, and lasts as long as the browser."""
    downloads: Path


class Chromium:
    def __init__(self, settings: BrowserSettings, extra_pem: str) -> None:
        """`extra_pem` holds the authorities to trust besides Chromium's own."""
        self._settings = settings
        self._extra_pem = extra_pem

    def obstacle(self) -> str | None:
        """Why it cannot start, if that can be told without trying."""
        if find_spec("playwright") is None:
            return "Playwright is not installed. The operator can run `pip install '.[browser]'` in the checkout."
        if self._program() is None:
            if self._settings.chromium:
                return "The setting ROOST_CHROMIUM names no program that the server can run."
            return "Chromium is not installed. The operator can put it on PATH, or name it in ROOST_CHROMIUM."
        return None

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[Running]:
        if obstacle := self.obstacle():
            raise UnavailableError(obstacle)
        from playwright.async_api import async_playwright

        with tempfile.TemporaryDirectory(prefix="roost-browser-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            async with async_playwright() as playwright:
                first = await self._launch(playwright.chromium, folder)
                try:
                    assert first.browser
                    yield Running(first.browser, first, folder / "downloads")
                finally:
                    with contextlib.suppress(RoostError), explained():
                        await asyncio.wait_for(first.close(), STOP_SECONDS)

    async def _launch(self, chromium: "BrowserType", folder: Path) -> "BrowserContext":
        """Leases get contexts that live in memory. The profile on disk only gives them their preferences."""
        from playwright.async_api import Error

        (folder / "profile/Default").mkdir(parents=True)
        (folder / "profile/Default/Preferences").write_text(self._preferences())
        attempts = {"auto": (True, False), "require": (True,), "off": (False,)}[self._settings.browser_sandbox]
        for sandboxed in attempts:
            if sandboxed and os.geteuid() == 0:
                continue
            try:
                context = await chromium.launch_persistent_context(
                    folder / "profile",
                    executable_path=self._program(),
                    args=FLAGS,
                    chromium_sandbox=sandboxed,
                    downloads_path=folder / "downloads",
                    env={"HOME": str(folder), "PATH": os.environ.get("PATH", os.defpath), "LANG": "C.UTF-8"},
                    handle_sigint=False,
                    timeout=START_MS,
                )
            except Error as error:
                log.warning("Chromium did not start %s its sandbox: %.2000s", "in" if sandboxed else "without", error)
                if sandboxed and "sandbox" in error.message.lower():
                    continue
                raise UnavailableError("Chromium did not start. The server's log says why.") from None
            if not sandboxed and len(attempts) > 1:
                log.warning("Chromium runs without its sandbox, which needs user namespaces and a user other than root")
            return context
        raise UnavailableError(
            "Chromium cannot use its sandbox here. The operator can run roost as a user other than root with user "
            "namespaces allowed, or set ROOST_BROWSER_SANDBOX to auto."
        )

    def _program(self) -> str | None:
        names = [str(self._settings.chromium)] if self._settings.chromium else PROGRAMS
        return next(filter(None, map(shutil.which, names)), None)

    def _preferences(self) -> str:
        authorities = x509.load_pem_x509_certificates(self._extra_pem.encode()) if self._extra_pem else []
        encoded = [base64.b64encode(each.public_bytes(Encoding.DER)).decode() for each in authorities]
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
