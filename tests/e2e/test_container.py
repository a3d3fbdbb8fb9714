"""The Dockerfile, built by buildah on a base made here, runs the main job with the rights that compose.yaml gives."""

import asyncio
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.common.programs import conda_program
from tests.support.common.server import free_port, run_cli
from tests.support.common.waiting import eventually
from tests.support.hosts.roots import inside, need
from tests.support.stand_ins.model import call, say

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

DOCKER_CAPABILITIES = (
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID "
    "SYS_CHROOT"
)


class Image:
    """The built files and configuration, run without a container engine: so with no seccomp or AppArmor profile."""

    def __init__(self, root, config, services):
        self.root, self.config, self._services = root, config, services

    def command(self, service, **settings):
        """The start of a command that has the capabilities and the environment of that Compose service."""
        described = self._services[service]
        kept = [f"+{name.lower()}" for name in (*DOCKER_CAPABILITIES.split(), *described.get("cap_add", ()))]
        variables = [f"{name}={value}" for name, value in (described["environment"] | settings).items()]
        limited = ["setpriv", f"--bounding-set=-all,{','.join(kept)}", "--inh-caps=-all"]
        return [*inside(self.root), *limited, "env", "-i", "HOME=/root", *self.config["Env"], *variables]


@pytest.fixture(scope="module")
def image(debian_archive, pytestconfig, tmp_path_factory):
    need("buildah")
    store = tmp_path_factory.mktemp("containers")

    def buildah(*arguments):
        command = ["buildah", "--root", store / "root", "--runroot", store / "run", "--storage-driver", "vfs"]
        done = subprocess.run([*command, *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    base = buildah("from", "scratch")
    buildah("add", base, debian_archive, "/")
    buildah("commit", "--rm", base, "localhost/base")
    options = ["--isolation", "chroot", "--pull-never", "--format", "docker", "--build-arg", "BASE=localhost/base"]
    buildah("bud", *options, "--tag", "localhost/roost", pytestconfig.rootpath)
    config = json.loads(buildah("inspect", "--type", "image", "localhost/roost"))["Docker"]["config"]
    root = Path(buildah("mount", buildah("from", "--pull-never", "localhost/roost")))
    yield Image(root, config, yaml.safe_load((pytestconfig.rootpath / "compose.yaml").read_text())["services"])
    buildah("rm", "--all")
    buildah("rmi", "--all")


async def test_the_main_job_without_kvm_and_again_after_a_restart(image, model, tmp_path):
    port = free_port()
    command = image.command(
        "sandbox",
        ROOST_LISTEN=f"127.0.0.1:{port}",
        ROOST_SSH_LISTEN="127.0.0.1:0",
        ROOST_NAMED_UPSTREAMS_ONLY="true",
        ROOST_INFERENCE_URL=model.url,
        ANTHROPIC_API_KEY=model.key,
    )
    client = os.environ | {"XDG_CONFIG_HOME": str(tmp_path)}
    log = tmp_path / "log"

    async def health():
        kind, check = image.config["Healthcheck"]["Test"]
        assert kind == "CMD-SHELL"
        return (await run_cli("sh", "-c", check, command=command, env=client)).returncode

    async def run_container(job):
        with log.open("wb") as output:
            process = await asyncio.create_subprocess_exec(
                *command, *image.config["Entrypoint"], *image.config["Cmd"], stdout=output, stderr=output
            )

        def printed_link():
            assert process.returncode is None, log.read_text()
            return re.search(r"http\S+#pair=\S+", log.read_text())

        try:
            await job((await eventually(printed_link, seconds=600))[0])
            os.kill(int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()), signal.SIGTERM)
            assert await process.wait() == 0, log.read_text()
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()

    async def first(link):
        assert await health() == 0
        assert (await run_cli("login", link, env=client)).returncode == 0
        model.script(call("bash", command="echo kept > note; memory check"), say("Written."))
        assert "Written." in (await run_cli("send", "Write a note", env=client)).stdout, log.read_text()
        assert "no problems" in model.requests[-1].last_text

    async def second(_):
        assert (await run_cli("exec", "--", "cat", "note", env=client)).stdout == "kept\n"

    assert await health() == 1
    await run_container(first)
    await run_container(second)
    (volume,) = image.config["Volumes"]
    assert list(image.root.glob(f".{volume}/state/machines/*/files/home/note"))
    assert list(image.root.glob("opt/venv/lib/*/site-packages/roost_server/http/static/index.html"))
    assert not (image.root / "usr/bin/npm").exists()


def test_the_firecracker_service_builds_its_machines_image_with_no_added_capability(image):
    build = [*image.command("firecracker"), *image.config["Entrypoint"], "image", "build"]
    done = subprocess.run(build, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    files = re.findall(r"/var/lib/roost/cache/\S+", done.stdout)
    assert files
    assert all((image.root / file.lstrip("/")).exists() for file in files)


def test_compose_reads_the_files(pytestconfig):
    def services(*options):
        command = [conda_program("docker-compose", "docker-compose"), *options, "config", "--format=json"]
        environment = os.environ | {"ROOST_DOMAIN": "roost.test"}
        return json.loads(subprocess.check_output(command, cwd=pytestconfig.rootpath, env=environment))["services"]

    ((name, default),) = services().items()
    assert name == "sandbox"
    assert {port["host_ip"] for port in default["ports"]} == {"127.0.0.1"}
    public = services("--profile=kvm", "-f", "compose.yaml", "-f", "deploy/compose.domain.yaml")["firecracker"]
    assert {port["target"] for port in public["ports"]} == {80, 443, 7722, *range(7800, 7830)}
    assert public["environment"].items() >= {"ROOST_DOMAIN": "roost.test", "ROOST_DRIVER": "firecracker"}.items()
