"""One conversation's agent: its process, and the protocol's session in it. It outlives the turns."""

import contextlib
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, cast

import acp
import pydantic
from acp import schema
from acp.client import ClientSideConnection

from roost_harness.agents.calls import PRINTED
from roost_harness.agents.offers import Offers
from roost_harness.agents.process import AgentError, Process
from roost_harness.text import clip, headline
from roost_vm.link.messages.agent import AgentProgram
from roost_vm.link.messages.agent_events import AgentOption

AUTH_REQUIRED = acp.RequestError.auth_required().code
CAPABILITIES = schema.ClientCapabilities(
    session=schema.ClientSessionCapabilities(notices=schema.NoticeCapabilities()), field_meta={PRINTED: True}
)
"""Neither files nor terminals: the agent is in the machine, and has its own."""


class SignInError(AgentError):
    code = "sign_in_needed"


class Listener(Protocol):
    def hear(self, update: object) -> None: ...

    async def permit(self, call: schema.ToolCallUpdate, options: Sequence[schema.PermissionOption]) -> str | None:
        """The id of the option to take, or None to take none."""

    async def until_room(self) -> None: ...


class Session:
    def __init__(self, program: AgentProgram, environment: Mapping[str, str]) -> None:
        self.program = program
        self.environment = environment
        self.id: str | None = None
        self.is_new = False
        """It was not loaded, and the conversation's log does not know it yet."""
        self.offers = Offers()
        self.first_mode = ""
        self.listener: Listener | None = None
        """While a prompt is answered. What comes at other times, such as the replay of a load, is not logged."""
        self.process: Process | None = None
        self._failed = False
        self._abilities = schema.AgentCapabilities()
        self._connection: ClientSideConnection

    @property
    def broken(self) -> bool:
        return self._failed or not self.process or self.process.gone

    @property
    def takes_images(self) -> bool:
        return bool(self._abilities.prompt_capabilities and self._abilities.prompt_capabilities.image)

    @property
    def can_load(self) -> bool:
        return bool(self._abilities.load_session) or self._can_resume

    @property
    def _can_resume(self) -> bool:
        return bool(self._abilities.session_capabilities and self._abilities.session_capabilities.resume)

    async def open(self, directory: Path, earlier_id: str | None) -> None:
        """Start the agent, and go on with the earlier session if it can."""
        self.process = await Process.start(self.program, directory, self.environment, self._until_room)
        self._connection = ClientSideConnection(cast(acp.Client, self), self.process)
        async with self._explained():
            hello = await self._connection.initialize(acp.PROTOCOL_VERSION, CAPABILITIES)
            if hello.protocol_version != acp.PROTOCOL_VERSION:
                raise AgentError(
                    f"{self.program.title} speaks version {hello.protocol_version} of the Agent Client Protocol, "
                    f"and roost only version {acp.PROTOCOL_VERSION}. Install a release of it that does too."
                )
            self._abilities = hello.agent_capabilities or self._abilities
            if not (earlier_id and self.can_load and await self._load(directory, earlier_id)):
                new = await self._connection.new_session(str(directory))
                self.id, self.is_new = new.session_id, True
                self.offers.begin(new.modes, new.config_options)
        self.first_mode = mode.value if (mode := self.offers.of_category("mode")) else ""

    async def _load(self, directory: Path, session_id: str) -> bool:
        load = self._connection.resume_session if self._can_resume else self._connection.load_session
        try:
            loaded = await load(cwd=str(directory), session_id=session_id, mcp_servers=[])
        except acp.RequestError as error:
            if error.code == AUTH_REQUIRED:
                raise
            return False
        self.id = session_id
        self.offers.begin(loaded.modes, loaded.config_options)
        return True

    async def choose(self, option: AgentOption, value: str) -> None:
        assert self.id
        async with self._explained():
            if option is self.offers.modes:
                await self._connection.set_session_mode(self.id, value)
                self.offers.set_mode(value)
            else:
                answer = await self._connection.set_config_option(option.id, self.id, value)
                self.offers.set_options(answer.config_options)

    async def prompt(self, blocks: list[Any], listener: Listener) -> schema.StopReason:
        assert self.id
        self.listener = listener
        async with self._explained():
            try:
                return (await self._connection.prompt(self.id, blocks)).stop_reason
            finally:
                self.listener = None

    async def cancel(self) -> None:
        assert self.id
        with contextlib.suppress(ConnectionError):
            await self._connection.cancel(self.id)

    async def close(self) -> None:
        if self.process:
            await self._connection.close()

    def failure(self, what: str) -> AgentError:
        self._failed = True
        errors = self.process.last_errors if self.process else ""
        return AgentError(f"{self.program.title} {what}. Send a message to start it again.\n{errors}".strip())

    @contextlib.asynccontextmanager
    async def _explained(self) -> AsyncIterator[None]:
        assert self.process
        try:
            yield
        except ConnectionError:
            raise self.failure(await self.process.fate()) from None
        except pydantic.ValidationError as error:
            raise self.failure(f"gave an answer that breaks the protocol ({headline(str(error), 300)})") from None
        except acp.RequestError as error:
            said = clip(f"{error} {json.dumps(error.data, ensure_ascii=False) if error.data else ''}".strip(), 2000)
            if error.code == AUTH_REQUIRED:
                raise SignInError(
                    f"{self.program.title} is not signed in. Sign it in, and try again.\n{said}"
                ) from None
            raise AgentError(f"{self.program.title} failed: {said}") from None

    async def _until_room(self) -> None:
        if self.listener:
            await self.listener.until_room()

    # The SDK calls these two.

    async def session_update(self, session_id: str, update: object, **_: object) -> None:
        if self.id in (None, session_id):
            self.offers.hear(update)
            if self.listener:
                self.listener.hear(update)

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: object
    ) -> schema.RequestPermissionResponse:
        if self.listener and (chosen := await self.listener.permit(tool_call, options)) is not None:
            return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen))
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
