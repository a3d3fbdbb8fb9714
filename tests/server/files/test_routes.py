import asyncio
import codecs
import hashlib
import io
import posixpath
import random
import tarfile

import aiohttp
import pytest

from roost_server.files import shapes
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e

FILES = "/api/v1/files"
CONTENT = "/api/v1/files/content"
TEXT = "/api/v1/files/text"


async def names(user, path="~"):
    return [entry["name"] for entry in (await user.get(FILES, params={"path": path}))["entries"]]


async def test_browsing_wakes_the_machine_and_shows_every_kind_of_entry(box, ada):
    await box.sh(
        "mkdir -p d/sub; cd d; echo hi > a; ln -s sub link; ln -s gone broken; mkfifo pipe; > $(printf 'z\\351')"
    )
    await box.machine.sleep()
    listing = await ada.get(FILES, params={"path": "~/d"})
    assert (listing["path"], listing["home"]) == (f"{box.machine.home}/d", box.machine.home)
    *entries, odd = listing["entries"]
    assert [(each["name"], each["kind"], each["link"]) for each in entries] == [
        ("a", "file", None),
        ("broken", "other", "gone"),
        ("link", "folder", "sub"),
        ("pipe", "other", None),
        ("sub", "folder", None),
    ]
    assert (await ada.get(TEXT, params={"path": f"d/{odd['name']}"}))["text"] == ""
    for path, status, words in [
        ("d/none", 404, "There is no"),
        ("d/pipe", 400, "not a regular file"),
        ("d", 400, "is a folder"),
        ("a\0b", 400, "NUL"),
    ]:
        error = await ada.refused("GET", CONTENT, params={"path": path})
        assert (error.status, words in error.message) == (status, True)


async def test_a_long_listing_comes_in_pages(box, ada):
    await box.sh("mkdir many; cd many; seq -w 1100 | xargs touch")
    first = await ada.get(FILES, params={"path": "many"})
    second = await ada.get(FILES, params={"path": "many", "after": first["next"]})
    assert [each["name"] for each in first["entries"] + second["entries"]] == [f"{n:04}" for n in range(1, 1101)]
    assert second["next"] is None


async def test_making_moving_and_removing_never_loses_more_than_was_asked(box, ada):
    await ada.post(f"{FILES}/folders", {"path": "p/q"})
    await box.put("p/one", b"1")
    await box.put("p/two", b"2")
    assert (await ada.refused("POST", f"{FILES}/move", {"path": "p/one", "to": "p/two"})).status == 409
    await ada.post(f"{FILES}/move", {"path": "p/one", "to": "p/q/moved"})
    await ada.post(f"{FILES}/links", {"path": "p/link", "to": "q"})
    await ada.delete(FILES, params={"path": "p/link", "recursive": "true"})
    assert "not empty" in (await ada.refused("DELETE", FILES, params={"path": "p/q"})).message
    assert (await ada.refused("DELETE", FILES, params={"path": "p/..", "recursive": "true"})).status == 403
    assert await names(ada, "p/q") == ["moved"]
    await ada.delete(FILES, params={"path": "p/q", "recursive": "true"})
    assert await names(ada, "p") == ["two"]


async def test_an_edit_keeps_the_format_the_mode_and_the_link(box, ada):
    await box.put("real.txt", codecs.BOM_UTF8 + b"one\r\ntwo\r\n", mode="750")
    await box.sh("ln -s real.txt link.txt")
    opened = await ada.get(TEXT, params={"path": "link.txt"})
    assert (opened["text"], opened["newline"]) == ("one\ntwo\n", "crlf")
    saved = await ada.put(TEXT, opened | {"text": "one\n"})
    await ada.put(TEXT, saved | {"text": "one\né\n"})
    assert (box.home / "real.txt").read_bytes() == codecs.BOM_UTF8 + "one\r\né\r\n".encode()
    assert await box.sh("stat -c %a real.txt; readlink link.txt") == "750\nreal.txt\n"


async def test_a_save_does_not_overwrite_what_changed_meanwhile(box, ada):
    opened = await ada.put(TEXT, {"path": "notes", "text": "first"})
    assert (await ada.refused("PUT", TEXT, {"path": "notes", "text": "new file"})).status == 409
    saves = await asyncio.gather(*(ada.put(TEXT, opened | {"text": text}) for text in "abc"), return_exceptions=True)
    [won] = [each for each in saves if isinstance(each, dict)]
    assert [each.status for each in saves if each is not won] == [409, 409]
    assert (box.home / "notes").read_text() == won["text"]
    await box.sh("rm notes")
    assert "was removed" in (await ada.refused("PUT", TEXT, won)).message
    await box.sh("truncate -s 2M big")
    assert "limit of 1 MiB" in (await ada.refused("GET", TEXT, params={"path": "big"})).message


async def test_an_upload_arrives_whole_and_can_leave_a_namesake_alone(box):
    data = random.Random(1).randbytes(8_000_000)
    await box.put("uploads/my shot é.png", b"older")
    written = await box.put("uploads/my shot é.png", io.BytesIO(data), existing="rename")
    assert written["path"] == f"{box.machine.home}/uploads/my shot é (2).png"
    assert (await box.sh("sha256sum uploads/*2*")).split()[0] == written["sha256"] == hashlib.sha256(data).hexdigest()
    assert (box.home / "uploads/my shot é.png").read_bytes() == b"older"


@pytest.mark.parametrize("cause", ["the client goes", "the machine sleeps", "the device is revoked"])
async def test_a_cut_upload_leaves_the_old_file_and_no_litter(server, box, ada, cause):
    await box.put("d/f", b"old")
    drafts = f"ls -l /proc/[0-9]*/fd 2>/dev/null | grep -c {box.machine.home}/d/ || true"

    async def drafts_are(count):
        return int(await box.sh(drafts)) == count

    _, writer = await asyncio.open_connection("127.0.0.1", server.parts.site.port)
    head = f"PUT {CONTENT}?path=d/f HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {ada.token}\r\n"
    writer.write(f"{head}Content-Length: 200000\r\n\r\n".encode() + bytes(100_000))
    await eventually(lambda: drafts_are(1))
    if cause == "the client goes":
        writer.close()
    elif cause == "the machine sleeps":
        await box.machine.sleep()
    else:
        [device] = await server.parts.accounts.devices(ada.id)
        await server.parts.accounts.revoke(ada.id, device.id)
    await eventually(lambda: drafts_are(0))
    writer.close()
    assert await box.sh("ls -A d; cat d/f") == "f\nold"


async def test_an_upload_over_the_limit_is_refused_even_with_no_length(box, ada, monkeypatch):
    async def chunks():
        yield bytes(1001)

    assert shapes.MAX_UPLOAD_BYTES == 2 * 1024**3
    monkeypatch.setattr(shapes, "MAX_UPLOAD_BYTES", 1000)
    await box.put("f", bytes(1000))
    for data in (bytes(1001), chunks()):
        error = await ada.refused("PUT", CONTENT, data=data, params={"path": "f"})
        assert (error.status, "upload limit" in error.message) == (413, True)
    assert (box.home / "f").stat().st_size == 1000
    assert (await ada.refused("PUT", CONTENT, data=b"x", params={"path": "/usr/x"})).status == 403


async def test_a_download_link_works_once_and_is_never_rendered(server, box, ada):
    name = 'a"\r\nX-Evil: é.html'
    await box.put(name, b"<script>alert(1)</script>")
    url = (await ada.post(f"{FILES}/downloads", {"path": name}))["url"]
    async with server.anonymous.raw("GET", url) as response:
        assert await response.read() == b"<script>alert(1)</script>"
    assert response.content_type == "application/octet-stream"
    assert (response.content_disposition.type, response.content_disposition.filename) == (
        "attachment",
        'a"__X-Evil: é.html',
    )
    assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert "sandbox" in response.headers["Content-Security-Policy"]
    assert (await server.anonymous.refused("GET", url)).status == 401


async def test_a_folder_downloads_as_an_archive(server, box, ada):
    await box.put("-odd/inner/f", b"deep")
    url = (await ada.post(f"{FILES}/downloads", {"path": "-odd"}))["url"]
    with tarfile.open(fileobj=io.BytesIO(await server.anonymous.get(url))) as archive:
        assert archive.extractfile("./-odd/inner/f").read() == b"deep"


async def test_a_download_that_breaks_off_does_not_look_whole(box, ada):
    await box.sh("truncate -s 1G big")
    async with ada.raw("GET", CONTENT, params={"path": "big"}) as response:
        await box.sh("truncate -s 0 big")
        with pytest.raises(aiohttp.ClientError):
            await response.read()


async def test_another_user_cannot_name_this_machine(server, box):
    bob = await server.user("bob")
    assert (await bob.refused("GET", FILES, params={"machine": box.machine.id})).status == 404


async def test_the_helper_is_started_again_if_the_user_ends_it(box, ada):
    await box.put("d/f", b"x")
    [pid] = (await box.sh("grep -la 'files[.]helper' /proc/[0-9]*/cmdline | cut -d/ -f3")).split()
    await box.sh(f"kill -9 {pid}; while [ -e /proc/{pid} ]; do :; done")
    assert await names(ada, "d") == ["f"]


async def test_a_machine_that_is_only_a_terminal_says_so(ada):
    await ada.post("/api/v1/machines", {"name": "pi", "kind": "ws-term"})
    assert "no files" in (await ada.refused("GET", f"{FILES}?machine=pi")).message
    assert "no ports" in (await ada.refused("POST", "/api/v1/previews?machine=pi", {"port": 80})).message


async def test_a_link_to_a_folder_downloads_whole(server, box, ada):
    await box.sh("mkdir -p real/inner; echo deep > real/inner/f; ln -s inner real/own; ln -s real link")
    url = (await ada.post(f"{FILES}/downloads", {"path": "link"}))["url"]
    with tarfile.open(fileobj=io.BytesIO(await server.anonymous.get(url))) as archive:
        members = {posixpath.normpath(member.name): member for member in archive}
        assert archive.extractfile(members["link/inner/f"]).read() == b"deep\n"
        assert members["link/own"].linkname == "inner"


async def test_a_save_that_is_sent_again_is_no_conflict(box, ada):
    await box.put("a.txt", b"one\r\n")
    save = {"path": "a.txt", "text": "two\n", "version": (await ada.get(TEXT, params={"path": "a.txt"}))["version"]}
    assert await ada.put(TEXT, save) == await ada.put(TEXT, save)
    assert (await ada.refused("PUT", TEXT, save | {"text": "three\n"})).status == 409
