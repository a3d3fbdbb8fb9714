"""The app in a real Chromium: `page = await open_app(ada, "/chat")`.

The app's content security policy forbids `eval`, which `page.wait_for_function` needs. Wait with Playwright's `expect`,
or with `eventually(lambda: page.evaluate(...))`.
"""

import contextlib
import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

ROOT = Path(__file__).parents[3]
WEB = ROOT / "web"
BUILT = ROOT / "server/roost_server/http/static"
PATIENCE_MS = 45_000
SMALLEST_CONTROL_PX = 44

ANDROID = (
    "Mozilla/5.0 (Linux; Android 15; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Mobile Safari/537.36"
)
TOUCH = {"is_mobile": True, "has_touch": True, "device_scale_factor": 2, "user_agent": ANDROID}
PHONE = TOUCH | {"viewport": {"width": 390, "height": 844}}
SMALL_PHONE = TOUCH | {"viewport": {"width": 360, "height": 800}}
LANDSCAPE = TOUCH | {"viewport": {"width": 844, "height": 390}}
DESKTOP = {"viewport": {"width": 1280, "height": 800}}

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=PATIENCE_MS)


def chromium_options():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("Chromium is not on PATH")
    return {"executable_path": path, "args": CHROMIUM_FLAGS}


def _older(product, sources):
    return not product.exists() or product.stat().st_mtime < max(source.stat().st_mtime for source in sources)


@pytest.fixture(scope="session")
def built_app():
    """The folder that the gateway serves, rebuilt if a source is newer."""
    with (WEB / "package.json").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _older(WEB / "node_modules/.package-lock.json", [WEB / "package-lock.json"]):
            subprocess.run(["npm", "ci", "--loglevel=error"], cwd=WEB, check=True)
        if _older(BUILT / "index.html", [*(WEB / "src").rglob("*"), *(WEB / "build").rglob("*")]):
            subprocess.run(["node", "build/bundle.mjs"], cwd=WEB, check=True)
    return BUILT


@pytest.fixture
async def playwright(built_app):
    async with async_playwright() as driver:
        yield driver


@pytest.fixture
async def chromium(playwright):
    async with await playwright.chromium.launch(**chromium_options()) as browser:
        yield browser


@pytest.fixture
async def new_page(chromium):
    """`await new_page(DESKTOP, color_scheme="dark")`: a blank page on a device of its own.

    An uncaught exception or a breach of the content security policy fails the test.
    """
    problems = []

    def watch(page):
        page.on("pageerror", lambda error: problems.append(f"{error.message}\n{error.stack}"))
        page.on("console", lambda said: "Content Security Policy" in said.text and problems.append(said.text))

    async with contextlib.AsyncExitStack() as stack:

        async def create(profile=PHONE, **options):
            context = await stack.enter_async_context(await chromium.new_context(**profile | options))
            context.set_default_timeout(PATIENCE_MS)
            context.on("page", watch)
            return await context.new_page()

        yield create
    assert not problems


@pytest.fixture
def open_app(new_page):
    """`await open_app(user, place, profile)`: a page on a newly paired device. `url` may name a relay."""

    async def open_(user, place="/terminal", profile=PHONE, *, url=None, **options):
        page = await new_page(profile, **options)
        await pair(page, user, place, url)
        return page

    return open_


async def pair(page, user, place="/terminal", url=None):
    """Follow a pairing link, and land on `place` without passing by the terminal, which would wake the machine."""
    code = (await user.post("/api/v1/pairing-codes"))["code"]
    remember = (
        "localStorage.getItem('roost.v1.session') || localStorage.setItem('roost.v1.place', JSON.stringify({!r}))"
    )
    await page.add_init_script(f"if (location.hash.startsWith('#pair=')) {remember.format(place)}")
    await page.goto(f"{url or user.url}/#pair={code}")
    await expect(page.get_by_role("navigation", name="Main")).to_be_visible()


async def scroll_and_click(control):
    """For one that may scroll to where the last click was. Playwright then sees the app's guard on taps, and waits."""
    await control.scroll_into_view_if_needed()
    await control.click()


async def set_visible(page, visible):
    """Tell the page that it went behind another app, or came back. Headless pages are otherwise always visible."""
    await page.evaluate(
        """visible => {
            const state = visible ? "visible" : "hidden";
            Object.defineProperty(document, "hidden", { value: !visible, configurable: true });
            Object.defineProperty(document, "visibilityState", { value: state, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
        }""",
        visible,
    )


async def set_keyboard(page, up, *, profile=PHONE, leaves_px=480):
    """Shrink the window as Android does for its keyboard, or restore it."""
    await page.set_viewport_size(profile["viewport"] | ({"height": leaves_px} if up else {}))
    await expect(page.locator("html.keyboard-up")).to_have_count(int(up))


async def picture(page, name):
    """Keep one if ROOST_TEST_SCREENSHOTS names a folder. Its name begins with that of the test's file."""
    if folder := os.environ.get("ROOST_TEST_SCREENSHOTS"):
        topic = Path(os.environ["PYTEST_CURRENT_TEST"].partition("::")[0]).stem.removeprefix("test_")
        await page.screenshot(path=Path(folder, f"{topic}-{name}.png"), animations="disabled")


async def look(page, name):
    await picture(page, name)
    await assert_accessible(page)


async def assert_accessible(page):
    """axe-core finds nothing, and every control is large enough for a finger. Links within text are exempt."""
    if not await page.evaluate("'axe' in window"):
        await page.evaluate((WEB / "node_modules/axe-core/axe.min.js").read_text() + ";0")
    problems = await page.evaluate(
        """async smallest => {
            const ending = document.getAnimations().filter(each => each.effect.getTiming().iterations === 1);
            await Promise.allSettled(ending.map(each => each.finished));
            // A terminal's colours are the program's choice.
            const { violations } = await axe.run({ exclude: [".xterm-rows"] }, { preload: false });
            const controls = document.querySelectorAll("a, button, input, select, textarea, summary");
            const small = [...controls].filter(control => {
                const { width, height } = (control.closest("label") ?? control).getBoundingClientRect();
                const seen = width > 1 && control.checkVisibility({ opacityProperty: true, visibilityProperty: true });
                const inText = getComputedStyle(control).display === "inline";
                return seen && !inText && Math.min(width, height) < smallest - 0.5;
            });
            return [
                ...violations.flatMap(({ id, nodes }) => nodes.map(at => `${id}: ${at.html} ${at.failureSummary}`)),
                ...small.map(control => `under ${smallest} px: ${control.outerHTML.slice(0, 200)}`),
            ];
        }""",
        SMALLEST_CONTROL_PX,
    )
    assert not problems, "\n".join(problems)
