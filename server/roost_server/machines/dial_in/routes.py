"""Machines that dial in: adding them, and answering their calls."""

import shlex

from aiohttp import web

from roost_server.accounts.audit import AuditLog
from roost_server.http.router import receive_token
from roost_server.http.routing import Access, Call, route, send_json, socket_route
from roost_server.machines.dial_in import ws_term
from roost_server.machines.dial_in.tokens import MachineTokens, issue_token
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.machines.shapes import Invitation, NewMachine
from roost_vm.errors import ConflictError
from roost_vm.link.message_pipe import MessagePipe
from roost_vm.link.messages.dial import LINK_PATH, Welcome
from roost_vm.tasks import first_of


class DialInRoutes:
    def __init__(self, machines: Machines, tokens: MachineTokens, audit: AuditLog) -> None:
        self._machines = machines
        self._tokens = tokens
        self._audit = audit

    async def _added(self, call: Call, machine_id: str) -> Machine:
        machine = await self._machines.of(call.user.id, machine_id)
        if machine.record.row.hosted:
            raise ConflictError(f"{machine.record.row.name} is a hosted machine, and not one that dials in.")
        return machine

    async def _invite(self, call: Call, machine: Machine) -> Invitation:
        if machine.driver.name == "ws-term":
            token = await issue_token(machine, ws_term.TOKEN_SECONDS)
            address = f"ws{call.base_url.rstrip('/').removeprefix('http')}{ws_term.PATH}"
            command = f"uv run agent.py {shlex.quote(address)} --token {token}"
        else:
            token = await issue_token(machine)
            command = f"ROOST_URL={shlex.quote(call.base_url)} ROOST_TOKEN={token} roost connect"
        return Invitation(machine.view(), token, command, machine.record.row.token_expires_at)

    @route("POST", "/api/v1/machines")
    async def add_machine(self, call: Call, body: NewMachine) -> Invitation:
        """Add a computer that will dial in, and get its token."""
        await self._machines.drivers.ready(body.kind)
        machine = await self._machines.add(call.user.id, body.name, body.kind)
        await self._audit.record_call(call, "machine.added", machine.record.row.name)
        machine.announce()
        return await self._invite(call, machine)

    @route("POST", "/api/v1/machines/{id}/token")
    async def renew_machine_token(self, call: Call, id: str) -> Invitation:
        """Revoke an added machine's token, disconnect it, and get a new one."""
        machine = await self._added(call, id)
        invitation = await self._invite(call, machine)
        self._tokens.lock_out(machine)
        await self._audit.record_call(call, "machine.token_renewed", machine.record.row.name)
        return invitation

    @socket_route(LINK_PATH, access=Access.PUBLIC)
    async def answer_machine(self, call: Call, socket: web.WebSocketResponse) -> None:
        """The link of a machine that dials in. Its first message has the machine's token, or a ticket."""
        token = await receive_token(call, socket)
        machine = await self._tokens.admit(token, call.address, ws_term=False)
        with self._tokens.call(machine) as locked_out:
            await send_json(socket, Welcome(machine.record.row.name, await self._tokens.exchange(machine, token)))
            pipe = MessagePipe()
            self._machines.switchboard.line(machine.id).ring(pipe)
            try:
                if not machine.record.row.hosted:  # A hosted machine's driver started it, and is waiting for the call.
                    machine.wake_soon()
                await first_of(pipe.carry((frame.data async for frame in socket), socket.send_bytes), locked_out.wait())
            finally:
                pipe.close()
