"""A real Nomad on loopback, one server and two clients, from the configuration files that roost ships."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest

from roost_server.settings import cache_dir
from roost_vm.drivers.nomad.job import RUNNER_MIB
from roost_vm.drivers.sandbox.freezer import generations
from roost_vm.programs import read_stat
from tests.support.common.leaks import processes_under
from tests.support.common.programs import conda_program
from tests.support.common.server import free_port
from tests.support.common.waiting import eventually

SHIPPED = Path(__file__).parents[3] / "deploy/nomad"
MACHINE_MIB = 512
NODE_MIB = 2 * (MACHINE_MIB + RUNNER_MIB) + 100
"""Room for two machines."""
PATIENCE_SECONDS = 600
NOWHERE = "127.0.0.1:9"


class Agent:
    def __init__(self, folder, shipped):
        self.name, self.folder, self._shipped = folder.name, folder, SHIPPED / shipped
        self.http, self.rpc, self.serf = free_port(), free_port(), free_port()
        self.process = None
        self._frozen = []
        folder.mkdir(parents=True)

    def configure(self, text):
        (self.folder / "own.hcl").write_text(f"""
            name = "{self.name}"
            data_dir = "{self.folder}/data"
            bind_addr = "127.0.0.1"
            log_level = "warn"
            advertise {{
              http = "127.0.0.1"
              rpc = "127.0.0.1"
              serf = "127.0.0.1"
            }}
            ports {{
              http = {self.http}
              rpc = {self.rpc}
              serf = {self.serf}
            }}
            consul {{
              address = "{NOWHERE}"
              auto_advertise = false
              server_auto_join = false
              client_auto_join = false
            }}
            {text}
        """)

    def start(self):
        assert "disable_update_check = true" in self._shipped.read_text()
        command = [
            conda_program("nomad", "nomad"),
            "agent",
            "-config",
            self._shipped,
            "-config",
            self.folder / "own.hcl",
        ]
        environment = {"PATH": os.environ["PATH"], "CHECKPOINT_DISABLE": "1", "AWS_EC2_METADATA_DISABLED": "true"}
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, env=environment, cwd=self.folder, stdout=log, stderr=log)

    def check(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()

    def _processes(self):
        """The agent, and all that it has started, parents first."""
        running = self.process.poll() is None
        family = [each.pid for generation in generations(self.process.pid) for each in generation] if running else []
        return list(dict.fromkeys([self.process.pid] * running + family + processes_under(self.folder)))

    def _signal(self, pids, number):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def kill(self):
        """As a power cut would."""
        self.thaw()
        self._signal(self._processes(), signal.SIGKILL)
        self.process.wait()

    def freeze(self):
        """To everyone else, this is a node whose network is cut."""
        self._frozen = self._processes()
        self._signal(self._frozen, signal.SIGSTOP)

    def thaw(self):
        self._signal([pid for pid in reversed(self._frozen) if read_stat(pid)], signal.SIGCONT)
        self._frozen = []


class Node(Agent):
    def __init__(self, folder, server):
        super().__init__(folder, "client.hcl")
        self.id = None
        self.machines = folder / "roost/machines"
        (folder / "roost").mkdir()
        cache_dir().mkdir(parents=True, exist_ok=True)
        (folder / "roost/cache").symlink_to(cache_dir())
        assert "fingerprint.allowlist" in self._shipped.read_text()
        self.configure(f"""
            client {{
              servers = ["127.0.0.1:{server.rpc}"]
              network_interface = "lo"
              cpu_total_compute = 4000
              memory_total_mb = {NODE_MIB}
              gc_disk_usage_threshold = 100
              meta {{
                roost_command = "{Path(sys.executable).parent / "roost"}"
                roost_dir = "{folder}/roost"
              }}
              options {{
                "fingerprint.denylist" = "env_aws,env_azure,env_digitalocean,env_gce,consul,vault"
              }}
            }}
        """)


class Cluster:
    def __init__(self, folder, session):
        self.server = Agent(folder / "server", "server.hcl")
        self.server.configure('server {\n bootstrap_expect = 1\n heartbeat_grace = "20s"\n}')
        self.nodes = {name: Node(folder / name, self.server) for name in ("east", "west")}
        self.url = f"http://127.0.0.1:{self.server.http}"
        self._session, self._token = session, ""

    async def api(self, method, path, body=None):
        headers = {"X-Nomad-Token": self._token}
        async with self._session.request(method, f"{self.url}/v1/{path}", json=body, headers=headers) as response:
            text = await response.text()
            assert response.ok, text
            return json.loads(text or "null")

    async def start(self):
        async def has_leader():
            self.server.check()
            with contextlib.suppress(aiohttp.ClientError, AssertionError):
                return await self.api("GET", "status/leader")

        self.server.start()
        await eventually(has_leader, PATIENCE_SECONDS)
        for node in self.nodes.values():
            node.start()
        self._token = (await self.api("POST", "acl/bootstrap"))["SecretID"]
        policy = {"Name": "roost", "Rules": (SHIPPED / "gateway.policy.hcl").read_text()}
        await self.api("POST", "acl/policy/roost", policy)
        token = await self.api("POST", "acl/token", {"Type": "client", "Policies": ["roost"]})
        self.settings = {"driver": "nomad", "nomad_url": self.url, "nomad_token": token["SecretID"]}
        for node in self.nodes.values():
            await self.until(node, "ready")

    async def until(self, node, status):
        async def reached():
            if status == "ready":
                node.check()
            listed = [each for each in await self.api("GET", "nodes") if each["Name"] == node.name]
            return any(each["Status"] == status and each["Drivers"] for each in listed) and listed[0]["ID"]

        node.id = await eventually(reached, PATIENCE_SECONDS)

    def other(self, node):
        return next(each for each in self.nodes.values() if each is not node)

    async def drain(self, node):
        """With a deadline that has passed: until then Nomad would wait for the machines to fall asleep."""
        await self.api("POST", f"node/{node.id}/drain", {"DrainSpec": {"Deadline": -1}})

    async def admit(self, node, eligible=True):
        await self.api("POST", f"node/{node.id}/drain", {"DrainSpec": None, "MarkEligible": eligible})
        await self.api("POST", f"node/{node.id}/eligibility", {"Eligibility": "eligible" if eligible else "ineligible"})

    async def running(self):
        return [each for each in await self.api("GET", "allocations") if each["ClientStatus"] == "running"]

    def logs(self):
        files = [path for agent in (self.server, *self.nodes.values()) for path in agent.folder.glob("log")]
        files += [path for node in self.nodes.values() for path in node.folder.glob("data/alloc/*/alloc/logs/*err.0")]
        return "\n".join(f"--- {path}\n{path.read_text()[-3000:]}" for path in files)


def _remove(folder):
    """Nomad, as root, mounts a tmpfs in each allocation, and a killed one leaves them."""
    mounts = [line.split()[4] for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    for mount in reversed(mounts):
        if Path(mount).is_relative_to(folder):
            subprocess.run(["umount", "--lazy", mount], check=False)
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
async def nomad(tmp_path_factory):
    """`nomad.settings` point a server at it, with a token that has only the shipped policy."""
    folder = tmp_path_factory.mktemp("nomad")
    async with aiohttp.ClientSession() as session:
        cluster = Cluster(folder, session)
        try:
            await cluster.start()
            yield cluster
        finally:
            print(cluster.logs())
            for agent in (*cluster.nodes.values(), cluster.server):
                if agent.process:
                    agent.kill()
            _remove(folder)
