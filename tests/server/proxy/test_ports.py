"""Other ports than 443, from a real machine: approvals, refusals, and the ways in which a connection can end."""

import asyncio
import contextlib
import hashlib
import socket
import struct

import pytest

from roost_vm.tasks import Tasks
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e
POLICY, LOG = "/api/v1/egress/policy", "/api/v1/egress/log"
BLOB = bytes(range(256)) * 20_000


class Peer:
    """A server that speaks first. The first line that it gets says how it goes on."""

    def __init__(self):
        self.uploads = asyncio.Queue()

    async def serve(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            writer.write(b"hello\n")
            match await reader.readline():
                case b"digest\n":
                    writer.write(hashlib.sha256(await reader.read()).hexdigest().encode())
                case b"listen\n":
                    writer.write_eof()
                    self.uploads.put_nowait(await reader.read())
                case b"reset\n":
                    writer.get_extra_info("socket").setsockopt(
                        socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                    )
                case line:
                    writer.write(line)
                    await reader.read()


@pytest.fixture
def peer():
    return Peer()


@pytest.fixture
async def server_settings(upstreams, peer):
    async with Tasks() as tasks:
        listener = await asyncio.start_server(lambda *ends: tasks.spawn(peer.serve(*ends)), "127.0.0.1", 0)
        with contextlib.closing(listener):
            for name in ("a.test:7000", "b.test:7000", "a.test:25", "a.test:80"):
                upstreams.name(name, listener.sockets[0].getsockname()[1])
            yield upstreams.settings


def program(body, host="a.test", port=7000):
    return f"""python3 - <<'END'
import socket
peer = socket.create_connection(("{host}", {port}))
lines = peer.makefile("rb")
assert lines.readline() == b"hello\\n"
{body}
END"""


def greeting(host="a.test", port=7000):
    return f"head -n1 < /dev/tcp/{host}/{port}"


async def test_either_end_can_finish_first_and_a_reset_stays_one(inside, ada, peer):
    await ada.patch(POLICY, {"allow": {"add": ["a.test:7000"]}})
    blob = "bytes(range(256)) * 20_000"
    digest = f"peer.sendall(b'digest\\n' + {blob}); peer.shutdown(socket.SHUT_WR); print(lines.read().decode())"
    assert await inside.sh(program(digest)) == hashlib.sha256(BLOB).hexdigest() + "\n"
    await inside.sh(program(f"peer.sendall(b'listen\\n'); assert lines.read() == b''; peer.sendall({blob})"))
    assert await peer.uploads.get() == BLOB
    assert "ConnectionResetError" in (await inside.run(program("peer.sendall(b'reset\\n'); lines.read()"))).err
    uploaded = (await ada.get(LOG))[1]
    assert (uploaded["host"], uploaded["port"], uploaded["sent_bytes"]) == ("a.test", 7000, len(BLOB) + 7)

    await ada.put("/api/v1/secrets/key", {"value": "real", "hosts": ["a.test"]})
    echo = program("peer.sendall(b'authorization: roost-placeholder-key\\n'); print(lines.readline())", port=80)
    assert "roost-placeholder-key" in await inside.sh(echo)

    waiting = asyncio.create_task(inside.run(program("peer.sendall(b'stay\\n'); lines.read()")))

    async def is_open():
        return (newest := (await ada.get(LOG))[0])["port"] == 7000 and newest["sent_bytes"]

    await eventually(is_open)
    await ada.patch(POLICY, {"deny": {"add": ["*:7000"]}})
    assert "ConnectionResetError" in (await waiting).err
    assert "`roost egress forget '*:7000'`" in (await ada.get(LOG))[0]["reason"]


async def test_a_port_becomes_an_approval_for_that_name_and_port_alone(server, inside, ada):
    async def decided(host, allow):
        connecting = asyncio.create_task(inside.run(greeting(host)))
        [approval] = await eventually(lambda: ada.get("/api/v1/approvals"))
        assert approval["title"] == f"Let your machine reach {host}:7000"
        await ada.post(f"/api/v1/approvals/{approval['id']}", {"allow": allow})
        return await connecting

    assert (await decided("a.test", allow=True)).out == "hello\n"
    assert (await ada.get(POLICY))["user"]["allow"] == ["a.test:7000"]
    assert "Connection reset" in (await decided("b.test", allow=False)).err
    refusal = (await ada.get(LOG))[0]
    assert (refusal["outcome"], refusal["allowance"]) == ("refused", "b.test:7000")
    assert "`roost egress allow b.test:7000`" in refusal["reason"]
    await ada.patch(POLICY, {"allow": {"add": ["b.test:7000", "*:25"]}})
    assert (await ada.get(LOG))[0]["allowance"] == ""

    address = (await inside.sh("getent hosts b.test")).split()[0]
    await (await inside.machine()).sleep()
    await inside.sh("for number in $(seq 20); do getent hosts $number.test; done")
    assert await inside.sh(greeting(address)) == "hello\n"
    assert (await ada.get(LOG))[0]["host"] == "b.test"
    assert "stands for no name" in (await inside.curl("http://198.18.0.1:7000/"))[1]

    assert "port 25 is closed" in (await inside.curl("http://a.test:25/"))[1]
    await server.restart(egress_allow="a.test:25")
    assert await inside.sh(greeting(port=25)) == "hello\n"
    await server.restart(egress_https_only=True)
    assert "only port 443" in (await inside.curl("http://a.test/"))[1]


async def test_a_machines_own_servers_keep_their_ports_and_get_no_outside_connection(inside, ada):
    await ada.patch(POLICY, {"allow": {"add": ["a.test:7000"]}})
    own = """own = [socket.create_server(("0.0.0.0", port)) for port in (80, 443, 7000)]
assert socket.create_connection(("a.test", 7000)).recv(6) == b"hello\\n"
socket.create_connection(("localhost", 7000)); own[2].accept()"""
    await inside.sh(program(own))


async def test_remotes_that_work_by_a_token_turn_to_ssh_only_when_their_host_is_named(inside, ada):
    remotes = "for host in github.com gitlab.com; do git ls-remote --get-url git@$host:a/b; done"
    await ada.put("/api/v1/secrets/github", {"value": "token"})
    await ada.patch(POLICY, {"allow": {"add": ["*:22"]}})
    assert (await inside.sh(remotes)).split() == ["https://github.com/a/b", "git@gitlab.com:a/b"]
    await ada.patch(POLICY, {"allow": {"add": ["github.com:22"], "remove": ["*:22"]}})
    assert (await inside.sh(remotes)).split() == ["git@github.com:a/b", "https://gitlab.com/a/b"]


@pytest.mark.slow
async def test_a_sleep_resets_an_open_connection_and_a_wildcard_is_no_name(inside, ada):
    await ada.patch(POLICY, {"allow": {"add": ["a.test:7000"]}})
    waiting = program("peer.sendall(b'stay\\n'); lines.readline(); open('ready', 'w'); lines.read()")
    await inside.sh("cat > wait; bash wait > outcome 2>&1 & until [ -e ready ]; do sleep 0.05; done", waiting.encode())
    await (await inside.machine()).sleep()
    await eventually(lambda: inside.sh("grep ConnectionResetError outcome || true"))

    star = """python3 - <<'END'
import socket
with socket.socket(type=socket.SOCK_DGRAM) as names:
    names.sendto(bytes([0, 1, 1, 0, 0, 1, *[0] * 6]) + b"\\1*\\4test\\0\\0\\1\\0\\1", ("192.0.2.1", 53))
    print(socket.inet_ntoa(names.recv(512)[-4:]))
END"""
    assert "not a host name" in (await inside.curl(f"http://{(await inside.sh(star)).strip()}:7000/"))[1]
    assert await ada.get("/api/v1/approvals") == []
