"""The routes that discard, commit and push in a conversation's working tree, whichever agent works there."""

import asyncio

import msgspec

from roost_server.conversations.conversations import Conversations
from roost_server.http.routing import Call, route
from roost_server.machines.commands.running import run
from roost_server.machines.machines import Machines
from roost_server.review.shapes import FilesToDiscard, NewBranch, NewCommit, NewPush
from roost_vm.errors import ConflictError, RoostError, UnavailableError
from roost_vm.link import Link
from roost_vm.link.link import peer_error
from roost_vm.link.messages import review
from roost_vm.link.messages.core import Exec
from roost_vm.link.stream import decode

ONE = "/api/v1/conversations/{id}"
MODULE = "roost_harness.review"
STEP_SECONDS = 540
"""A hook may run a project's tests. This is just under the time for which the CLI waits."""


class GitRoutes:
    def __init__(self, conversations: Conversations, machines: Machines) -> None:
        self._conversations = conversations
        self._machines = machines

    @route("GET", f"{ONE}/branch")
    async def branch(self, call: Call, id: str) -> review.Branch:
        """The branch of the conversation's working tree: its commits, its remote, and whether it is pushed."""
        return await self._take(call, id, review.Look())

    @route("POST", f"{ONE}/branch")
    async def start_branch(self, call: Call, id: str, body: NewBranch) -> review.Branch:
        """Start a branch at the last commit, and switch to it."""
        return await self._take(call, id, review.StartBranch(body.name.strip()))

    @route("POST", f"{ONE}/discard")
    async def discard(self, call: Call, id: str, body: FilesToDiscard) -> review.Branch:
        """Undo the uncommitted changes to these files, unless one has changed since its `version`."""
        return await self._take(call, id, review.Discard(body.files))

    @route("POST", f"{ONE}/commit")
    async def commit(self, call: Call, id: str, body: NewCommit) -> review.Branch:
        """Commit these files and no others, unless one has changed since its `version`."""
        if not body.message.strip():
            raise RoostError("A commit needs a message.")
        return await self._take(call, id, review.Commit(body.message, body.files, body.branch))

    @route("POST", f"{ONE}/push")
    async def push(self, call: Call, id: str, body: NewPush) -> review.Branch:
        """Push the branch, never by force, unless it has changed since `version`."""
        return await self._take(call, id, review.Push(body.version))

    async def _take(self, call: Call, id: str, step: review.Step) -> review.Branch:
        conversation = await self._conversations.get(call.user.id, id)
        machine = await self._machines.of(call.user.id, conversation.machine_id)
        with machine.hold("a review"):
            return await _run(await machine.wake("a review"), conversation.directory, step)


async def _run(link: Link, directory: str, step: review.Step) -> review.Branch:
    try:
        async with asyncio.timeout(STEP_SECONDS):
            result = await run(link, Exec([directory], module=MODULE, cwd="/"), msgspec.json.encode(step))
    except TimeoutError:
        raise UnavailableError(f"git was stopped after {STEP_SECONDS // 60} minutes. Look at what it did.") from None
    if result.status == review.REFUSED:
        refusal = decode(result.stdout, review.Refusal)
        raise peer_error(refusal.code, refusal.message)
    if result.status:
        last_line = result.stderr.decode(errors="replace").strip().rpartition("\n")[2][: review.MAX_REFUSAL_CHARS]
        if f"No module named {MODULE}" in last_line:
            raise ConflictError("This machine started before roost was upgraded. Restart it to commit and push here.")
        raise RoostError(f"git could not be run in the machine (status {result.status}). {last_line}")
    branch: review.Branch = decode(result.stdout, review.Branch)
    return branch
