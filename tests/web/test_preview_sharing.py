"""In a real browser: a front end that calls its API on another port, and the links that share a preview."""

import pytest
from playwright.async_api import expect

from tests.support.app.browser import look, scroll_and_click
from tests.support.clients.access import BOTH_WAYS

pytestmark = [pytest.mark.browser, pytest.mark.slow]

CALLS = """async api => {
    const json = (...all) => fetch(...all).then(answer => answer.json());
    await fetch(`${api}/headers?Set-Cookie=session=1;HttpOnly;Path=/`, { credentials: "include" });
    const options = { method: "PUT", credentials: "include", headers: { "x-token": "t" }, body: "{}" };
    const { headers } = await json(new Request(`${api}/echo`, options));
    const plain = await json(`${api}/echo`);
    const request = new XMLHttpRequest();
    request.open("GET", `${api}/echo`);
    await new Promise(done => { request.onloadend = done; request.send(); });
    const socket = new WebSocket(`${api.replace("http", "ws")}/socket`, "echo");
    const greeting = await new Promise((done, fail) => { socket.onmessage = done; socket.onerror = fail; });
    const hosts = [headers.Host, plain.headers.Host, JSON.parse(request.response).headers.Host];
    return [[...new Set(hosts)], headers.Origin, headers["x-token"], headers.Cookie, greeting.data];
}"""


async def opened_by(control):
    async with control.page.context.expect_page() as opening:
        await control.click()
    return await opening.value


async def own_tab(app, port):
    tab = await opened_by(app.get_by_role("button", name=f"Port {port}"))
    await expect(tab.get_by_role("heading")).to_have_text("Hello from the machine")
    return tab


@BOTH_WAYS
async def test_a_front_end_calls_its_api_by_each_address_that_apps_use(server, box, ada, open_app):
    port, api = await box.start_site(), await box.start_site()
    app = await open_app(ada, "/previews")
    front = await own_tab(app, port)
    expected = [[f"localhost:{api}"], f"http://localhost:{port}", "t", "session=1", "session=1"]
    for host in ("localhost", await front.evaluate("location.hostname")):
        assert await front.evaluate(CALLS, f"http://{host}:{api}") == expected
    assert await front.evaluate("[document.compatMode, document.scripts.length]") == ["CSS1Compat", 0]

    await front.evaluate(f"document.body.innerHTML = '<a href=http://localhost:{api}/lasting>Docs</a>'")
    address = front.url
    await front.get_by_role("link", name="Docs").click()
    await front.wait_for_url(lambda url: url.endswith("/lasting") and "/.roost/" not in url)
    apis_own = await front.evaluate("location.origin")
    await front.goto(address)
    assert await front.evaluate(CALLS, apis_own) == expected


@BOTH_WAYS
async def test_a_page_loads_modules_from_a_second_server(box, ada, open_app):
    await box.put("assets/main.js", "import { word } from '/word.js'; document.querySelector('h1').append(word);")
    await box.put("assets/word.js", "export const word = 'Bundled';")
    await box.put("pages/index.html", "<h1></h1><script type=module src=http://localhost:5173/main.js></script>")
    app = await open_app(ada, "/previews")
    for folder, port in (("assets", 5173), ("pages", 8000)):
        await box.sh(f"python3 -m http.server -d {folder} -b 127.0.0.1 {port} >/dev/null 2>&1 &")
        await expect(app.get_by_role("button", name=f"Port {port}")).to_be_visible()
    page = await opened_by(app.get_by_role("button", name="Port 8000"))
    await expect(page.get_by_role("heading")).to_have_text("Bundled")


@BOTH_WAYS
async def test_the_screen_shares_copies_lists_and_revokes(server, box, ada, open_app, new_page):
    port = await box.start_site()
    app = await open_app(ada, "/previews", permissions=["clipboard-read", "clipboard-write"])

    async def share(public):
        await app.get_by_role("button", name=f"Share {port}").click()
        if public:
            await app.get_by_role("switch").click()
        await look(app, "preview-share")
        await app.get_by_role("button", name="Create link").click()
        await expect(app.get_by_text("Only the server's own computer can reach")).to_be_visible()
        await look(app, "preview-link")
        await app.get_by_role("button", name="Copy link").click()
        await app.get_by_role("button", name="Close").click()
        return await app.evaluate("navigator.clipboard.readText()")

    public, for_users = await share(public=True), await share(public=False)
    await expect(app.get_by_role("button", name="Revoke")).to_have_count(2)
    await look(app, "preview-links")

    await box.machine.sleep()
    stranger = await new_page()
    await stranger.goto(public)
    await expect(stranger.get_by_role("heading")).to_have_text("Hello from the machine")
    assert await stranger.evaluate("[location.pathname, document.referrer.includes('.roost')]") == ["/", False]
    status = "port => fetch(`http://localhost:${port}/echo`).then(answer => answer.status)"
    assert [await stranger.evaluate(status, each) for each in (port, port + 1)] == [200, 403]

    bobs = await open_app(await server.user("bob"), "/previews")
    await bobs.goto(for_users)
    await expect(bobs.get_by_text(f"ada shares port {port}")).to_be_visible()
    await look(bobs, "preview-visit")
    visitor = await opened_by(bobs.get_by_role("button", name="Open it"))
    await expect(visitor.get_by_role("heading")).to_have_text("Hello from the machine")

    for kind, page in (("public", stranger), ("signed-in users", visitor)):
        row = app.get_by_role("listitem").filter(has_text=f"{port}, {kind}")
        await scroll_and_click(row.get_by_role("button", name="Revoke"))
        await expect(row).to_have_count(0)
        await page.reload()
        await expect(page.get_by_role("heading")).to_have_text("This link has ended")


async def test_no_public_link_is_offered_where_the_operator_forbids_them(start_server, open_app):
    ada = await (await start_server(preview_public_links=False)).user()
    page = await open_app(ada, "/previews")
    await page.get_by_role("button", name="Share a port by number").click()
    await expect(page.get_by_text("A visitor must be signed in to this server.", exact=True)).to_be_visible()
    await expect(page.get_by_text("Anyone with the link")).to_have_count(0)
    await look(page, "share-without-public")
