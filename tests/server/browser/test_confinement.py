"""Chromium has none of the server's files, no network of its own, and a cap on memory."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from roost_server.browser.actions import files
from roost_vm.drivers.sandbox.cgroups import Cgroups
from roost_vm.errors import RoostError
from tests.support.common.waiting import eventually
from tests.support.stand_ins.shop import HOST, chromium_pid

pytestmark = pytest.mark.timeout(400)

GREEDY = """<script>
const kept = [];
const more = () => {
    if (kept.push(new Uint8Array(100e6).fill(1)) < 15) setTimeout(more, 100);
};
</script><button onclick="more()">More</button>"""


@pytest.mark.browser
async def test_chromium_is_confined(start_server, upstreams, shop, tmp_path):
    # The folder of Chromium's program is bound, so a state folder inside it has to be covered.
    program = tmp_path / "chromium"
    program.write_text(f'#!/bin/sh\nexec {shutil.which("chromium") or shutil.which("chromium-browser")} "$@"\n')
    for path in (program, tmp_path):
        path.chmod(0o755)
    server = await start_server(**upstreams.settings, chromium=str(program), state_dir=tmp_path / "state")
    lease = await server.parts.browser.leases.acquire((await server.user()).id, "default", "write")
    assert await lease.tabs.go(f"https://{HOST}/login") == 200

    process = Path(f"/proc/{chromium_pid()}")
    assert list(server.state_dir.iterdir())
    assert list(Path(f"{process}/root{server.state_dir}").iterdir()) == []
    assert not Path(f"{process}/root{upstreams.ca_file}").exists()
    assert os.readlink(process / "ns/net") != os.readlink("/proc/self/ns/net")
    assert "\nUid:\t0\t" not in (process / "status").read_text()
    assert b"--no-sandbox" not in (process / "cmdline").read_bytes()


@pytest.mark.slow
def test_it_is_confined_for_an_ordinary_user_too(tmp_path):
    as_user = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    test = [sys.executable, "-m", "pytest", f"--basetemp={tmp_path}/own", f"{__file__}::test_chromium_is_confined"]
    subprocess.run([*as_user, *test], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("cgroups", [True, False])
async def test_a_page_cannot_take_more_memory_than_the_cap(start_server, upstreams, shop, monkeypatch, cgroups):
    if not cgroups:
        monkeypatch.setattr(Cgroups, "own", Cgroups)
    shop.pages["/greedy"] = GREEDY
    server = await start_server(**upstreams.settings, browser_memory_mib=800)
    lease = await server.parts.browser.leases.acquire((await server.user()).id, "default", "write")
    await lease.tabs.go(f"https://{HOST}/greedy")
    with contextlib.suppress(RoostError):
        async with lease.acting():
            await (await lease.tabs.current()).get_by_role("button").click()
    assert "memory" in await eventually(lambda: lease.end_reason or " ".join(lease.tabs.take_notes()), 100)


@pytest.mark.parametrize(("script", "reason"), [(None, "which is missing"), ("echo refused >&2; exit 1", "(refused)")])
async def test_without_bubblewrap_there_is_no_browser(start_server, monkeypatch, script, reason):
    ada = await (await start_server(chromium=shutil.which("true"))).user()
    which = shutil.which
    with tempfile.TemporaryDirectory() as folder:  # One that an unprivileged user can enter.
        (broken := Path(folder, "bwrap")).write_text(f"#!/bin/sh\n{script}\n")
        for path in (broken, broken.parent):
            path.chmod(0o755)
        monkeypatch.setattr(shutil, "which", lambda name: script and str(broken) if name == "bwrap" else which(name))
        assert reason in (await ada.get("/api/v1/browser"))["unavailable"]
        assert reason in (await ada.refused("POST", "/api/v1/browser/leases", {})).message


def test_a_link_among_the_downloads_is_not_followed(tmp_path):
    (tmp_path / "private").write_text("the server's own")
    (tmp_path / "download").symlink_to(tmp_path / "private")
    with pytest.raises(RoostError, match="left no file"):
        files.read_download(tmp_path / "download")
