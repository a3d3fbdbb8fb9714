"""OpenSSH's own clients, aimed at a server's front door and kept away from the developer's settings."""

import asyncio
import contextlib
import os
import subprocess

import asyncssh
import pytest

from roost_server.ssh.listener import host_key
from roost_server.store.cipher import Cipher
from tests.support.common.server import run_cli


class Programs:
    """Runs in `folder`, which is also home, with only `config` as ssh's settings."""

    def __init__(self, folder, config):
        self.folder, self.config, self.variables = folder, config, {}
        self.key = asyncssh.generate_private_key("ssh-ed25519", comment="test key")

    @contextlib.asynccontextmanager
    async def start(self, program, *args, **pipes):
        shell = f"ssh -F '{self.config}'"
        env = os.environ | {"GIT_SSH_COMMAND": shell, "RSYNC_RSH": shell, "HOME": str(self.folder), "TERM": "xterm"}
        env |= self.variables
        options = ["-F", self.config] if program in ("ssh", "scp", "sftp") else []
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | pipes
        process = await asyncio.create_subprocess_exec(program, *options, *args, env=env, cwd=self.folder, **pipes)
        try:
            yield process
        finally:
            if process.returncode is None:
                process.kill()
            await process.communicate()

    async def run(self, program, *args, input=b"", status=0):
        async with self.start(program, *args) as process:
            out, err = await process.communicate(input)
        assert process.returncode == status, err
        return subprocess.CompletedProcess(args, status, out, err.decode())


class Laptop(Programs):
    """A computer with no SSH key. Its home has a name that needs quoting, and ssh gets none of roost's variables."""

    def __init__(self, folder):
        super().__init__(folder, folder / ".ssh/config")
        self.variables = {"SSH_AUTH_SOCK": "", "XDG_CONFIG_HOME": ""}

    async def roost(self, *args, status=0):
        done = await run_cli(*args, env=os.environ | self.variables | {"HOME": str(self.folder)})
        assert done.returncode == status, done.stderr
        return done


class OpenSsh(Programs):
    """The server is the host `roost`. Its host key is checked."""

    def __init__(self, server, user, folder):
        super().__init__(folder, folder / "config")
        self.port, self.name = server.parts.ssh.port, user.name
        self.key.write_private_key(folder / "id")
        self.key.write_public_key(folder / "id.pub")
        (folder / "id").chmod(0o600)
        known = host_key(Cipher.load(server.state_dir).derive("ssh host key")).export_public_key().decode()
        (folder / "known_hosts").write_text(f"[127.0.0.1]:{self.port} {known}")
        self.config.write_text(
            f"HostName 127.0.0.1\nPort {self.port}\nUser {user.name}\nIdentityFile {folder}/id\nIdentitiesOnly yes\n"
            f"IdentityAgent none\nUserKnownHostsFile {folder}/known_hosts\nStrictHostKeyChecking yes\nBatchMode yes\n"
        )

    def connect(self, **options):
        """With asyncssh's client, for what OpenSSH's cannot be made to do."""
        defaults = {"username": self.name, "client_keys": [self.key], "known_hosts": str(self.folder / "known_hosts")}
        return asyncssh.connect("127.0.0.1", self.port, config=None, agent_path=None, **defaults | options)


@pytest.fixture
async def openssh(server, ada, tmp_path_factory):
    clients = OpenSsh(server, ada, tmp_path_factory.mktemp("ssh"))
    clients.key_id = (await ada.post("/api/v1/ssh/keys", {"public_key": (clients.folder / "id.pub").read_text()}))["id"]
    return clients


@pytest.fixture
async def laptop(server, ada, tmp_path_factory):
    (home := tmp_path_factory.mktemp("ssh") / "Ada 100%").mkdir()
    computer = Laptop(home)
    await computer.roost("login", server.url, "--code", (await ada.post("/api/v1/pairing-codes"))["code"])
    return computer
