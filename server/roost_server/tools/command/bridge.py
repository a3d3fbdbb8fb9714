"""Answers the `tools` command: finds what a command line asks for, checks it, and runs or explains it."""

import asyncio
import re
from collections.abc import Mapping, Sequence

from roost_harness.text import headline
from roost_server.agent.harnesses import require_agent
from roost_server.machines.machine import Machine
from roost_server.tools.actions import Action, Json, Namespace
from roost_server.tools.calls.calls import Calls
from roost_server.tools.calls.log import CallLog
from roost_server.tools.calls.running import CheckedCommand, printed
from roost_server.tools.catalog import Catalog
from roost_server.tools.command import manual
from roost_server.tools.command.arguments import UsageError, nearest, parse
from roost_vm.errors import ForbiddenError, RoostError, UnavailableError
from roost_vm.link import Stream
from roost_vm.link.messages.tools import MAX_COMMAND_BYTES, Accepted, Command, Exit, RunTool

HELP_FLAGS = ("--help", "-h")
COMMAND_SECONDS = 60
_WAIT_SCHEMA: Json = {
    "properties": {"id": {"type": "string"}, "seconds": {"type": "number"}},
    "additionalProperties": False,
}


class Bridge:
    def __init__(self, catalog: Catalog, calls: Calls, call_log: CallLog) -> None:
        self._catalog = catalog
        self._calls = calls
        self._call_log = call_log
        self._stopping = False

    async def serve(self, machine: Machine, request: RunTool, stream: Stream) -> None:
        require_agent(machine)
        try:
            async with asyncio.timeout(COMMAND_SECONDS):
                command = await stream.receive(Command, MAX_COMMAND_BYTES)
        except TimeoutError:
            raise UnavailableError("The command did not arrive.") from None
        if command is None:
            return
        try:
            end = None if self._stopping else await self._answer(machine, request, command, stream)
        except RoostError as error:
            end = Exit.failure(error)
        if self._stopping:
            await stream.closed()  # The guest asks the next server again, once this link has ended.
        else:
            await stream.send(end)

    async def stop(self) -> None:
        self._stopping = True
        await self._calls.close()

    async def _answer(self, machine: Machine, request: RunTool, command: Command, stream: Stream) -> Exit:
        user_id, argv = machine.user_id, command.argv
        if (topic := _help_topic(argv)) is not None:
            return Exit(0, await self._help(user_id, topic, command))
        if argv[0] == "async":
            return await self._async(user_id, argv[1:], stream)
        if request.accepted:
            known = await self._call_log.find(user_id, request.call_id)
            if not known or known.state != "waiting":
                return await self._calls.result(user_id, request.call_id, stream)
        try:
            row = await self._calls.start(request.call_id, await self._order(machine, command))
        except RoostError as error:
            await self._calls.refuse(user_id, request.call_id, command, error)
            raise
        if row.background:
            return printed({"id": row.id, "next": f"tools async wait {row.id}"})
        await stream.send(Accepted(row.id))
        return await self._calls.result(user_id, row.id, stream)

    async def _order(self, machine: Machine, command: Command) -> CheckedCommand:
        namespace = _namespace(await self._catalog.of(machine.user_id), command.argv[0])
        action = _action(namespace, command.argv[1])
        if reason := manual.obstacle(namespace, action, command.role):
            raise ForbiddenError(reason)
        try:
            arguments = parse(action.schema, command.argv[2:], command.stdin)
            return CheckedCommand(machine, command, action, arguments, action.check(arguments))
        except RoostError as error:
            problem = re.sub(r"^(.*) - at `\$\.(\w+).*`", lambda m: f"--{m[2].replace('_', '-')}: {m[1]}", str(error))
            raise UsageError(f"{problem} See `tools help {namespace.name} {action.name}`.") from None

    async def _help(self, user_id: str, topic: Sequence[str], command: Command) -> str:
        if topic and topic[0] == "async":
            return manual.ASYNC
        namespaces = await self._catalog.of(user_id)
        if not topic:
            return manual.overview(namespaces, command.role)
        namespace = _namespace(namespaces, topic[0])
        if len(topic) == 1:
            return manual.of_namespace(namespace, command.role)
        return manual.of_action(namespace, _action(namespace, topic[1]), command.role)

    async def _async(self, user_id: str, argv: list[str], stream: Stream) -> Exit:
        if argv == ["list"]:
            return await self._listing(user_id)
        if argv[0] != "wait":
            raise UsageError("Use `tools async list` or `tools async wait [ID] [--seconds N]`.")
        bare_id = len(argv) > 1 and not argv[1].startswith("-")
        arguments = parse(_WAIT_SCHEMA, ["--id", *argv[1:]] if bare_id else argv[1:])
        try:
            async with asyncio.timeout(arguments.get("seconds")):
                if call_id := arguments.get("id"):
                    return await self._calls.result(user_id, headline(call_id, 40), stream)
                for call_id in self._calls.open_ids(user_id):
                    await self._calls.result(user_id, call_id, stream)
        except TimeoutError:
            raise UnavailableError("It has not ended yet, and goes on. Wait again.") from None
        return await self._listing(user_id)

    async def _listing(self, user_id: str) -> Exit:
        return printed(await self._call_log.page(user_id, unattended=True))


def _help_topic(argv: Sequence[str]) -> list[str] | None:
    """The path that help is wanted for, which may be written with spaces, dots or slashes; or None."""
    if not argv or argv[0] in ("help", *HELP_FLAGS):
        return [part for word in argv[1:3] if word not in HELP_FLAGS for part in re.split(r"[./ ]", word, maxsplit=1)]
    if len(argv) == 1 or argv[1] in HELP_FLAGS:
        return [argv[0]]
    return list(argv[:2]) if "--help" in argv or argv[2:] == ["-h"] else None


def _namespace(namespaces: Mapping[str, Namespace], name: str) -> Namespace:
    if name not in namespaces:
        raise UsageError(f"There is no namespace {headline(name, 40)}.{nearest(name, namespaces)} See `tools --help`.")
    return namespaces[name]


def _action(namespace: Namespace, name: str) -> Action:
    actions = {action.name: action for action in namespace.actions}
    if name in actions:
        return actions[name]
    if namespace.unavailable and not actions:
        raise UnavailableError(f"`{namespace.name}` is unavailable. {namespace.unavailable}")
    hint = f"{nearest(name, actions)} See `tools help {namespace.name}`."
    raise UsageError(f"`{namespace.name}` has no action {headline(name, 40)}.{hint}")
