"""Putting an agent's requests for permission to the host, which rules on them as on roost's own calls."""

import asyncio
import contextlib
import itertools
from collections.abc import Sequence

import msgspec
from acp import schema
from msgspec.structs import replace

from roost_harness.agents.backlog import Backlog
from roost_harness.agents.calls import Call
from roost_harness.agents.reports import Reports
from roost_harness.contract import Workspace
from roost_harness.text import clip, headline, subject_of
from roost_vm.errors import RoostError
from roost_vm.link.messages.agent import MAX_MESSAGE_BYTES, NOT_ALLOWED, AttendTurn, Permit, Ruling
from roost_vm.link.messages.agent_workspace import FileChange, PreviewChange

MAX_DETAIL_CHARS = 50_000
FOR_GOOD = "Once you allow this, the agent will not ask about its like again."
UNCOMPARED = "This is what the agent says it will change. roost has not compared it with the files."


class Permits:
    def __init__(self, request: AttendTurn, backlog: Backlog, reports: Reports, workspace: Workspace) -> None:
        self.reasons: list[str] = []
        """What the user said in denying a call. The protocol's answer has no place for it."""
        self._request = request
        self._backlog = backlog
        self._reports = reports
        self._workspace = workspace
        self._keys = (f"{request.turn_seq}-{number}" for number in itertools.count(1))
        self._one_at_a_time = asyncio.Lock()

    async def decide(self, news: schema.ToolCallUpdate, options: Sequence[schema.PermissionOption]) -> str | None:
        """Allows once where it can: an agent that is allowed for good stops asking, whatever the mode becomes."""
        ids = {option.kind: option.option_id for option in reversed(options)}
        asking = self._reports.asks(news)
        permit = self._permit(asking.call, for_good="allow_once" not in ids)
        try:
            async with self._one_at_a_time:
                ruling = await self._ruling(permit, asking.call)
        except asyncio.CancelledError:
            self._reports.finish(news.tool_call_id, "stopped", "The agent took its request back.")
            raise
        if ruling.state == "granted":
            self._reports.allowed(asking)
            return ids.get("allow_once", ids.get("allow_always"))
        self._reports.finish(news.tool_call_id, "denied", ruling.text)
        if ruling.text != NOT_ALLOWED:
            self.reasons.append(f"{headline(subject_of(permit.arguments), 200)}\n{ruling.text}")
        return ids.get("reject_once")

    def _permit(self, call: Call, for_good: bool) -> Permit:
        name, arguments = call.as_tool()
        title = headline(arguments["title"], 200) if name in ("tool", "patch") else ""
        if name == "tool" and call.output:
            arguments["details"] = clip(call.output, MAX_DETAIL_CHARS)
        if for_good:
            arguments["note"] = FOR_GOOD
        # Leaving a mode that the user chose, such as one for planning, is theirs to decide.
        must_ask = for_good or (call.kind == "switch_mode" and bool(self._request.choices))
        # Under the name `tool`, a rule for every edit would cover every other call too.
        name = "patch" if name == "tool" and call.effect == "edit" else name
        title = f"Edit {title}" if name == "patch" else title
        return Permit(next(self._keys), call.id, name, call.effect, arguments, True, title=title, must_ask=must_ask)

    async def _ruling(self, permit: Permit, call: Call) -> Ruling:
        if len(msgspec.json.encode(permit)) > MAX_MESSAGE_BYTES // 2:
            return Ruling("refused", f"This call is over the {MAX_MESSAGE_BYTES >> 21} MiB that can be ruled on.")
        while True:
            if (ruling := await self._backlog.consult(permit)).state == "preview":
                change = await self._change(call)
                if note := permit.arguments.get("note"):  # A card with a diff shows that in place of the arguments.
                    change = replace(change, summary=f"{note} {change.summary}".strip())
                ruling = await self._backlog.consult(replace(permit, change=change))
            if ruling.state != "pending":
                return ruling

    async def _change(self, call: Call) -> FileChange:
        if request := call.as_request(self._request.assignment.directory):
            with contextlib.suppress(RoostError):
                return await self._workspace.preview_change(PreviewChange(request))
        return FileChange(summary=UNCOMPARED)  # It has no paths, so no rule for a path allows it.
