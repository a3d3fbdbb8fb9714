import asyncio
import random
import socket

import asyncssh
import pytest

from roost_server.http.throttle import MAX_FAILURES
from roost_server.ssh import connection as visit
from roost_server.ssh import listener
from roost_server.ssh.settings import SshSettings
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e

DATA = random.Random(1).randbytes(5_000_000)


async def test_a_command_passes_on_its_input_output_and_status(openssh):
    done = await openssh.run("ssh", "roost", "cat; echo $0 $PWD >&2; exit 7", input=DATA, status=7)
    assert (done.stdout == DATA, done.stderr) == (True, "/bin/bash /home/user\n")
    assert (await openssh.run("ssh", "-T", "roost", input=b"echo $((6*7))\n")).stdout.endswith(b"42\n")


async def test_a_shell_is_a_terminal_that_outlives_its_connection_and_a_sleep(openssh, box, ada):
    async with openssh.start("ssh", "-tt", "ada+work@roost") as first:
        first.stdin.write(b"kept=$((6*7)); echo set-$kept\r")
        await first.stdout.readuntil(b"set-42")
    assert "'work'" in str(await ada.get("/api/v1/terminals"))
    async with openssh.start("ssh", "-tt", "ada+work@roost") as second:
        await second.stdout.readuntil(b"set-42")
        await box.machine.sleep()
        second.stdin.write(b"exit $kept\r")
        assert await second.wait() == 42


@pytest.mark.parametrize("command", [None, "sh"], ids=["shell", "command"])
async def test_a_terminal_has_the_clients_size_and_follows_it(openssh, command):
    async with openssh.connect() as connection:
        process = await connection.create_process(command, term_type="xterm", term_size=(100, 30))
        process.stdin.write("stty size; until stty size | grep '20 60'; do sleep 0.05; done; exit 3\r")
        await process.stdout.readuntil("30 100")
        process.change_terminal_size(60, 20)
        assert (await process.wait()).exit_status == 3


async def test_a_signal_or_a_dropped_connection_ends_a_command(openssh, box):
    async with openssh.connect() as connection:
        process = await connection.create_process("echo up; exec sleep 600")
        await process.stdout.readline()
        process.send_signal("TERM")
        assert (await process.wait()).exit_status == 143
    for options in ("-T", "-tt"):
        async with openssh.start("ssh", options, "roost", "echo $$; exec sleep 600") as client:
            pid = int(await client.stdout.readline())
        await eventually(lambda pid=pid: box.sh(f"[ -e /proc/{pid} ] || echo gone"))


async def test_scp_sftp_and_rsync_copy_both_ways(openssh, box):
    here = openssh.folder
    (here / "tree/sub").mkdir(parents=True)
    (here / "tree/sub/my shot é.png").write_bytes(DATA)
    await openssh.run("scp", "-r", "tree", "roost:one")
    await openssh.run("sftp", "-b", "-", "roost", input=b"rename one two\nget -r two by-sftp\n")
    await openssh.run("rsync", "-a", "by-sftp/", "roost:three")
    await openssh.run("scp", "-O", "-r", "roost:three", "by-scp")
    await openssh.run("rsync", "-a", "roost:three/", "by-rsync")
    for folder in (box.home / "three", here / "by-scp", here / "by-rsync"):
        assert (folder / "sub/my shot é.png").read_bytes() == DATA


async def test_git_clones_and_pushes(openssh, box):
    await box.sh("git init -q --bare -b main project.git")
    await openssh.run("git", "clone", "roost:project.git", "project")
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    await openssh.run("git", "-C", "project", *author, "commit", "--allow-empty", "-m", "Over SSH")
    await openssh.run("git", "-C", "project", "push", "origin", "HEAD:main")
    assert await box.sh("git -C project.git log --format=%s") == "Over SSH\n"


async def test_connecting_wakes_the_machine_and_localhost_is_the_machine(server, openssh, box):
    port = await box.start_site()
    await box.machine.sleep()
    local = openssh.folder / "l"
    async with openssh.start("ssh", "-N", "-L", f"{local}:localhost:{port}", "roost"):
        await eventually(lambda: box.machine.state == "awake" and local.exists())
        await box.machine.sleep()
        reader, writer = await asyncio.open_unix_connection(local)
        writer.write(b"GET / HTTP/1.0\r\n\r\n")
        assert (await reader.read()).endswith(b"Hello from the machine</h1>")
        writer.close()
    gateway = server.parts.site.port
    refused = await openssh.run("ssh", "-W", f"localhost:{gateway}", "roost", status=255)
    assert "Nothing in the machine listens" in refused.stderr


@pytest.mark.parametrize("cause", ["key", "suspended"])
async def test_removing_the_key_or_suspending_the_user_ends_sessions(server, ada, openssh, cause):
    async with openssh.start("ssh", "roost", "echo in; cat") as client:
        await client.stdout.readline()
        if cause == "key":
            assert (await ada.get("/api/v1/ssh"))["keys"][0]["last_used"]
            await ada.delete(f"/api/v1/ssh/keys/{openssh.key_id}")
        else:
            await server.parts.suspend_user(ada.id)
        assert await client.wait() == 255
        assert cause in (await client.stderr.read()).decode()
    assert "Permission denied" in (await openssh.run("ssh", "roost", "true", status=255)).stderr


async def test_a_key_opens_only_its_users_machine_and_guesses_are_limited(server, openssh, box):
    bob = await server.user("bob")
    assert (await bob.refused("DELETE", f"/api/v1/ssh/keys/{openssh.key_id}")).status == 404
    for _ in range(MAX_FAILURES):
        with pytest.raises(asyncssh.PermissionDenied):
            await openssh.connect(username="bob")
    assert box.machine.state == "off"
    assert "failed logins" in (await openssh.run("ssh", "bob@roost", "true", status=255)).stderr


async def test_many_good_logins_at_once_are_no_failures(openssh):
    async def log_in():
        async with openssh.connect() as connection:
            return (await connection.run("echo hi")).stdout

    assert await asyncio.gather(*(log_in() for _ in range(MAX_FAILURES + 2))) == ["hi\n"] * (MAX_FAILURES + 2)


async def test_a_client_that_grants_a_huge_window_and_stops_reading_is_not_buffered_for(openssh, box, monkeypatch):
    monkeypatch.setattr(visit, "STALL_SECONDS", 1)
    async with openssh.connect() as connection:
        process = await connection.create_process("echo $$; read go; exec yes", window=2**31)
        pid = int(await process.stdout.readline())
        connection._transport.pause_reading()
        process.stdin.write("go\n")
        await eventually(lambda: box.sh(f"[ -e /proc/{pid} ] || echo gone"))
        connection.abort()


async def test_keys_from_the_command_line(server, ada, openssh):
    await ada.delete(f"/api/v1/ssh/keys/{openssh.key_id}")
    saved = openssh.folder / "powershell.pub"
    saved.write_text((openssh.folder / "id.pub").read_text(), encoding="utf-16", newline="\r\n")
    added = await server.cli("ssh-key", "add", saved, user=ada)
    assert f"ssh -p {openssh.port} ada@127.0.0.1" in added.stdout
    host_fingerprint = (await openssh.run("ssh-keygen", "-lf", "known_hosts")).stdout.split()[1].decode()
    assert host_fingerprint in added.stdout
    await server.restart(ssh_listen=f"127.0.0.1:{openssh.port}")
    await openssh.run("ssh", "roost", "true")
    assert "registered already" in (await server.cli("ssh-key", "add", saved, user=ada)).stderr
    assert "was not sent" in (await server.cli("ssh-key", "add", openssh.folder / "id", user=ada)).stderr
    assert openssh.key.get_fingerprint() in (await server.cli("ssh-key", "list", user=ada)).stdout
    assert (await server.cli("ssh-key", "remove", "test key", user=ada)).returncode == 0
    await server.restart(ssh_listen="off")
    assert await ada.get("/api/v1/ssh") == {"command": None, "host_fingerprint": None, "keys": []}


def test_a_taken_default_port_turns_ssh_off_with_a_warning(monkeypatch, caplog):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(listener, "DEFAULT_PORT", taken.getsockname()[1])
        assert listener.bind_door(SshSettings(), "127.0.0.1") is None
    assert "ROOST_SSH_LISTEN" in caplog.text
