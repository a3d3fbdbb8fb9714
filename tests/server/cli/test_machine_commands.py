"""`roost exec`, `status`, `sleep`, `reset`, `checkpoint`, `machine` and `doctor`, as a user runs them."""

import asyncio
import json
import os
import signal
import socket
from subprocess import PIPE

import pytest

from tests.support.clients.machines import sh
from tests.support.common.server import ROOST, run_cli
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e


async def test_exec_passes_input_both_outputs_and_the_status(server, ada):
    data = os.urandom(6 << 20)
    script = 'cat; echo "$PWD $A $1" >&2; exit 7'
    options = ("--cwd", "/tmp", "-e", "A=b=c")
    done = await server.cli("exec", *options, "--", "sh", "-c", script, "sh", "--flag é", user=ada, input=data)
    assert (done.returncode, done.stderr) == (7, "/tmp b=c --flag é\n")
    assert done.stdout == data


async def test_exec_of_a_missing_command_or_machine_gives_one_sentence(server, ada):
    for arguments, status, words in (
        (["no-such"], 127, "no-such: no such command"),
        (["--machine", "x", "true"], 1, "no such machine"),
    ):
        done = await server.cli("exec", *arguments, user=ada)
        assert (done.returncode, done.stderr.count("\n")) == (status, 1)
        assert words in done.stderr


async def test_exec_forwards_an_interrupt_while_its_input_is_still_open(server, ada):
    script = "trap 'echo caught; exit 9' INT; echo ready; while :; do sleep 0.1; done"
    process = await asyncio.create_subprocess_exec(
        *ROOST, "exec", "sh", "-c", script, env=server.environment(ada), stdin=PIPE, stdout=PIPE
    )
    assert await process.stdout.readline() == b"ready\n"
    process.send_signal(signal.SIGINT)
    assert (await process.stdout.read(), await process.wait()) == (b"caught\n", 9)


async def test_exec_into_a_closed_pipe_ends_quietly_and_hangs_the_command_up(server, ada):
    shell = ["sh", "-c", '"$@" | head -n 1', "sh", *ROOST]
    done = await run_cli("exec", "yes", env=server.environment(ada), command=shell)
    assert (done.stdout, done.stderr) == ("y\n", "")
    machine = await server.parts.machines.of(ada.id)

    async def gone():
        return "yes" not in await sh(machine, "cat /proc/[0-9]*/comm 2>/dev/null; true")

    await eventually(gone)


async def test_a_client_that_ignores_the_window_is_cut_off(ada):
    async with ada.socket("/api/v1/exec") as client:
        await client.send_json({"type": "run", "argv": ["sleep", "100"]})
        for _ in range(6):
            await client.send_bytes(bytes(512 * 1024))
        messages = [frame.json() async for frame in client]
    assert messages[-1]["code"] == "too_large"


async def test_status_sleep_checkpoint_and_reset(server, ada):
    async def roost(*arguments):
        done = await server.cli(*arguments, user=ada)
        assert done.returncode == 0, done.stderr
        return done.stdout

    machine = await server.parts.machines.of(ada.id)
    await sh(machine, "touch file")
    assert await roost("sleep") == "main is asleep (sandbox)\n"
    assert json.loads(await roost("status", "--json")).items() >= {"state": "asleep", "driver": "sandbox"}.items()
    assert "no sudo or apt" in await roost("status")
    await roost("checkpoint", "take", "first one")
    assert "first one" in await roost("checkpoint", "list")
    assert "Add --yes" in (await server.cli("reset", user=ada)).stderr
    await roost("reset", "--yes")
    assert await sh(machine, "ls") == ""
    await roost("checkpoint", "rollback", "first one", "--yes")
    assert await sh(machine, "ls") == "file\n"
    assert await roost("sleep", "--cold") == "main is off (sandbox)\n"


async def test_an_admin_sizes_and_lists_machines(server):
    admin = await server.user("root", admin=True)
    assert "takes a number" in (await server.cli("machine", "set", "root", "--vcpus", "two", user=admin)).stderr
    await server.cli("machine", "set", "root", "--memory-mib", "640", "--vcpus", "default", user=admin)
    listed = await server.cli("machine", "list", "--all", user=admin)
    assert listed.stdout.splitlines()[1].split() == ["root", "main", "sandbox", "off", "640"]


async def test_doctor_passes_on_a_working_host_and_names_each_fault_on_a_broken_one(tmp_path):
    env = os.environ | {"ROOST_STATE_DIR": str(tmp_path / "state"), "ROOST_LISTEN": "127.0.0.1:0"}
    done = await run_cli("doctor", "--driver", "sandbox", env=env)
    assert done.returncode == 0, done.stdout
    assert "A trial sandbox started" in done.stdout
    with socket.create_server(("127.0.0.1", 0)) as taken:
        env |= {"PATH": str(tmp_path), "ROOST_LISTEN": f"127.0.0.1:{taken.getsockname()[1]}"}
        done = await run_cli("doctor", "--driver", "sandbox", "--json", env=env)
    missing, port = [finding["text"] for finding in json.loads(done.stdout) if finding["level"] == "error"]
    assert (done.returncode, "bubblewrap" in missing, "port is taken" in port) == (1, True, True)
    assert not (tmp_path / "state").exists()
