"""Files, previews and SSH where init and the user are different accounts, in different namespaces."""

import random

import pytest

from tests.support.clients.access import Tab
from tests.support.clients.api import next_message

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


@pytest.fixture
def server_settings():
    return {"driver": "qemu", "preview_ports": "any"}


async def test_files_previews_and_ssh_across_a_snapshot(box, ada, openssh):
    data = random.Random(1).randbytes(1_000_000)
    await box.put("www/data", data)
    assert await box.sh("stat -c %U www/data") == await box.sh("id -un") != "root\n"
    await box.sh("ln -s /etc/shadow shadow")
    assert (await ada.refused("GET", "/api/v1/files/content?path=shadow")).status == 403
    async with ada.feed() as feed:
        await box.sh("cd www; setsid python3 -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1 &")
        event = await next_message(feed, "ports.changed", lambda event: event["opened"])
    assert event["ports"] == [{"port": 8000, "program": "http.server"}]

    await box.machine.sleep()
    async with (await Tab.open(ada, 8000)).request("GET", "/data") as response:
        assert await response.read() == data
    assert await ada.get("/api/v1/files/content?path=www/data") == data
    await openssh.run("scp", "roost:www/data", "copy")
    await openssh.run("rsync", "copy", "roost:again")
    assert (await openssh.run("ssh", "-tt", "roost", "cmp again www/data && tty")).stdout.startswith(b"/dev/pts/")


async def test_forwards_are_the_users_own_and_are_back_after_a_snapshot(box, openssh):
    async with openssh.connect() as connection:

        def greeter(*peer):
            def greet(reader, writer):
                writer.write(b"hello\n")
                writer.close()

            return greet

        await connection.start_server(greeter, "localhost", 9000)
        await connection.start_unix_server(greeter, "/tmp/greeter")
        await box.machine.sleep()
        assert await box.sh("bash -c 'cat < /dev/tcp/localhost/9000'") == "hello\n"
        assert await box.sh("stat -c %U /tmp/greeter") == await box.sh("id -un")
        reader, _ = await connection.open_unix_connection("/tmp/greeter")
        assert await reader.read() == b"hello\n"
