"""The calls in progress: starting each once, and handing its result to whichever command waits for it."""

import asyncio
import contextlib
import hashlib
import time
from collections import defaultdict

import msgspec

from roost_harness.text import clip, headline
from roost_server.conversations.conversations import Conversations
from roost_server.tools.actions import Json
from roost_server.tools.calls.running import CallServices, CheckedCommand, RunningCall
from roost_server.tools.tables import CallRow
from roost_vm.errors import LimitError, NotFoundError, RoostError, UnavailableError
from roost_vm.link import Stream
from roost_vm.link.messages.tools import Command, Exit, Remark
from roost_vm.tasks import Tasks, first_of

MAX_OPEN_CALLS = 32
"""For each user."""
MAX_LOGGED_CHARS = 2000


class Calls:
    def __init__(self, services: CallServices, conversations: Conversations) -> None:
        self._services = services
        self._call_log = services.call_log
        self._conversations = conversations
        self._open: defaultdict[str, dict[str, RunningCall]] = defaultdict(dict)
        self._tasks: defaultdict[str, Tasks] = defaultdict(Tasks)
        self._starting: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def open_ids(self, user_id: str) -> list[str]:
        return list(self._open[user_id])

    async def refuse(self, user_id: str, call_id: str, command: Command, error: RoostError) -> None:
        """Log a call that did not pass its checks."""
        row = await self._row(user_id, call_id, command, {"argv": command.argv[2:]})
        row.state, row.ended_at = "refused", time.time()
        row.error = headline(await self._services.masks.apply(user_id, str(error)), 500)
        async with self._starting[user_id]:
            if not await self._call_log.find(user_id, call_id):
                await self._call_log.add(row)

    async def start(self, call_id: str, order: CheckedCommand) -> CallRow:
        """Start the call, unless it has begun already, under this id or for a command that has since been killed."""

        async def begin() -> CallRow | RoostError:
            try:
                async with self._starting[order.machine.user_id]:
                    return await self._begin(call_id, order)
            except RoostError as error:
                return error

        # The link may end here, and a call that is stored must also be started.
        begun = await asyncio.shield(self._tasks[order.machine.user_id].spawn(begin()))
        if isinstance(begun, RoostError):
            raise begun
        return begun

    async def _begin(self, call_id: str, order: CheckedCommand) -> CallRow:
        user_id = order.machine.user_id
        open_calls = self._open[user_id]
        new = await self._row(user_id, call_id, order.command, order.arguments)
        new.background = order.action.traits.background
        row = await self._call_log.find(user_id, call_id)
        if row and row.digest != new.digest:
            raise RoostError("This call's id belongs to another call.")
        if not row:
            earlier = await self._call_log.uncollected(user_id, new.digest)
            row = next((each for each in earlier if each.id not in open_calls or open_calls[each.id].abandoned), None)
        if row and row.id not in open_calls:
            row = await self._call_log.find(user_id, row.id)  # It may have ended since it was read.
        if row and (row.id in open_calls or row.state != "waiting"):
            return row
        if len(open_calls) >= MAX_OPEN_CALLS:
            raise LimitError(f"The limit of {MAX_OPEN_CALLS} calls at once is reached. See `tools async list`.")
        if not row:
            await self._call_log.add(row := new)
        open_calls[row.id] = RunningCall(self._services, row, order)
        self._tasks[user_id].spawn(self._run(open_calls[row.id]))
        return row

    async def _row(self, user_id: str, call_id: str, command: Command, arguments: Json) -> CallRow:
        action = headline(" ".join(command.argv[:2]), 200)
        request = msgspec.json.encode((action, arguments, command.conversation_id, command.directory), order="sorted")
        masked = msgspec.json.encode(await self._services.masks.apply(user_id, arguments)).decode()
        return CallRow(
            user_id=user_id,
            id=call_id,
            action=action,
            arguments=clip(masked, MAX_LOGGED_CHARS),
            digest=hashlib.sha256(request).hexdigest(),
            role=command.role,
            conversation_id=command.conversation_id,
        )

    async def _run(self, call: RunningCall) -> None:
        row = call.row
        try:
            await call.run()
        finally:
            del self._open[row.user_id][row.id]
            if not call.end.done():
                call.end.set_result(_interrupted(row))
        if call.watchers or row.background or call.withdrawn or not call.waiting.is_set():
            return
        with contextlib.suppress(RoostError):
            if not call.abandoned:
                await call.machine.wake("a tool's result")
            elif row.conversation_id:
                text = f"`tools {row.action}` was decided ({row.state}). For its result: `tools async wait {row.id}`"
                await self._conversations.send(row.user_id, text, to=row.conversation_id, source="agent")

    async def result(self, user_id: str, call_id: str, stream: Stream) -> Exit:
        """Wait for the call to end. This is given up, and the call goes on, if the guest closes `stream`."""
        if call := self._open[user_id].get(call_id):
            end, row = await self._watch(call, stream), call.row
            if row.ended_at is None:  # It was cut off, and so may this answer be.
                return end
        elif found := await self._call_log.find(user_id, call_id):
            end, row = await self._stored(found), found
        else:
            raise NotFoundError(f"There is no call {headline(call_id, 40)}. See `tools async list`.")
        if row.approval not in (None, "rule"):
            await self._call_log.change(row, collected=True)
        return end

    async def _watch(self, call: RunningCall, stream: Stream) -> Exit:
        async def remark() -> None:
            await call.waiting.wait()
            later = f"If this command is killed, the call goes on: `tools async wait {call.row.id}`"
            await stream.send(Remark(f"Waiting for the user's approval. {later}"))
            await asyncio.Event().wait()

        async def leaving() -> None:
            while await stream.read():
                pass
            call.abandoned = True
            raise UnavailableError("The command has gone.")

        call.watchers += 1
        call.abandoned = False
        try:
            await first_of(asyncio.shield(call.end), remark(), leaving())
        finally:
            call.watchers -= 1
            call.abandoned |= not stream.is_closed  # It gave up waiting; a sleep would have closed the stream.
        return call.end.result()

    async def _stored(self, row: CallRow) -> Exit:
        if row.state == "waiting":
            raise UnavailableError(f"The server restarted before `{row.action}` ran. Run the same command again.")
        if row.state in ("interrupted", "running"):
            return _interrupted(row)
        if end := await self._call_log.result(row):
            return end
        raise NotFoundError(row.error or f"`{row.action}` is done, and its result is no longer kept.")

    async def stop(self, user_id: str) -> None:
        await self._tasks[user_id].close()

    async def close(self) -> None:
        for user_id in list(self._tasks):
            await self.stop(user_id)


def _interrupted(row: CallRow) -> Exit:
    if row.state == "waiting":
        return Exit.failure(UnavailableError(f"`{row.action}` was stopped before it ran. Run the same command again."))
    advice = "It may or may not have had its effect, and was not run again. Check before you repeat it."
    return Exit.failure(UnavailableError(f"`{row.action}` was interrupted. {advice}"))
