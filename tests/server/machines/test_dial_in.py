"""Machines that dial in: a real `roost connect`, the ticket of a runner, and a ws-term agent."""

import argparse
import asyncio
import contextlib
import logging
import os
import shlex
from subprocess import DEVNULL, PIPE

import aiohttp
import pytest

from roost_server.machines.dial_in import ws_term
from roost_server.machines.dial_in.tokens import issue_token
from roost_server.machines.states import State
from roost_vm.link.messages.dial import LINK_PATH
from tests.support.clients.api import Api
from tests.support.clients.machines import open_terminal, sh, type_text, wait_for_screen
from tests.support.common.server import ROOST
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e


@pytest.fixture
async def connect(tmp_path, _servers):
    """Starts `roost connect` with `tmp_path` as its home."""
    processes = []

    async def start(url, token, *options, **variables):
        plain = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        env = plain | {"ROOST_URL": url, "ROOST_TOKEN": token, "HOME": str(tmp_path), "SHELL": "/bin/bash"} | variables
        processes.append(
            await asyncio.create_subprocess_exec(*ROOST, "connect", *options, env=env, stdin=DEVNULL, stderr=PIPE)
        )
        return processes[-1]

    yield start
    for process in processes:
        if process.returncode is None:
            process.terminate()
        assert b"Traceback" not in (await process.communicate())[1]


async def invite(user, name="laptop", **fields):
    return await user.post("/api/v1/machines", {"name": name} | fields)


async def connected(server, user, name="laptop"):
    machine = await server.parts.machines.of(user.id, name)
    await machine.next_link()
    return machine


async def test_an_editor_stays_open_through_a_cut_and_a_restart_of_the_gateway(
    server, ada, connect, start_relay, tmp_path
):
    relay = await start_relay(server.url)
    await connect(relay.url, (await invite(ada))["token"])
    machine = await connected(server, ada)
    await open_terminal(machine)
    await type_text(machine, "vim -u NONE -N notes\r")
    await wait_for_screen(machine, "[New]")
    await type_text(machine, "ione ")

    link, relay.refusals_left = machine.link, 3
    relay.cut()
    await link.closed()
    await type_text(await connected(server, ada), "two ")

    await server.restart()
    machine = await connected(server, ada)
    await wait_for_screen(machine, "one two")
    await type_text(machine, "three\x1b:wq\r")
    await eventually(lambda: (tmp_path / "notes").exists() and (tmp_path / "notes").read_text() == "one two three\n")


async def test_with_a_login_it_adds_itself_and_serves_terminals_and_commands(server, ada, connect, attach, tmp_path):
    process = await connect(server.url, ada.token, "--name", "pi")
    assert await process.stderr.readline() == f"Connected to {server.url} as pi.\n".encode()
    machine = await connected(server, ada, "pi")
    views = await ada.get("/api/v1/machines")
    assert [(view["name"], view["state"], view["abilities"]["agent"]) for view in views] == [
        ("main", "off", True),
        ("pi", "awake", False),
    ]
    viewer = await attach(ada, machine=machine.id)
    await viewer.run("pwd")
    await viewer.shows(str(tmp_path))
    assert ada.token not in await sh(machine, "env")
    assert await sh(machine, "wc -c", os.urandom(5 << 20)) == f"{5 << 20}\n"
    for path in ("sleep", "reset"):
        assert (await ada.refused("POST", f"/api/v1/machine/{path}?machine=pi")).status == 409
    bob = await server.user("bob")
    assert (await bob.refused("DELETE", f"/api/v1/machines/{machine.id}")).status == 404

    process.terminate()
    await eventually(lambda: machine.state is State.OFF)
    assert "not connected" in machine.reason


@pytest.mark.parametrize(("method", "path"), [("DELETE", "laptop"), ("POST", "laptop/token")])
async def test_a_revoked_token_disconnects_it_and_it_ends_saying_why(server, ada, connect, method, path):
    process = await connect(server.url, (await invite(ada))["token"])
    await connected(server, ada)
    await ada.request(method, f"/api/v1/machines/{path}")
    assert b"wrong, expired or revoked" in await process.stderr.read()
    assert await process.wait() == 1


async def test_it_dials_through_https_proxy(start_server, connect):
    """Only the proxy knows the gateway's name."""
    server, asked = await start_server(allowed_hosts=["gateway.test"]), []

    async def tunnel(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).split(b" HTTP")[0].decode())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", server.parts.site.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, RuntimeError):
            while data := await reader.read(65536):
                writer.write(data)

    ada, address = await server.user(), f"gateway.test:{server.parts.site.port}"
    with contextlib.closing(await asyncio.start_server(tunnel, "127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        await connect(f"http://{address}", (await invite(ada))["token"], HTTPS_PROXY=url)
        assert await sh(await connected(server, ada), "echo through") == "through\n"
    assert asked == [f"CONNECT {address}"]


async def first_answer(server, token):
    async with Api(server.session, server.url, token).socket(LINK_PATH) as socket:
        return await socket.receive_json()


async def test_each_kind_of_token_opens_only_its_own_door(server, ada):
    token, agent_token = (await invite(ada))["token"], (await invite(ada, "old", kind="ws-term"))["token"]
    assert (await first_answer(server, token))["type"] == "welcome"
    for wrong in (ada.token, agent_token, token + "x"):
        assert (await first_answer(server, wrong))["code"] == "token_refused"
    assert (await Api(server.session, server.url, token).refused("GET", "/api/v1/machines")).status == 401
    assert await close_code(server, f"{server.url}{ws_term.PATH}?token={token}&role=agent") == ws_term.BAD_TOKEN
    assert not any(token.encode() in path.read_bytes() for path in server.state_dir.glob("roost.db*"))
    await server.parts.suspend_user(ada.id)
    assert (await first_answer(server, token))["code"] == "forbidden"


async def test_a_ticket_works_once_and_is_exchanged_for_a_lasting_token(server, ada):
    machine = await server.parts.machines.of(ada.id)
    ticket = await issue_token(machine, seconds=600)
    answers = await asyncio.gather(first_answer(server, ticket), first_answer(server, ticket))
    refused, welcomed = sorted(answers, key=lambda answer: answer["type"])
    assert refused["code"] == "token_refused"
    assert await first_answer(server, welcomed["token"]) == {"type": "welcome", "name": "main", "token": None}
    assert (await first_answer(server, await issue_token(machine, seconds=-1)))["code"] == "token_refused"


async def close_code(server, url):
    async with server.session.ws_connect(url) as socket:
        await socket.receive()
        return socket.close_code


def dialled_by(invitation):
    """The agent wants an address and `--token`, and adds the query itself."""
    parser = argparse.ArgumentParser()
    parser.error = pytest.fail
    parser.add_argument("url")
    parser.add_argument("--token", required=True)
    given = parser.parse_args(shlex.split(invitation["command"].removeprefix("uv run agent.py ")))
    return f"{given.url}?token={given.token}&role=agent"


async def test_a_ws_term_agent_is_one_terminal(server, ada, attach, caplog, monkeypatch):
    """The agent is played here from its protocol: PTY bytes both ways, and `resize` from the server."""
    caplog.set_level(logging.DEBUG)
    invitation = await invite(ada, "old box", kind="ws-term")
    async with server.session.ws_connect(dialled_by(invitation)) as agent:
        await agent.send_bytes(b"first-prompt$ ")
        machine = await connected(server, ada, "old box")
        viewer = await attach(ada, machine=machine.id, cols=50, rows=20)
        await viewer.shows("first-prompt$")
        await viewer.type("ls\r\x03")
        typed, sizes = b"", []
        while typed != b"ls\r\x03" or {"type": "resize", "rows": 20, "cols": 50} not in sizes:
            frame = await agent.receive()
            typed += frame.data if frame.type is aiohttp.WSMsgType.BINARY else b""
            sizes += [frame.json()] if frame.type is aiohttp.WSMsgType.TEXT else []
        await agent.send_bytes("\r\nnaïve.txt".encode())
        await (await attach(ada, machine=machine.id)).shows("naïve.txt")
        assert await close_code(server, dialled_by(invitation)) == ws_term.BUSY
        assert "one terminal" in (await server.cli("exec", "--machine", "old box", "ls", user=ada)).stderr
    await eventually(lambda: machine.state is State.OFF)

    monkeypatch.setattr(ws_term, "TOKEN_SECONDS", -1)
    expired = await ada.post(f"/api/v1/machines/{machine.id}/token")
    for url in map(dialled_by, (invitation, expired)):
        assert await close_code(server, url) == ws_term.BAD_TOKEN
    assert invitation["token"] not in caplog.text
