"""`web read` of pages that are not UTF-8."""

from aiohttp import web

from tests.support.clients.tools import Bridge

PAGES = {
    "/header": ("text/plain; charset=gb2312", "", "朱镕基", "gbk"),
    "/thai": ("text/html; charset=windows-874", "<meta charset=utf-8>", "สวัสดี…", "cp874"),
    "/meta": ("text/html", "<meta charset=shift_jis>", "①髙橋", "cp932"),
    "/equiv": (
        "text/html",
        '<META http-equiv=Content-Type content="text/html; charset=ks_c_5601-1987">',
        "똠",
        "cp949",
    ),
    "/unlabelled": ("text/html", "", "Привет, как дела", "cp1251"),
}


async def test_a_page_gives_the_text_that_a_browser_shows(start_server, upstreams):
    async def site(request):
        kind, head, text, codec = PAGES[request.path]
        return web.Response(body=(head + text).encode(codec), headers={"Content-Type": kind})

    await upstreams.serve(site, "site.test")
    server = await start_server(**upstreams.settings)
    bridge = Bridge(server, await server.user())
    for path, (_, _, text, _) in PAGES.items():
        assert (await bridge.call("web", "read", "--url", f"site.test{path}"))["text"] == text
