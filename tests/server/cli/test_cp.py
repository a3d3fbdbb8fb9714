import asyncio
import os
import pty
import random

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as FakeGateway

from tests.support.common.server import ROOST, run_cli

pytestmark = pytest.mark.e2e


def snapshot(folder):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return (path.read_bytes(), path.stat().st_mode & 0o700) if path.is_file() else "folder"

    return {path.relative_to(folder): describe(path) for path in folder.rglob("*")}


async def cp_against(answer, *arguments, cwd):
    """Run `roost cp` against a gateway that answers every request with `answer`."""
    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    async with FakeGateway(app) as gateway:
        env = os.environ | {"ROOST_URL": str(gateway.make_url("")), "ROOST_TOKEN": "token"}
        return await run_cli("cp", *arguments, env=env, cwd=cwd)


async def test_a_tree_goes_there_and_back_unchanged(server, ada, box, tmp_path):
    tree = tmp_path / "tree"
    (tree / "sub/empty").mkdir(parents=True)
    (tree / "sub/my shot é+%20#?.png").write_bytes(random.Random(1).randbytes(3_000_000))
    (tree / os.fsdecode(b"caf\xe9")).write_bytes(b"")
    (tree / "~").write_text("#!/bin/sh\r\n")
    (tree / "~").chmod(0o755)
    (tree / "link").symlink_to("sub")
    for arguments in [("tree", ":"), (":tree", "back"), ("tree/.", ":"), (":tree/sub", ":tree/~", "both/")]:
        done = await server.cli("cp", *arguments, user=ada, cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "")
    assert snapshot(box.home / "tree") == snapshot(tmp_path / "back") == snapshot(tree)
    assert (box.home / "~").read_bytes() == (tmp_path / "both/~").read_bytes() == b"#!/bin/sh\r\n"
    assert snapshot(tmp_path / "both/sub") == snapshot(tree / "sub")


async def test_what_cannot_be_copied_is_named_and_the_rest_is_copied(server, ada, box, tmp_path):
    (tmp_path / "good").write_text("fine")
    os.mkfifo(tmp_path / "pipe")
    with open(tmp_path / "huge", "wb") as huge:
        huge.truncate(2 * 1024**3 + 1)
    done = await server.cli("cp", "missing", "pipe", "huge", "good", ":in/", user=ada, cwd=tmp_path)
    assert done.returncode == 1
    assert [line.split()[1].strip(":") for line in done.stderr.splitlines()] == ["missing", "pipe", "huge"]
    assert os.listdir(box.home / "in") == ["good"]
    assert "Exactly one side" in (await server.cli("cp", "good", "other", user=ada, cwd=tmp_path)).stderr


async def test_progress_shows_on_a_terminal(server, ada, tmp_path):
    (tmp_path / "f").write_bytes(bytes(2_000_000))
    ours, theirs = pty.openpty()
    env = server.environment(ada) | {"TERM": "xterm", "COLUMNS": "100"}
    process = await asyncio.create_subprocess_exec(*ROOST, "cp", tmp_path / "f", ":", env=env, stderr=theirs)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal:
        while b"2.0/2.0 MB" not in shown:
            shown += await asyncio.to_thread(terminal.read, 4096)
        assert await process.wait() == 0
    assert b"1 file" in shown


async def test_a_hostile_machines_names_do_not_lead_out_of_the_destination(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "victim").write_text("mine")

    def entry(name, kind="file", link=None):
        return {"name": name, "kind": kind, "size": 4, "modified": 0, "mode": 0o6777, "link": link}

    top = [
        *(entry(name) for name in ("../outside/victim", str(outside / "victim"), "a\0b", "\x1b[2J/", "good")),
        entry("..", "folder"),
        entry("door", "folder", link=str(outside)),
        entry("door", "folder"),
        entry("twin"),
        entry("twin", link=str(outside / "victim")),
    ]

    async def answer(request):
        path = request.query["path"]
        if request.path.endswith("/entry"):
            return web.json_response({"path": "/", "entry": entry("../outside", "folder")})
        if request.path.endswith("/files"):
            entries = top if path == "src" else [entry("victim")]
            return web.json_response({"path": "/", "home": "/", "entries": entries})
        return web.Response(text="evil")

    (tmp_path / "dst").mkdir()
    done = await cp_against(answer, ":src", "dst", cwd=tmp_path)
    assert (done.returncode, len(done.stderr.splitlines()), "\x1b" in done.stderr) == (1, 6, False)
    assert sorted(os.listdir(tmp_path)) == ["dst", "outside"]
    assert (os.listdir(outside), (outside / "victim").read_text()) == (["victim"], "mine")
    assert (tmp_path / "dst/src/good").read_text() == "evil"
    assert (tmp_path / "dst/src/good").stat().st_mode & 0o7000 == 0


async def test_a_download_that_is_cut_leaves_the_old_file(tmp_path):
    async def answer(request):
        if request.path.endswith("/entry"):
            entry = {"name": "f", "kind": "file", "size": 9, "modified": 0, "mode": 0o644}
            return web.json_response({"path": "/f", "entry": entry})
        response = web.StreamResponse(headers={"Content-Length": "9"})
        await response.prepare(request)
        await response.write(b"half")
        request.transport.close()
        return response

    (tmp_path / "f").write_text("old")
    done = await cp_against(answer, ":f", ".", cwd=tmp_path)
    assert (done.returncode, "cut off" in done.stderr) == (1, True)
    assert (os.listdir(tmp_path), (tmp_path / "f").read_text()) == (["f"], "old")


async def test_files_and_folders_keep_their_times_both_ways(server, ada, box, tmp_path):
    (tmp_path / "tree/sub").mkdir(parents=True)
    deep = f"sub/{'é' * 120}"
    for index in range(130):  # Their names take more than one request.
        (tmp_path / f"tree/{deep}{index}").touch()
    paths = [tmp_path / "tree", *(tmp_path / "tree").rglob("*")]
    times = {path.relative_to(tmp_path / "tree"): 1_000_000_000.25 + index for index, path in enumerate(paths)}
    for path, modified in times.items():
        os.utime(tmp_path / "tree" / path, (0, modified))
    for arguments in [("tree", ":"), (":tree", "back")]:
        done = await server.cli("cp", *arguments, user=ada, cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "")
    for copy in (box.home / "tree", tmp_path / "back"):
        assert {path: (copy / path).stat().st_mtime for path in times} == times
