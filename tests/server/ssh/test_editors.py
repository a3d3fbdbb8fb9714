"""Real programs that install themselves in a machine over SSH, by the block that `roost ssh-config` writes."""

import asyncio
import json
import os
import shlex
import subprocess
import tarfile
from pathlib import Path

import aiohttp
import pytest

from roost_server.settings import cache_dir
from tests.support.common.programs import conda_program
from tests.support.common.server import free_port
from tests.support.common.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

MUTAGEN = "github.com/mutagen-io/mutagen@v0.18.1"
# As Remote-SSH does it: a script on the standard input of a shell, which stays open while the editor is.
START_EDITOR = b"""
editor/bin/node editor/share/code-server/out/node/entry.js --auth none --socket /tmp/editor.sock \
    --disable-telemetry --disable-update-check > editor.log 2>&1 < /dev/null &
until [ -S /tmp/editor.sock ]; do kill -0 $! || { cat editor.log; exit; }; sleep 0.1; done; echo started
"""


async def test_code_server_installs_itself_and_is_still_there_after_a_lost_connection_and_a_sleep(laptop, box):
    prefix = Path(await asyncio.to_thread(conda_program, "code-server=4.114.0", "code-server")).parents[1]
    await laptop.roost("ssh-config", "--install")
    parts = ("bin/node", "lib", "share/code-server")
    await laptop.run("rsync", "-aR", *(f"{prefix}/./{part}" for part in parts), "roost:editor")
    async with laptop.start("ssh", "-T", "roost", "bash") as client:
        client.stdin.write(START_EDITOR + b"echo $$\n")
        assert await client.stdout.readline() == b"started\n"
        shell = int(await client.stdout.readline())
    await eventually(lambda: box.sh(f"[ -e /proc/{shell} ] || echo gone"))
    await box.machine.sleep()

    port = free_port()
    async with laptop.start("ssh", "-L", f"127.0.0.1:{port}:/tmp/editor.sock", "roost", "echo up; cat") as client:
        await client.stdout.readline()
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as browser:
            async with browser.get("/?folder=/home/user") as page:
                assert "vscode-workbench-web-configuration" in await page.text()
            socket = await browser.ws_connect("/?reconnectionToken=a&reconnection=false")  # It ignores a close frame.
            assert await socket.receive_bytes()


async def test_ansible_uploads_and_runs_its_modules_over_one_shared_connection(laptop, box, tmp_path_factory):
    ansible = await asyncio.to_thread(conda_program, "ansible-core", "ansible")
    await laptop.roost("ssh-config", "--install")
    (laptop.folder / "note").write_text("Over SSH")
    shared = ("-o", f"ControlPath={tmp_path_factory.mktemp('control')}/s")
    laptop.variables |= {"ANSIBLE_SSH_ARGS": f"-F '{laptop.config}' {' '.join(shared)}", "LC_ALL": "C.UTF-8"}
    async with laptop.start("ssh", "-M", *shared, "roost", "echo up; cat") as master:
        await master.stdout.readline()
        task = json.dumps({"src": "note", "dest": "~/my note"})
        await laptop.run(ansible, "all", "-i", "roost,", "-m", "copy", "-a", task)
    assert (box.home / "my note").read_text() == "Over SSH"


def build_mutagen():
    """From its Go module. Its agent goes in the archive that it expects beside itself."""
    folder = cache_dir() / "test-programs" / MUTAGEN.rpartition("/")[2]
    if not (bundle := folder / "mutagen-agents.tar.gz").exists():
        go = conda_program("go-nocgo", "go")
        source = json.loads(subprocess.check_output([go, "mod", "download", "-json", MUTAGEN], cwd="/"))["Dir"]
        programs = ("./cmd/mutagen", "./cmd/mutagen-agent")
        build = [go, "build", "-tags=mutagencli,mutagenagent", "-o", f"{folder}/", *programs]
        subprocess.run(build, check=True, cwd=source, env=os.environ | {"CGO_ENABLED": "0"})
        platform = "_".join(subprocess.check_output([go, "env", "GOOS", "GOARCH"], text=True).split())
        with tarfile.open(folder / "draft", "w:gz", compresslevel=1) as archive:
            archive.add(folder / "mutagen-agent", platform)
        (folder / "draft").rename(bundle)
    return folder / "mutagen"


async def test_mutagen_installs_its_agent_and_syncs_both_ways_before_and_after_a_sleep(laptop, box, tmp_path_factory):
    mutagen = await asyncio.to_thread(build_mutagen)
    await laptop.roost("ssh-config", "--install")
    data = tmp_path_factory.mktemp("m")
    for name in ("ssh", "scp"):  # They would look for their settings in the account's home, whatever HOME says.
        (data / name).write_text(f'#!/bin/sh\nexec {shlex.join([name, "-F", str(laptop.config)])} "$@"\n')
        (data / name).chmod(0o755)
    laptop.variables |= dict.fromkeys(("MUTAGEN_DATA_DIRECTORY", "MUTAGEN_SSH_PATH"), str(data))
    laptop.variables["MUTAGEN_DISABLE_AUTOSTART"] = "1"
    (here := laptop.folder / "project").mkdir()
    (here / "up").write_text("From the laptop")
    async with laptop.start(mutagen, "daemon", "run"):
        await eventually((data / "daemon/daemon.sock").exists)
        await laptop.run(mutagen, "sync", "create", "--name=work", here, "roost:project")
        await laptop.run(mutagen, "sync", "flush", "work")
        assert await box.sh("cat project/up; ls .mutagen/agents") == "From the laptop0.18.1\n"
        await box.machine.sleep()
        await box.sh("printf 'From the machine' > project/down")
        await eventually((here / "down").exists)
        assert (here / "down").read_text() == "From the machine"
        await laptop.run(mutagen, "sync", "terminate", "work")
