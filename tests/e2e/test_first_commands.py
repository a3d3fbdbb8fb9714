"""What a user's first commands rely on in a machine: whom it trusts, where it installs, and what it finds."""

import shutil
import ssl

import pytest

from roost_vm.link.messages.egress import BUNDLE_VARIABLES
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.egress import Inside
from tests.support.common.waiting import eventually
from tests.support.hosts.vms import QEMU, SANDBOX
from tests.support.stand_ins.model import call, say
from tests.support.stand_ins.registries import static

SYSTEM_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
SLOW_QEMU = pytest.param("qemu", marks=[*QEMU.marks, pytest.mark.slow])
# As nvm's installer leaves it: below the guard of Debian's own .bashrc. It is noisy, too.
INSTALL = r"""
mkdir -p ~/.tool/bin; printf '#!/bin/sh\necho found in $TOOL_HOME\n' > ~/.tool/bin/tool; chmod +x ~/.tool/bin/tool
echo 'export TOOL_HOME=~/.tool; PATH=$TOOL_HOME/bin:$PATH' >> ~/.bashrc
echo 'echo Welcome; echo back >&2; read answer; exec sh' >> ~/.profile
"""
FOUND = "found in /home/user/.tool"


def authorities(pem):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=pem)
    return set(context.get_ca_certs(binary_form=True))


async def wanted(inside):
    public = set(ssl.create_default_context(cafile=SYSTEM_BUNDLE).get_ca_certs(binary_form=True))
    assert len(public) > 50
    return public | authorities(await inside.sh("cat /run/roost/ca.pem"))


@pytest.mark.parametrize("driver", [SANDBOX, SLOW_QEMU])
async def test_every_bundle_and_the_systems_store_hold_the_public_roots_and_roosts(start_server, driver, model):
    server = await start_server(driver=driver, **model_settings(model))
    inside = Inside(server, await server.user())
    for bundle in (SYSTEM_BUNDLE, *(f"${name}" for name in BUNDLE_VARIABLES)):
        assert authorities(await inside.sh(f"cat {bundle}")) >= await wanted(inside), bundle
    await inside.sh("env -i openssl verify -no-CAfile -no-CAstore -CApath /etc/ssl/certs /run/roost/ca.pem")
    if driver == "sandbox" and shutil.which("keytool"):
        listed = await inside.sh("keytool -list -rfc -cacerts -storepass changeit")
        assert authorities(listed) >= await wanted(inside)
    assert (await inside.user.get("/api/v1/machine"))["notice"] is None


@pytest.mark.parametrize("driver", [SLOW_QEMU])
async def test_a_vm_follows_the_servers_authorities_and_says_when_its_store_cannot(start_server, driver, upstreams):
    await upstreams.serve(static({"/": b"hello"}), "example.com")
    extra = authorities(upstreams.ca_file.read_text())
    server = await start_server(driver=driver, **upstreams.settings)
    inside = Inside(server, await server.user())
    assert await inside.sh("sudo update-ca-certificates >&2; env -i curl -sS https://example.com") == "hello"

    await server.restart(upstream_ca=None)
    assert not authorities(await inside.sh("cat /etc/ssl/certs/*.[0c]*")) & extra

    await inside.sh("sudo rm /etc/sudoers.d/roost")
    await server.restart(**upstreams.settings)
    assert authorities(await inside.sh("cat $SSL_CERT_FILE")) >= await wanted(inside) | extra
    assert "apt" in (await inside.user.get("/api/v1/machine"))["notice"]


@pytest.fixture
def server_settings(model):
    return model_settings(model)


@pytest.mark.e2e
async def test_the_agent_ssh_and_exec_find_what_a_terminal_finds(server, ada, model, openssh):
    model.script(
        call("bash", command=INSTALL),
        call("bash", command="tool"),
        call("bash", command="tool > ~/from-a-job", background=True),
        say("done"),
    )
    chat = await Chat.start(ada)
    await chat.turn("Install the tool")
    assert (await chat.results())[1] == ("ok", f"{FOUND}\n")

    async def job_found_it():
        return (await Inside(server, ada).run("cat from-a-job")).out == f"{FOUND}\n"

    await eventually(job_found_it)
    by_ssh = await openssh.run("ssh", "roost", "tool")
    assert (by_ssh.stdout.decode(), by_ssh.stderr) == (f"{FOUND}\n", "")
    assert (await openssh.run("ssh", "-tt", "roost", "tool")).stdout.decode() == f"{FOUND}\r\n"
    by_exec = await server.cli("exec", "-e", "TOOL_HOME=mine", "tool", user=ada)
    assert (by_exec.stdout, by_exec.stderr) == ("found in mine\n", "")

    await openssh.run("rsync", "id.pub", "roost:copy")
    await openssh.run("scp", "-O", "roost:copy", "back")
    assert (openssh.folder / "back").read_text() == (openssh.folder / "id.pub").read_text()
