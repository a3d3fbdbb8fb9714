"""A page calls the other ports of its own machine, and never another user's."""

import pytest

from roost_server.previews import script
from tests.support.clients.access import BOTH_WAYS, Tab

PAGE = {"Accept": "text/html,*/*"}


@pytest.mark.e2e
@BOTH_WAYS
async def test_a_page_reaches_other_ports_at_its_own_origin_and_at_theirs(server, box, ada):
    port, api_port = await box.start_site(), await box.start_site()
    page, folder = await Tab.open(ada, port), f"/.roost/port/{api_port}"
    mine = {"Origin": str(page.origin)}
    async with page.request("GET", "/", PAGE) as response:
        assert (await response.read()).startswith(b"<!doctype html>" + script.TAG + b"<title>")
    async with page.request("GET", "/") as response:
        assert script.TAG not in await response.read()

    seen = await page.json("PUT", f"{folder}/echo?a", mine)
    inside = (seen["target"], seen["headers"]["Host"], seen["headers"]["Origin"])
    assert inside == ("/echo?a", f"localhost:{api_port}", f"http://localhost:{port}")
    async with page.request("GET", f"{folder}/headers?Location=/in&Set-Cookie=a=1;Path=/auth") as response:
        assert response.headers["Location"] == f"{folder}/in"
        assert f"a=1; Path={folder}/auth" in response.headers.getall("Set-Cookie")
    async with page.request("GET", "/b.js", {"Referer": f"{page.origin}{folder}/a.js"}) as response:
        assert response.headers["Location"] == f"{folder}/b.js"
    assert [await page.status(f"/.roost/port/{bad}/") for bad in ("0", "65536", "x", "")] == [400] * 4

    api, bobs = await Tab.open(ada, api_port), await Tab.open(await server.user("bob"), port)
    async with page.request("GET", f"{folder}/docs", PAGE) as response:
        assert response.headers["Location"].startswith(f"{api.origin}/.roost/enter/")
    async with api.request("GET", f"/headers?Access-Control-Allow-Origin=http://localhost:{port}", mine) as response:
        assert response.headers["Access-Control-Allow-Origin"] == str(page.origin)
    async with api.socket(mine) as socket:
        assert await socket.receive_str() == "no cookie"

    his = {"Origin": str(bobs.origin)}
    assert await api.status(**his) == await page.status(folder, **his) == 403
    assert await api.status(Referer=f"{bobs.origin}/") == 403
    assert await api.status(Cookie="", **mine) == await page.status(folder, Cookie=bobs.cookie) == 401
    assert await bobs.status(folder) == 502  # That port of his own machine.

    await box.machine.sleep()
    asking = {"Cookie": "", "Access-Control-Request-Method": "PUT", "Access-Control-Request-Headers": "x-token"}
    async with api.request("OPTIONS", "/echo", asking | mine) as response:
        allowed = [response.headers[f"Access-Control-Allow-{each}"] for each in ("Origin", "Methods", "Headers")]
        assert allowed == [str(page.origin), "PUT", "x-token"]
    async with api.request("OPTIONS", "/echo", asking | {"Origin": "http://other.test"}) as response:
        assert response.status == 401
    assert box.machine.state == "asleep"


@pytest.mark.parametrize(
    "page",
    [
        b'\xef\xbb\xbf<!DOCTYPE html>\n<html lang="en" data-a=">">\n<HEAD>|<meta charset="utf-8"><script></script>',
        b"<!-- <head> > --><!doctype html>|<title>a</title>",
        b"|<header>a</header>",
        b"|plain words",
        b"<html>|",
        b"\xff\xfe<\0p\0>\0",
    ],
)
@pytest.mark.parametrize("size", [1, 7, 1000])
async def test_the_script_comes_after_the_opening_tags_however_the_page_is_cut(page, size):
    async def chunks():
        for at in range(0, len(sent := page.replace(b"|", b"")), size):
            yield sent[at : at + size]

    assert b"".join([each async for each in script.added_to(chunks())]) == page.replace(b"|", script.TAG)


async def test_an_opening_that_trickles_without_end_is_not_read_over_and_over():
    async def chunks():
        yield b"<!doctype html><!--"
        while True:
            yield b">"

    assert await anext(script.added_to(chunks())) == b"<!doctype html>" + script.TAG + b"<!--" + b">" * script.MAX_LOOKS


@pytest.mark.parametrize(
    "header",
    [
        ("Content-Type", "application/json"),
        ("Content-Encoding", "gzip"),
        ("Cache-Control", "no-transform"),
        ("Content-Disposition", "attachment; filename=a.html"),
    ],
)
def test_some_answers_are_left_as_they_are(header):
    page = [("content-type", "text/html; charset=utf-8")]
    assert (script.fits(200, page), script.fits(200, [*page, header])) == (True, False)
