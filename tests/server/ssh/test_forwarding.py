"""-R, Unix sockets, -D and agents, with OpenSSH's own client."""

import asyncio
import contextlib
import random
import re

import asyncssh
import pytest
from aiohttp import web

from roost_server.ssh import connection as visit
from roost_vm.tasks import within
from tests.support.common.server import free_port
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e

DATA = random.Random(2).randbytes(3_000_000)
# Sends its input and ends it, then prints the answer.
CLIENT = """
import socket, sys
where = sys.argv[1]
peer = socket.socket(socket.AF_INET if where.isdigit() else socket.AF_UNIX)
peer.connect(("127.0.0.1", int(where)) if where.isdigit() else where)
peer.sendall(sys.stdin.buffer.read())
peer.shutdown(socket.SHUT_WR)
sys.stdout.buffer.write(peer.makefile("rb").read())
"""


@pytest.fixture
async def server_settings(upstreams):
    async def greet(request):
        return web.Response(text=f"Hello from {request.host}")

    upstreams.name("allowed.test:8443", await upstreams.serve(greet, "allowed.test", "denied.test"))
    return upstreams.settings


@pytest.fixture
async def mirror(openssh, box):
    """A socket on the client's side that answers, once it has read everything, with the same backwards."""

    async def answer(reader, writer):
        writer.write((await reader.read())[::-1])
        writer.close()

    await box.put("client.py", CLIENT.encode())
    with contextlib.closing(await asyncio.start_unix_server(answer, openssh.folder / "mirror")):
        yield openssh.folder / "mirror"


async def test_remote_forwards_listen_in_the_machine_through_sleeps_until_the_connection_ends(openssh, box, mirror):
    forwards = ("-o", "ExitOnForwardFailure=yes", "-R", f"/home/user/my socket:{mirror}", "-R", f"0:{mirror}")
    async with openssh.start("ssh", "-N", *forwards, "roost") as client:
        port = re.search(rb"Allocated port (\d+)", await client.stderr.readline())[1].decode()
        await box.put("data", DATA)
        await box.sh(f"python3 client.py {port} < data | python3 client.py 'my socket' | cmp - data")
        assert await box.sh("stat -c %a 'my socket'") == "600\n"
        assert f":{int(port):04X} " in await box.sh("cat /proc/net/tcp")

        taken = await openssh.run("ssh", "-v", "-N", *forwards[:2], "-R", f"{port}:{mirror}", "roost", status=255)
        assert f"Cannot listen on localhost:{port} in the machine: Address already in use" in taken.stderr

        for cold in (False, True):
            await box.machine.sleep(cold=cold)
            assert await box.sh(f"printf ab | python3 client.py {port}; printf cd | python3 client.py my*") == "badc"
    await eventually(lambda: not (box.home / "my socket").exists())
    await eventually(lambda: box.sh(f"python3 client.py {port} < /dev/null 2>&1 | grep Refused || true"))


async def test_listeners_replace_no_file_are_limited_and_can_be_cancelled(openssh, box, mirror, monkeypatch):
    monkeypatch.setattr(visit, "MAX_LISTENERS_PER_USER", 2)
    async with openssh.connect() as connection:
        for path in ("client.py", "/usr/socket", "x" * 200, "a\0b"):
            with pytest.raises(asyncssh.ChannelListenError):
                await connection.forward_remote_path(path, str(mirror))
        with pytest.raises(asyncssh.ChannelListenError):
            await connection.forward_remote_port_to_path("localhost", 70_000, str(mirror))
        first, _ = [await connection.forward_remote_path(name, str(mirror)) for name in ("one", "two")]
        with pytest.raises(asyncssh.ChannelListenError):
            await connection.forward_remote_path("three", str(mirror))
        first.close()
        await eventually(lambda: not (box.home / "one").exists())
        await connection.forward_remote_path("three", str(mirror))

        # Back out through the listener, which shows a local forward to a Unix socket.
        reader, writer = await connection.open_unix_connection("/home/user/three")
        writer.write(DATA)
        writer.write_eof()
        assert await reader.read() == DATA[::-1]
        with pytest.raises(asyncssh.ChannelOpenError, match="/tmp/absent in the machine: No such file"):
            await connection.open_unix_connection("/tmp/absent")
    assert (box.home / "client.py").read_text() == CLIENT


async def test_a_socks_proxy_reaches_the_machine_and_what_the_policy_allows(openssh, box, ada):
    await ada.patch("/api/v1/egress/policy", {"deny": {"add": ["denied.test"]}})
    port, elsewhere = await box.start_site(), await box.start_site("127.0.0.2")
    socks = free_port()
    async with openssh.start("ssh", "-D", f"127.0.0.1:{socks}", "roost", "echo up; cat") as client:
        await client.stdout.readline()

        async def fetch(url):
            proxy = ("--noproxy", "", "--socks5-hostname", f"127.0.0.1:{socks}")
            return (await openssh.run("curl", "-sSk", *proxy, url)).stdout.decode()

        assert "Hello from the machine" in await fetch(f"http://localhost:{port}")
        assert "Hello from the machine" in await fetch(f"http://127.0.0.2:{elsewhere}")
        assert await fetch("https://allowed.test") == "Hello from allowed.test"
        assert "Hello" not in await fetch("https://denied.test")
        waiting = asyncio.create_task(fetch("https://allowed.test:8443"))
        [approval] = await eventually(lambda: ada.get("/api/v1/approvals"))
        assert "allowed.test:8443" in approval["title"]
        await ada.post(f"/api/v1/approvals/{approval['id']}", {"allow": True})
        assert await waiting == "Hello from allowed.test:8443"

    expected = {
        ("allowed.test", 443, "tunnelled"),
        ("allowed.test", 8443, "tunnelled"),
        ("denied.test", 443, "refused"),
    }

    async def logged():
        return expected == {
            (each["host"], each["port"], each["outcome"]) for each in await ada.get("/api/v1/egress/log")
        }

    await eventually(logged)


async def test_an_agent_is_forwarded_only_when_asked_to_commands_and_to_a_terminal_that_was_there(openssh, box, ada):
    agent = openssh.folder / "agent"
    fingerprint = openssh.key.get_fingerprint().encode()
    async with openssh.start("ssh-agent", "-D", "-a", agent):
        await eventually(agent.exists)
        openssh.variables["SSH_AUTH_SOCK"] = str(agent)
        await openssh.run("ssh-add", "id")
        signing = "ssh-add -L > key.pub && ssh-add -T key.pub && ssh-add -l"
        own = ("-o", f"IdentityAgent={agent}")
        assert (await openssh.run("ssh", *own, "roost", 'echo "[$SSH_AUTH_SOCK]"')).stdout == b"[]\n"
        assert fingerprint in (await openssh.run("ssh", *own, "-A", "roost", signing)).stdout

        await ada.post("/api/v1/terminals", {"name": "main"})
        async with openssh.start("ssh", *own, "-A", "-tt", "roost") as client:
            client.stdin.write(b"ssh-add -l\r")
            await client.stdout.readuntil(fingerprint)
            await box.machine.sleep()
            client.stdin.write(b"ssh-add -L >/dev/null; echo status-$?\r")
            await client.stdout.readuntil(b"status-0")
    await eventually(lambda: not list((box.home / ".cache/roost/ssh").iterdir()))


@pytest.mark.slow
async def test_a_start_up_file_gets_its_own_agent_which_a_forwarded_one_replaces_for_a_while(openssh, box, ada):
    # As a cold boot leaves it: a socket with nothing behind it.
    abandon = "mkdir -p $0; eval $(ssh-agent -a $0/terminal-main); kill -9 $SSH_AGENT_PID"
    await openssh.run("ssh", "roost", f"sh -c '{abandon}' ~/.cache/roost/ssh")
    (box.home / ".bash_profile").write_text(
        '[ -z "$SSH_AUTH_SOCK" ] && eval $(ssh-agent) && ssh-keygen -qN "" -t ed25519 -C inner -f k && ssh-add k\n'
        "PROMPT_COMMAND=\"$PROMPT_COMMAND; \"'echo status-$?'\n"
    )
    agent = openssh.folder / "agent"
    fingerprint = openssh.key.get_fingerprint().encode()
    forwarding = ("-o", f"IdentityAgent={agent}", "-A")

    async def shows(options, typed, expected, host="roost"):
        async with openssh.start("ssh", *options, "-tt", host) as client:
            client.stdin.write(typed + b"\r")
            await within(client.stdout.readuntil(expected), 30)
        await eventually(lambda: not list((box.home / ".cache/roost/ssh").iterdir()))

    async with openssh.start("ssh-agent", "-D", "-a", agent):
        await eventually(agent.exists)
        openssh.variables["SSH_AUTH_SOCK"] = str(agent)
        await openssh.run("ssh-add", "id")
        await shows((), b"ssh-add -l", b"inner (ED25519)")
        await shows(forwarding, b"ssh-add -l", fingerprint)
        await shows((), b"ssh-add -l | tr a-z A-Z", b"INNER (ED25519)")
        await shows((), b': kept; echo "<$_>"', b"<kept>")
        await shows((), b"(exit 7)", b"status-7")
        (box.home / ".bash_profile").write_text("unset PROMPT_COMMAND\n")
        await shows(forwarding, b"ssh-add -l", fingerprint, host="ada+new@roost")
