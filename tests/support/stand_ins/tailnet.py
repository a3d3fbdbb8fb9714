"""A tailnet for the server to join: the stand-in for `tailscale` on PATH, and its state."""

import json
import os
import sys

import pytest

from tests.support.stand_ins import tailscale

NAME = "host.tailnet.test"
RUNNING = {"BackendState": "Running", "CertDomains": [NAME]}


class Tailnet:
    def __init__(self, file):
        self.file = file

    def set(self, status=RUNNING, web=None, denied=False, no_certificate=None):
        state = {"status": status, "web": web or {}, "denied": denied, "no_certificate": no_certificate}
        self.file.with_suffix(".set").write_text(json.dumps(state))
        self.file.with_suffix(".set").rename(self.file)

    @property
    def certified(self):
        return json.loads(self.file.read_text()).get("certified")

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
