"""The routes that list, start, rename, close, read and share terminals."""

from msgspec.structs import asdict

from roost_server.accounts.audit import AuditLog
from roost_server.http.routing import Call, route
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.terminals.shapes import NewName, NewShare, NewTerminal, ShareLink, ShareView, Typing
from roost_server.terminals.shares import Shares
from roost_server.terminals.tables import Share
from roost_server.terminals.terminals import Terminals
from roost_vm.errors import NotFoundError
from roost_vm.link.messages import terminals as wire
from roost_vm.link.messages.terminals import ScreenText, TerminalInfo, checked_name


class TerminalRoutes:
    def __init__(self, machines: Machines, terminals: Terminals, shares: Shares, audit: AuditLog) -> None:
        self._machines = machines
        self._terminals = terminals
        self._shares = shares
        self._audit = audit

    @route("GET", "/api/v1/terminals")
    async def list_terminals(self, call: Call) -> list[TerminalInfo]:
        """The machine's terminals. This does not wake it."""
        return await self._terminals.list(await self._machine(call))

    @route("POST", "/api/v1/terminals")
    async def create_terminal(self, call: Call, body: NewTerminal) -> TerminalInfo:
        """Start a shell in a new terminal."""
        request = wire.CreateTerminal(None if body.name is None else checked_name(body.name), body.cols, body.rows)
        return await self._terminals.ask(await self._machine(call), request, TerminalInfo)

    @route("PATCH", "/api/v1/terminals/{name}")
    async def rename_terminal(self, call: Call, name: str, body: NewName) -> TerminalInfo:
        """Rename a terminal."""
        request = wire.RenameTerminal(name, checked_name(body.name))
        return await self._terminals.ask(await self._machine_with(call, name), request, TerminalInfo)

    @route("DELETE", "/api/v1/terminals/{name}")
    async def close_terminal(self, call: Call, name: str) -> None:
        """Hang up on a terminal's programs, and forget it."""
        await self._terminals.ask(await self._machine_with(call, name), wire.CloseTerminal(name), TerminalInfo)

    @route("GET", "/api/v1/terminals/{name}/screen")
    async def read_screen(self, call: Call, name: str) -> ScreenText:
        """The screen as plain text, below as many lines of history as `?history=` asks for."""
        request = wire.ReadScreen(name, min(call.number("history") or 0, wire.HISTORY_LINES))
        return await self._terminals.ask(await self._machine_with(call, name), request, ScreenText)

    @route("POST", "/api/v1/terminals/{name}/input")
    async def type_text(self, call: Call, name: str, body: Typing) -> None:
        """Type into a terminal."""
        request = wire.TypeText(name, body.text, body.enter)
        await self._terminals.ask(await self._machine_with(call, name), request, TerminalInfo)

    @route("POST", "/api/v1/terminals/{name}/shares")
    async def share_terminal(self, call: Call, name: str, body: NewShare) -> ShareLink:
        """Make a link that shows this terminal to anyone who has it."""
        machine = await self._machine(call)
        running = {each.name: each for each in await self._terminals.list(machine) if each.exit_status is None}
        if name not in running:
            raise NotFoundError(f"No terminal named {checked_name(name)} is running.")
        share, token = await self._shares.create(machine, running[name], body, call.device.id)
        detail = f"{name}, {'writable' if share.writable else 'read-only'}, link {share.id}"
        await self._audit.record_call(call, "terminal.share", detail)
        return ShareLink(**asdict(_view(share)), url=f"{call.base_url}/#share={token}")

    @route("GET", "/api/v1/terminal-shares")
    async def list_shares(self, call: Call) -> list[ShareView]:
        """The user's share links that are still good."""
        return [_view(share) for share in await self._shares.of_user(call.user.id)]

    @route("DELETE", "/api/v1/terminal-shares/{share_id}")
    async def revoke_share(self, call: Call, share_id: str) -> None:
        """Revoke a share link, and cut off whoever is using it."""
        await self._shares.revoke(call.user.id, share_id)
        await self._audit.record_call(call, "terminal.unshare", f"link {share_id}")

    async def _machine(self, call: Call) -> Machine:
        return await self._machines.of(call.user.id, call.query("machine"))

    async def _machine_with(self, call: Call, name: str) -> Machine:
        """A wrong name is no reason to boot a machine."""
        machine = await self._machine(call)
        names = [terminal.name for terminal in await self._terminals.list(machine)]
        if name not in names:
            raise wire.no_such_terminal(name, names)
        return machine


def _view(share: Share) -> ShareView:
    return ShareView(share.id, share.machine_id, share.terminal, share.writable, share.expires_at)
