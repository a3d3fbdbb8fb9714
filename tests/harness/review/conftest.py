import os
import subprocess

import pytest

from roost_harness.workspace.diff import read_diff
from roost_harness.workspace.git import Git
from roost_vm.link.messages.review import SeenFile


class Repository:
    def __init__(self, home):
        self.root = home / "work"
        self.root.mkdir()
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(home), "GIT_CONFIG_NOSYSTEM": "1"}
        (home / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n")
        self.git = Git(self.root, self.environment)
        self.sh("git init -qb main")

    def sh(self, script):
        done = subprocess.run(["bash", "-ec", script], cwd=self.root, env=self.environment, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode(errors="replace")

    def diff(self):
        return read_diff(self.root, "head", self.environment)

    def seen(self, *paths):
        return [SeenFile(each.path, each.version) for each in self.diff().files if not paths or each.path in paths]

    def hook(self, name, script):
        (hook := self.root / ".git/hooks" / name).write_text(f"#!/bin/sh\n{script}\n")
        hook.chmod(0o755)


@pytest.fixture
def empty(tmp_path):
    return Repository(tmp_path)


@pytest.fixture
def repo(empty):
    empty.sh("echo a > a; echo b > b; seq 50 > long; git add .; git commit -qm Start")
    return empty
