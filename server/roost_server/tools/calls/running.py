"""One call from start to end: its approvals, its time limit, and its result."""

import asyncio
import contextlib
import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import msgspec

from roost_harness.text import clip, headline, printable
from roost_server.conversations.approvals import Approvals
from roost_server.conversations.asking import Ask
from roost_server.egress.egress import Egress
from roost_server.machines.machine import Machine
from roost_server.tools.actions import Action, Json
from roost_server.tools.calls.log import CallLog
from roost_server.tools.context import Context
from roost_server.tools.masking import Masks
from roost_server.tools.tables import CallRow, CallState
from roost_vm.errors import ForbiddenError, RoostError, TooLargeError, UnavailableError
from roost_vm.link.messages.tools import Command, Exit

log = logging.getLogger(__name__)

MAX_RESULT_BYTES = 1024 * 1024
MAX_ERROR_CHARS = 4000


class DeniedError(ForbiddenError):
    code = "denied"


@dataclass(frozen=True)
class CallServices:
    """What every call needs."""

    call_log: CallLog
    approvals: Approvals
    masks: Masks
    egress: Egress


@dataclass(frozen=True)
class CheckedCommand:
    """A command that has passed its checks."""

    machine: Machine
    command: Command
    action: Action
    arguments: Json
    options: object


class RunningCall:
    def __init__(self, services: CallServices, row: CallRow, order: CheckedCommand) -> None:
        self.row = row
        self.machine = order.machine
        self.waiting = asyncio.Event()
        """Set once it has asked the user something."""
        self.end: asyncio.Future[Exit] = asyncio.get_running_loop().create_future()
        self.watchers = 0
        self.abandoned = False
        """The last command that waited for it has gone, as against being asleep."""
        self.withdrawn = False
        self._services = services
        self._order = order
        self._clock = asyncio.timeout(None)
        self._awake = contextlib.ExitStack()
        self._waits = 0

    async def run(self) -> None:
        user_id, masks = self.row.user_id, self._services.masks
        state: CallState = "done"
        message = None
        try:
            end = printed(await masks.apply(user_id, await self._act()))
        except Exception as error:
            problem = self._explained(error)
            state = "denied" if isinstance(error, DeniedError) else "failed"
            message = clip(printable(await masks.apply(user_id, str(problem))), MAX_ERROR_CHARS)
            problem.args = (message,)
            end = Exit.failure(problem)
        try:
            await self._services.call_log.end(self.row, state, message and headline(message, 500), end)
        finally:
            self.end.set_result(end)

    async def _act(self) -> object:
        order, command = self._order, self._order.command
        context = Context(
            order.machine,
            self._services.egress,
            command.role,
            command.conversation_id,
            command.directory,
            self._ask,
            self._waiting,
        )
        with self._awake:
            async with self._clock:
                self._go()
                if question := order.action.traits.approval:
                    await context.approve(re.sub(r"\{(\w+)\}", lambda found: self._shown(found[1]), question))
                return await order.action.run(context, order.options)

    def _shown(self, name: str) -> str:
        value = self._order.arguments.get(name, getattr(self._order.options, name, ""))
        return headline(", ".join(map(str, value)) if isinstance(value, list) else str(value), 300)

    def _go(self) -> None:
        self._awake.enter_context(self.machine.hold("a tool"))
        self._clock.reschedule(asyncio.get_running_loop().time() + self._order.action.traits.seconds)

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        """The machine may sleep meanwhile, and the time limit starts again afterwards."""
        self._waits += 1
        self._clock.reschedule(None)
        self._awake.close()
        try:
            yield
        finally:
            self._waits -= 1
        if not self._waits:
            self._go()

    def _waiting(self) -> contextlib.AbstractContextManager[None]:
        self.waiting.set()
        return self._paused()

    async def _ask(self, title: str, details: Mapping[str, object], always: bool) -> bool:
        services, row = self._services, self.row
        title, details = await services.masks.apply(row.user_id, [title, dict(details)])
        given = self._order.arguments
        shown = given | {f"{name} (found)" if name in given else name: value for name, value in details.items()}
        ask = Ask("action", row.action, title, shown, rule="*" if always else None, conversation_id=row.conversation_id)
        # After a restart a waiting call starts over, which is safe only until something has been allowed.
        if row.approval in (None, "asked"):
            await services.call_log.change(row, state="waiting", approval="asked")
        rules = await services.approvals.rules(row.user_id)
        if not any((rule.kind, rule.subject) == ("action", row.action) for rule in rules):
            self.waiting.set()
        with self._paused():
            decision = await services.approvals.ask(row.user_id, ask)
        await services.call_log.change(row, state="running", approval=decision.approval_id or "rule")
        if not decision.allowed:
            self.withdrawn = decision.state == "withdrawn"
            verdict = "The request was withdrawn" if self.withdrawn else "The user did not allow this"
            raise DeniedError(f"{verdict}, so it was not done. {decision.answer}".strip())
        return decision.approval_id is not None

    def _explained(self, error: Exception) -> RoostError:
        if isinstance(error, RoostError):
            return error
        if isinstance(error, TimeoutError):
            return UnavailableError(f"`{self.row.action}` ran out of time. It may have had its effect all the same.")
        # Without the error's own text, which may quote a secret.
        blank = RuntimeError(type(error).__qualname__)
        log.error("The tool %s failed", self.row.action, exc_info=(RuntimeError, blank, error.__traceback__))
        return RoostError(f"`{self.row.action}` failed with {type(error).__name__}. The server's log says where.")


def printed(result: object) -> Exit:
    encoded = msgspec.json.encode(result)
    if len(encoded) > MAX_RESULT_BYTES:
        raise TooLargeError(f"The action ran, but its result is over the limit of {MAX_RESULT_BYTES >> 20} MiB.")
    return Exit(0, msgspec.json.format(encoded, indent=0).decode() + "\n")
