"""`--tailscale`, against a stand-in for the program. No real tailnet is involved."""

import json
import os
import sys

import pytest
from yarl import URL

from roost_server.deploy.tailscale import tailnet_url
from roost_vm.errors import RoostError
from tests.support.common.server import free_port
from tests.support.common.waiting import eventually
from tests.support.stand_ins import tailscale

NAME = "host.tailnet.test"
RUNNING = {"BackendState": "Running", "CertDomains": [NAME]}


class Tailnet:
    def __init__(self, file):
        self.file = file

    def set(self, status=RUNNING, web=None, denied=False):
        self.file.write_text(json.dumps({"status": status, "web": web or {}, "denied": denied}))

    @property
    def served(self):
        web = json.loads(self.file.read_text())["web"]
        return {int(address.rpartition(":")[2]): site["Handlers"]["/"]["Proxy"] for address, site in web.items()}


@pytest.fixture
def tailnet(tmp_path, monkeypatch):
    tailnet, program = Tailnet(tmp_path / "tailnet.json"), tmp_path / "tailscale"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{tailscale.__file__}" "{tailnet.file}" "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    tailnet.set()
    return tailnet


@pytest.mark.e2e
async def test_the_gateway_and_previews_are_served_for_as_long_as_the_server_runs(tailnet, start_server_process):
    port = free_port()
    server = await start_server_process(tailscale=True, preview_ports=f"{port}-{port}")
    await eventually(lambda: f"https://{NAME}/#pair=" in server.output)
    owner = await server.user()
    headers = {"Host": NAME, "Origin": f"https://{NAME}"}
    preview = URL((await owner.post("/api/v1/previews", {"port": 3000}, headers=headers))["origin"])
    assert (preview.scheme, preview.host) == ("https", NAME)
    everything = {443: server.url, preview.port: f"http://127.0.0.1:{preview.port}"}
    assert tailnet.served == everything
    await server.stop()
    assert tailnet.served == {}
    assert "cannot" not in server.output
    await server.start()
    await eventually(lambda: tailnet.served == everything)


async def test_a_leftover_is_taken_over_and_another_programs_site_is_not(tailnet, start_server):
    server = await start_server(tailscale=True, public_url=f"https://{NAME}")
    await server.stop()
    tailnet.set(web={f"{NAME}:443": {"Handlers": {"/": {"Proxy": "http://127.0.0.1:9"}}}})
    with pytest.raises(RoostError, match="already serves something else on port 443"):
        await server.start()
    assert tailnet.served == {443: "http://127.0.0.1:9"}
    tailnet.set(denied=True)
    with pytest.raises(RoostError, match="tailscale set --operator"):
        await server.start()
    tailnet.set(web={f"{NAME}:443": {"Handlers": {"/": {"Proxy": server.url}}}})
    await server.restart()
    await server.stop()
    assert tailnet.served == {}


@pytest.mark.parametrize(
    ("status", "fix"),
    [({"BackendState": "NeedsLogin"}, "tailscale up"), (RUNNING | {"CertDomains": None}, "MagicDNS"), ([], "Upgrade")],
)
def test_each_missing_step_is_named(tailnet, status, fix):
    tailnet.set(status)
    with pytest.raises(RoostError, match=fix):
        tailnet_url()


def test_a_missing_program_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RoostError, match="not installed"):
        tailnet_url()
