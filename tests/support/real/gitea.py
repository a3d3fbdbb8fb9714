"""A real Gitea on loopback, which machines and the host reach as https://forge.test."""

import asyncio
import base64
import getpass
import os
import socket
import subprocess

import aiohttp
import pytest

from tests.support.clients.api import Api
from tests.support.common.programs import conda_program
from tests.support.common.server import free_port
from tests.support.common.waiting import eventually

HOST = "forge.test"
SCOPES = "write:repository,write:user,write:organization"


class Gitea:
    """`api` is that of the user ada. `token` is another of hers, with only the scope that the manual names."""

    def __init__(self, api, token):
        self.api, self.token = api, token

    async def create(self, name, files):
        """A private repository of ada's, with these files on `main`. Returns its address."""
        await self.api.post("/user/repos", {"name": name, "private": True, "default_branch": "main"})
        await self.write(name, "main", files)
        return f"https://{HOST}/ada/{name}"

    async def write(self, name, branch, files):
        new = [
            {"operation": "create", "path": path, "content": base64.b64encode(text.encode()).decode()}
            for path, text in files.items()
        ]
        await self.api.post(f"/repos/ada/{name}/contents", {"files": new, "branch": branch, "message": "Add files"})

    async def report(self, name, commit, check, state, **details):
        await self.api.post(f"/repos/ada/{name}/statuses/{commit}", {"context": check, "state": state, **details})


@pytest.fixture
async def gitea(upstreams, tmp_path_factory):
    folder, port, certificate = tmp_path_factory.mktemp("gitea"), free_port(), upstreams.certificate_file(HOST)
    (folder / "app.ini").write_text(f"""
        RUN_USER = {getpass.getuser()}
        I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
        WORK_PATH = {folder}
        [server]
        PROTOCOL = https
        HTTP_ADDR = 127.0.0.1
        HTTP_PORT = {port}
        ROOT_URL = https://{HOST}/
        LOCAL_ROOT_URL = https://127.0.0.1:{port}/
        CERT_FILE = {certificate}
        KEY_FILE = {certificate}
        DISABLE_SSH = true
        OFFLINE_MODE = true
        [database]
        DB_TYPE = sqlite3
        [security]
        INSTALL_LOCK = true
        [cron.update_checker]
        ENABLED = false
        [log]
        LEVEL = Error
    """)
    command = [conda_program("gitea", "gitea"), "--config", folder / "app.ini"]
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "USER": getpass.getuser()}

    def run(*arguments):
        done = subprocess.run([*command, *arguments], env=environment, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def listens():
        assert process.returncode is None, "Gitea did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    run("migrate")
    ada = ("--username", "ada", "--email", "ada@example.com", "--random-password", "--must-change-password=false")
    token = run("admin", "user", "create", *ada, "--access-token", "--access-token-scopes", SCOPES).split()[-1]
    narrow = ("--username", "ada", "--token-name", "roost", "--scopes", "write:repository")
    for_roost = run("admin", "user", "generate-access-token", *narrow).split()[-1]
    process = await asyncio.create_subprocess_exec(*command, "web", env=environment, cwd=folder)
    try:
        await eventually(listens, 100)
        upstreams.name(HOST, port)
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=False)) as session:
            yield Gitea(Api(session, f"https://127.0.0.1:{port}/api/v1", token), for_roost)
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()
