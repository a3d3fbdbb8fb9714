"""The routes of pull requests. They ask the forge from the host, so that watching checks wakes no machine."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

import aiohttp

from roost_server.egress.egress import Egress
from roost_server.egress.secrets import Secrets
from roost_server.http.feed import Feed
from roost_server.http.routing import Call, route
from roost_server.review.pulls import ForgeBranch
from roost_server.review.shapes import ForgeView, NewPullRequest
from roost_vm.errors import LimitError, RoostError
from roost_vm.tasks import Tasks

PULL_REQUESTS = "/api/v1/pull-requests"
FORGE_TIMEOUT = aiohttp.ClientTimeout(total=60)
MAX_AT_ONCE = 8
"""For each user."""
LOOK_AGAIN_SECONDS = 15
CHECKS_START_SECONDS = 120
"""How long a commit that has no checks is still expected to get some."""


class PullRequestRoutes:
    def __init__(self, egress: Egress, secrets: Secrets, feed: Feed, tasks: Tasks) -> None:
        self._egress = egress
        self._secrets = secrets
        self._feed = feed
        self._tasks = tasks
        self._asking: list[str] = []
        self._reminded: set[str] = set()
        self._first_seen: dict[str, tuple[str, float]] = {}
        """For each user, the commit that they last watched, and since when."""

    @route("GET", PULL_REQUESTS)
    async def view(self, call: Call) -> ForgeView:
        """The pull request and checks of `branch` in the repository at `remote`, which may be a fork of `upstream`."""
        remote, upstream, name = (call.query(each) or "" for each in ("remote", "upstream", "branch"))
        if not remote or not name:
            raise RoostError("The parameters remote and branch are needed.")
        async with self._branch(call.user.id, remote, upstream, name) as branch:
            return self._watched(call.user.id, await branch.view())

    @route("POST", PULL_REQUESTS)
    async def open(self, call: Call, body: NewPullRequest) -> ForgeView:
        """Open one for a branch that is pushed, unless that has another last commit than `commit`."""
        async with self._branch(call.user.id, body.remote, body.upstream, body.branch) as branch:
            return await branch.open(body)

    @contextlib.asynccontextmanager
    async def _branch(self, user_id: str, remote: str, upstream: str, name: str) -> AsyncIterator[ForgeBranch]:
        if self._asking.count(user_id) >= MAX_AT_ONCE:
            raise LimitError(f"The limit of {MAX_AT_ONCE} questions to forges at once is reached. Try again shortly.")
        self._asking.append(user_id)
        try:
            async with self._egress.session(user_id, FORGE_TIMEOUT) as session:
                yield await ForgeBranch.find(session, await self._secrets.of(user_id), remote, upstream, name)
        finally:
            self._asking.remove(user_id)

    def _watched(self, user_id: str, view: ForgeView) -> ForgeView:
        """While checks run, have the pages that show them ask again. When none does, that ends."""
        if pull := view.pull_request:
            if self._first_seen.get(user_id, ("", 0))[0] != pull.commit:
                self._first_seen[user_id] = pull.commit[:64], time.monotonic()
            awaited = not view.checks and time.monotonic() - self._first_seen[user_id][1] < CHECKS_START_SECONDS
            if (awaited or any(each.state == "running" for each in view.checks)) and user_id not in self._reminded:
                self._reminded.add(user_id)
                self._tasks.spawn(self._remind(user_id))
        return view

    async def _remind(self, user_id: str) -> None:
        await asyncio.sleep(LOOK_AGAIN_SECONDS)
        self._reminded.discard(user_id)
        self._feed.changed(user_id, PULL_REQUESTS)
