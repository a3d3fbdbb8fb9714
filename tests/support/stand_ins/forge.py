"""A stand-in for GitHub: private repositories over git's own HTTP backend, and enough API to open a pull request.

    forge.create("ada/app", {"README": "hello"})
    server = await start_server(**upstreams.settings)
    await ada.put("/api/v1/secrets/github", {"value": forge.token})

`gh pr create` and `gh api repos/ada/app/pulls -f ...` both add to `forge.pulls`. Its REST answers are parts of
GitHub's, which tests/server/review/test_github_description.py holds them to.
"""

import asyncio
import base64
import os
import re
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
        self.merged, self.drafts = set(), set()
        """The numbers of pull requests."""
        self.check_runs, self.statuses = [], []
        """Of every commit. With `check_runs` None, the token may not read them."""
        self.exchanges = []
        """Each REST request with its JSON body, and the answer's status and body."""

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
        given = await request.json() if request.method == "POST" else None
        if request.path == "/graphql":
            return web.json_response({"data": self._query(**given)})
        status, answer = self._rest(request, given)
        self.exchanges.append((request, given, status, answer))
        return web.json_response(answer, status=status)

    def _rest(self, request, given):
        if request.path == "/user":
            return 200, {"login": "ada"}
        found = re.fullmatch(r"/repos/([^/]+/[^/]+)/?(.*)", request.path)
        if not found or not (self.folder / f"{found[1]}.git").exists():
            return 404, {"message": "Not Found"}
        repository, size = found[1], int(request.query.get("per_page", 30))
        start = (int(request.query.get("page", 1)) - 1) * size
        match request.method, found[2].split("/"):
            case "GET", [""]:
                return 200, {"full_name": repository, "default_branch": "main"}
            case "GET", ["branches", *name] if tip := self._tip(repository, "/".join(name)):
                return 200, {"commit": {"sha": tip}}
            case "GET", ["pulls"]:
                numbers = [number for number, each in enumerate(self.pulls, 1) if each["repository"] == repository]
                pulls = map(self._pull, reversed(numbers))
                return 200, [each for each in pulls if each["head"]["label"] == request.query["head"]]
            case "POST", ["pulls"] if not self._tip(repository, given["base"]):
                errors = [{"resource": "PullRequest", "field": "base", "code": "invalid"}]
                return 422, {"message": "Validation Failed", "errors": errors}
            case "POST", ["pulls"]:
                self._open(repository, given)
                if given.get("draft"):
                    self.drafts.add(len(self.pulls))
                return 201, self._pull(len(self.pulls))
            case "GET", ["commits", _, "check-runs"] if self.check_runs is None:
                return 403, {"message": "Resource not accessible by personal access token"}
            case "GET", ["commits", _, "check-runs"]:
                return 200, {"check_runs": self.check_runs[start : start + size]}
            case "GET", ["commits", _, "status"]:
                return 200, {"statuses": self.statuses[start : start + size]}
        return 404, {"message": "Not Found"}

    def _tip(self, repository, branch):
        return self.git(repository, "for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}").strip()

    def _side(self, repository, name):
        """`name` is a branch, or `owner:branch` in that owner's fork."""
        owner, _, branch = name.rpartition(":")
        owner = owner or repository.split("/")[0]
        holder = f"{owner}/{repository.split('/')[1]}"
        tip = self._tip(holder, branch)
        return {"ref": branch, "label": f"{owner}:{branch}", "sha": tip, "repo": {"full_name": holder}}

    def _pull(self, number):
        pull = self.pulls[number - 1]
        return {
            "number": number,
            "title": pull["title"],
            "html_url": f"https://github.com/{pull['repository']}/pull/{number}",
            "state": "closed" if number in self.merged else "open",
            "merged_at": "2030-01-01T00:00:00Z" if number in self.merged else None,
            "draft": number in self.drafts,
        } | {side: self._side(pull["repository"], pull[side]) for side in ("head", "base")}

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
        assert self._side(repository, fields["head"])["sha"]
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
