"""The app as an installed one: its manifest, offline start, updates and notifications."""

import json
import shutil
import subprocess

import pytest
from playwright.async_api import expect

from roost_server.http.app_files import AppFiles
from tests.support.app.browser import PHONE, WEB, chromium_options, pair, set_visible
from tests.support.common.waiting import eventually

pytestmark = [pytest.mark.browser, pytest.mark.timeout(300)]


async def controlled(page):
    await eventually(lambda: page.evaluate("navigator.serviceWorker.controller?.state === 'activated'"))


async def test_chromium_finds_it_installable_and_it_starts_offline_and_opens_a_push(playwright, server, ada, tmp_path):
    options = chromium_options() | PHONE | {"permissions": ["notifications"]}
    async with await playwright.chromium.launch_persistent_context(tmp_path, **options) as app:
        page, asked = app.pages[0], []
        app.on("request", lambda request: asked.append(request.url))
        await pair(page, ada, "/approvals")
        await controlled(page)
        devtools = await app.new_cdp_session(page)
        assert (await devtools.send("Page.getAppManifest"))["errors"] == []
        assert await devtools.send("Page.getInstallabilityErrors") == {"installabilityErrors": []}
        assert [url for url in asked if not url.startswith(server.url)] == []

        await server.stop()
        await page.reload()
        await expect(page.get_by_role("button", name="Machine: Offline")).to_be_visible()
        await page.get_by_role("link", name="Terminal").tap()
        await expect(page.get_by_text("Reconnecting")).to_be_visible()

        registrations = []
        devtools.on("ServiceWorker.workerRegistrationUpdated", lambda told: registrations.extend(told["registrations"]))
        await devtools.send("ServiceWorker.enable")
        await eventually(lambda: registrations)
        notice = {"version": 1, "title": "Approval needed", "body": "Run make?", "place": "/approvals", "tag": "a"}
        push = {"origin": server.url, "registrationId": registrations[0]["registrationId"], "data": json.dumps(notice)}
        (worker,) = app.service_workers
        # Asking for the list while a notification is on its way to the screen makes Chromium forget it.
        await worker.evaluate(
            """() => {
                const show = registration.showNotification.bind(registration);
                registration.showNotification = (...given) =>
                    show(...given).then(() => (self.outcome = "shown"), error => (self.outcome = String(error)));
            }"""
        )
        await devtools.send("ServiceWorker.deliverPushMessage", push)
        assert await eventually(lambda: worker.evaluate("self.outcome")) == "shown"
        shown = "registration.getNotifications().then(all => all.map(one => [one.title, one.body, one.renotify]))"
        assert await worker.evaluate(shown) == [["Approval needed", "Run make?", True]]

        # No protocol command taps a notification, so this event is the test's own.
        await worker.evaluate(
            """async () => {
                const [notification] = await registration.getNotifications();
                const tap = new NotificationEvent("notificationclick", { notification });
                tap.waitUntil = work => work.catch(() => {});
                dispatchEvent(tap);
            }"""
        )
        await expect(page).to_have_url(f"{server.url}/#/approvals")


async def test_an_upgrade_loads_the_new_version_and_keeps_the_draft(start_server, open_terminal, built_app, tmp_path):
    served = shutil.copytree(built_app, tmp_path / "static")
    server = await start_server(app_files=AppFiles(served))
    ada = await server.user()
    terminal = await open_terminal(ada)
    page = terminal.page
    await terminal.tap_key("Composer")
    await page.get_by_label("Text to send").fill("half a thought")
    await controlled(page)
    old_script = await page.locator("script[src]").get_attribute("src")

    release = shutil.copytree(WEB, tmp_path / "web", ignore=shutil.ignore_patterns("node_modules"))
    (release / "node_modules").symlink_to(WEB / "node_modules")
    with (release / "src/main.tsx").open("a") as main:
        main.write('document.body.dataset.release = "next";\n')
    await server.stop()
    subprocess.run(["node", "build/bundle.mjs", served], cwd=release, check=True)
    await server.start(app_files=AppFiles(served))

    await expect(page.get_by_text("A new version of roost is ready.")).to_be_visible()
    assert await page.locator("body").get_attribute("data-release") is None
    await set_visible(page, False)
    await expect(page.locator("body")).to_have_attribute("data-release", "next")
    await expect(page.get_by_label("Text to send")).to_have_value("half a thought")
    assert len(await page.evaluate("caches.keys()")) == 1
    status = "path => fetch(path, { cache: 'no-store' }).then(answer => answer.status)"
    assert await page.evaluate(status, old_script) == 404
