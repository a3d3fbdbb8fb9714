"""A stand-in for GitHub: private repositories over git's own HTTP backend, and enough API to open a pull request.

    forge.create("ada/app", {"README": "hello"})
    server = await start_server(**upstreams.settings)
    await ada.put("/api/v1/secrets/github", {"value": forge.token})

`gh pr create` and `gh api repos/ada/app/pulls -f ...` both add to `forge.pulls`.
"""

import asyncio
import base64
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from aiohttp import web

GIT_ENVIRONMENT = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


class Forge:
    token = "ghp_real-token-at-the-forge"

    def __init__(self, folder):
        self.folder = folder
        self.pulls = []
        """Each has `repository`, `title`, `body`, `head` and `base`."""
        self.pushes = 0

    def git(self, repository, *arguments):
        return _git(self.folder / f"{repository}.git", *arguments)

    def create(self, repository, files):
        """A private repository with one commit on `main`."""
        with tempfile.TemporaryDirectory() as work:
            for name, text in files.items():
                Path(work, name).parent.mkdir(parents=True, exist_ok=True)
                Path(work, name).write_text(text)
            _git(work, "init", "-b", "main")
            _git(work, "add", "-A")
            _git(work, "-c", "user.name=Forge", "-c", "user.email=forge@example.com", "commit", "-m", "Start")
            _git(work, "clone", "--bare", ".", self.folder / f"{repository}.git")

    async def serve_git(self, request):
        login = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if login.partition(":")[2] != self.token:
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="forge"'})
        variables = {
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "someone",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.query_string,
            "CONTENT_TYPE": request.content_type,
        }
        body = await request.read()
        self.pushes += request.path.endswith("/git-receive-pack") and body != b"0000"
        backend = await asyncio.to_thread(
            subprocess.run, ["git", "http-backend"], input=body, env=GIT_ENVIRONMENT | variables, capture_output=True
        )
        head, _, body = backend.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return web.Response(status=int(headers.pop("Status", "200")[:3]), headers=headers, body=body)

    async def serve_api(self, request):
        if request.headers.get("Authorization", "").split()[1:] != [self.token]:
            return web.json_response({"message": "Bad credentials"}, status=401)
        match request.method, request.path.strip("/").split("/"):
            case "GET", ["user"]:
                return web.json_response({"login": "ada"})
            case "POST", ["repos", owner, name, "pulls"]:
                return web.json_response({"html_url": self._open(f"{owner}/{name}", await request.json())}, status=201)
            case "POST", ["graphql"]:
                return web.json_response({"data": self._query(**await request.json())})
        return web.json_response({"message": "Not Found"}, status=404)

    def _query(self, query, variables=None):
        if "createPullRequest" in query:
            given = variables["input"]
            url = self._open(
                given["repositoryId"], given | {"head": given["headRefName"], "base": given["baseRefName"]}
            )
            return {"createPullRequest": {"pullRequest": {"id": "1", "url": url}}}
        if "pullRequests" in query:
            return {"repository": {"pullRequests": {"nodes": []}, "defaultBranchRef": {"name": "main"}}}
        if "repository(" in query and variables:
            owner, name = variables["owner"], variables.get("name") or variables["repo"]
            details = {"viewerPermission": "WRITE", "defaultBranchRef": {"name": "main"}}
            return {"repository": {"id": f"{owner}/{name}", "name": name, "owner": {"login": owner}} | details}
        return {"viewer": {"login": "ada"}}

    def _open(self, repository, fields):
        self.git(repository, "rev-parse", "--verify", fields["head"])
        self.pulls.append(
            {"repository": repository} | {key: fields.get(key) for key in ("title", "body", "head", "base")}
        )
        return f"https://github.com/{repository}/pull/{len(self.pulls)}"


def _git(folder, *arguments):
    command = ["git", "-C", folder, *arguments]
    return subprocess.run(command, env=GIT_ENVIRONMENT, check=True, capture_output=True, text=True).stdout


@pytest.fixture
async def forge(upstreams, tmp_path_factory):
    forge = Forge(tmp_path_factory.mktemp("forge"))
    await upstreams.serve(forge.serve_git, "github.com")
    await upstreams.serve(forge.serve_api, "api.github.com")
    return forge
