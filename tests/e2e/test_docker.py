"""Docker in a VM, with a real registry behind the egress proxy. The tests share one machine, in this order."""

import contextlib
import json
import re

import pytest
import pytest_asyncio
from aiohttp import web

from tests.support.clients.access import Tab
from tests.support.clients.api import new_session
from tests.support.clients.egress import Inside
from tests.support.clients.machines import fork, sh
from tests.support.common.leaks import assert_no_leaks
from tests.support.common.programs import npm_package
from tests.support.common.server import LocalServer
from tests.support.common.waiting import eventually
from tests.support.hosts.vms import PATIENCE_SECONDS, VM
from tests.support.real.image_registry import HOST, image_registry
from tests.support.real.small_roots import busybox_root, copy_programs, installed
from tests.support.stand_ins.registries import static
from tests.support.stand_ins.upstreams import Upstreams

pytestmark = [*VM, pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

IMAGE = f"{HOST}/tools"
POLICY = "/api/v1/egress/policy"
DAEMONS = "pgrep -l 'dockerd|containerd' || true"
# It counts its visits since it started, is slow to listen, and notes that it was asked to end.
SITE = """
    mkdir -p /tmp/cgi-bin; cd /tmp; rm -f visits
    printf '#!/bin/sh\\necho; echo >> ../visits; wc -l < ../visits' > cgi-bin/index.cgi; chmod +x cgi-bin/index.cgi
    trap 'echo asked > /ended; exit' TERM; sleep 3; httpd -f & wait"""

BOT = "echo up >> /home/starts; exec sleep 1d"


async def whoami(request):
    return web.Response(text=request.headers.get("Authorization", "nobody"))


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def machine(tmp_path_factory):
    folder, cli = tmp_path_factory.mktemp("docker"), npm_package("@devcontainers/cli", "0.92.0")
    async with contextlib.AsyncExitStack() as running:
        running.push_async_callback((upstreams := Upstreams(folder)).close)
        registry = await running.enter_async_context(image_registry(folder, upstreams))
        await registry.push(
            "tools", busybox_root(folder / "busybox"), copy_programs(folder / "curl", installed("curl"))
        )
        await upstreams.serve(whoami, "api.example.com")
        await upstreams.serve(static({"/cli.tgz": cli}), "packages.example.com", "containers.dev")
        session = await running.enter_async_context(new_session())
        server = LocalServer(folder / "state", upstreams.settings | {"driver": "qemu", "memory_mib": 1024}, session)
        await server.start()
        running.callback(assert_no_leaks, server.state_dir)
        running.push_async_callback(server.stop)
        inside = Inside(server, await server.user("ada"))
        inside.registry = registry
        yield inside


async def visit(machine, port):
    tab = await Tab.open(machine.user, port)

    async def answer():
        async with tab.request("GET", "/") as response:
            return response.status != 503 and await response.text()  # An emulated boot can outlast one visit.

    return (await eventually(answer, PATIENCE_SECONDS)).strip()


async def test_nothing_runs_before_the_first_use(machine):
    assert "Compose" in await machine.sh("docker compose version")
    assert await machine.sh(f"{DAEMONS}; ls -d /var/lib/docker 2>/dev/null || ip -brief link show type bridge") == ""


async def test_it_needs_no_library_that_an_older_disk_could_lack(machine):
    libraries = "ldd {} 2>/dev/null | awk '/=>/ {{ print $1 }}' | sort -u || true"
    needed = await machine.sh(libraries.format("/opt/roost/system/docker/bin/*"))
    of_apt = await machine.sh(libraries.format("/usr/lib/apt/methods/https /usr/bin/sudo"))
    assert {"libc.so.6"} <= set(needed.split()) <= {*of_apt.split(), "libresolv.so.2"}


async def test_a_daemon_that_cannot_start_says_where_to_look(machine):
    await machine.sh("sudo mkdir -p /etc/docker; echo '{broken' | sudo tee /etc/docker/daemon.json")
    failed = await machine.run("docker ps; cat /var/log/docker.log; sudo rm /etc/docker/daemon.json")
    assert "/var/log/docker.log says why" in failed.err
    assert "/etc/docker/daemon.json" in failed.out

    async def starts():
        return (await machine.run("docker info --format '{{.Driver}} {{.CgroupVersion}}'")).out == "overlay2 2\n"

    await eventually(starts, PATIENCE_SECONDS)


async def test_a_pull_obeys_the_egress_policy(machine):
    await machine.user.put(POLICY, {"mode": "allowlist"})
    assert f"roost egress allow {HOST}" in (await machine.run(f"docker pull {IMAGE}")).err
    await machine.user.put(POLICY, {"mode": "allowlist", "allow": [HOST, "*.example.com"]})
    assert await machine.sh(f"echo hello | docker run -i --rm {IMAGE} tr a-z A-Z") == "HELLO\n"
    assert HOST in (await machine.server.cli("egress", "log", user=machine.user)).stdout


async def test_containers_and_build_steps_trust_roosts_authority_and_images_keep_no_trace(machine):
    await machine.server.cli("secret", "set", "api", "--host", "api.example.com", user=machine.user, input="s3cret")
    ask = "curl -sS https://api.example.com"
    await machine.sh("docker build -q -t built -", f"FROM {IMAGE}\nRUN {ask} > /answer".encode())
    script = f"""
        docker run -d --name idle --init built sleep 1d > /dev/null
        docker exec idle sh -c 'cat /answer; echo; {ask}; echo'
        docker run --rm -e SSL_CERT_FILE=/mine built sh -c 'echo $SSL_CERT_FILE; {ask}'"""
    assert (await machine.sh(script)).splitlines() == ["Bearer s3cret", "Bearer s3cret", "/mine", "Bearer s3cret"]
    layer = "find $(docker inspect -f '{{.GraphDriver.Data.UpperDir}}' built)"
    traces = await machine.sh(f"docker inspect -f '{{{{.Config.Env}}}}' built; sudo {layer}; docker diff idle")
    assert "answer" in traces
    assert not re.search("CERT|roost", traces), traces
    await machine.sh(f"docker tag built {HOST}/built:1; docker push -q {HOST}/built:1")
    assert await machine.registry.tags("built") == ["1"]


async def test_a_memory_limit_ends_its_container_alone_and_raises_no_alarm(machine):
    hungry = await machine.run(f"docker run --name hungry --memory 16m {IMAGE} dd if=/dev/zero of=/dev/null bs=64M")
    assert hungry.status == 137, hungry
    states = await machine.sh("docker inspect -f '{{.State.OOMKilled}} {{.State.Running}}' hungry idle")
    assert states.splitlines() == ["true false", "false true"]
    await machine.sh("sleep 2")  # The guest looks at its kills once a second.
    assert not (await machine.machine()).notice


async def test_the_options_that_compose_files_often_have(machine):
    options = "--privileged --cpus 0.5 --ulimit memlock=-1 --ulimit nofile=1048576 --ulimit nproc=65535 -v ~:/home"
    script = "ulimit -l; cat /sys/fs/cgroup/cpu.max; ip link add mine type dummy; touch /home/roots"
    assert await machine.sh(f"docker run --rm {options} {IMAGE} sh -ec '{script}'; stat -c %U roots") == (
        "unlimited\n50000 100000\nroot\n"
    )


async def test_containers_find_each_other_by_name_and_a_stopped_one_is_not_found(machine):
    script = f"""
        docker network create own > /dev/null; docker network connect own idle
        docker run --rm --network own {IMAGE} sh -c 'curl -sS idle; curl -sS hungry' 2>&1 || true"""
    running, stopped = (await machine.sh(script)).splitlines()
    assert "Failed to connect to idle port 80" in running
    assert "Could not resolve host: hungry" in stopped


async def test_a_published_port_is_a_preview_through_a_sleep_and_a_cold_boot(machine):
    await machine.sh(
        f'docker run -d --name site --restart unless-stopped -p 8080:80 {IMAGE} sh -c "$(cat)"', SITE.encode()
    )
    assert await visit(machine, 8080) == "1"

    async def listed():
        return (await machine.user.get("/api/v1/ports"))["ports"]

    assert await eventually(listed) == [{"port": 8080, "program": "container port 80"}]
    await (await machine.machine()).sleep()
    assert await visit(machine, 8080) == "2"
    await machine.server.cli("sleep", "--cold", user=machine.user)
    assert await visit(machine, 8080) == "1"
    assert await machine.sh("docker exec site cat /ended; docker ps --format '{{.Names}}'") == "asked\nsite\n"
    await machine.sh("docker rm -f site")


async def test_a_forks_containers_do_not_run_until_they_are_started(machine):
    await machine.sh(f"docker run -d --name bot --init --restart always -v ~:/home {IMAGE} sh -c '{BOT}'")
    await machine.sh("until [ -e starts ]; do sleep 0.2; done")
    copy = await fork(machine.server, machine.user, "copy")
    running = "docker ps -q -f name=bot | wc -l"
    assert await sh(copy, f"{running}; cat starts") == "0\nup\n"
    await sh(copy, "docker start bot")
    await copy.restart()
    assert await sh(copy, running) == "1\n"
    await machine.user.delete(f"/api/v1/machines/{copy.id}")
    assert await machine.sh(f"{running}; docker rm -f bot") == "1\nbot\n"


async def test_the_official_cli_opens_a_dev_container(machine):
    described = {
        "build": {"dockerfile": "Dockerfile"},
        "postCreateCommand": "curl -sS https://packages.example.com/cli.tgz -o /dev/null -w %{http_code} > created",
    }
    script = f"""
        curl -fsS https://packages.example.com/cli.tgz | tar xz
        git init -q project; mkdir project/.devcontainer; cd project
        cat > .devcontainer/devcontainer.json; echo FROM {IMAGE} > .devcontainer/Dockerfile
        ~/package/devcontainer.js up --workspace-folder . >&2
        ~/package/devcontainer.js exec --workspace-folder . pwd; cat created"""
    assert await machine.sh(script, json.dumps(described).encode()) == "/workspaces/project\n200"


async def test_without_a_container_to_restart_a_boot_starts_no_daemon(machine):
    await machine.server.cli("sleep", "--cold", user=machine.user)
    assert "Nothing in the machine listens" in await visit(machine, 8080)
    assert await machine.sh(DAEMONS) == ""
