"""What an SSH channel does in the machine: a terminal, a command or sftp."""

import contextlib
import re
import signal
from collections.abc import Awaitable, Callable

from roost_server.machines.commands.running import Command
from roost_server.machines.machine import Machine
from roost_server.ssh.channel import Endpoint
from roost_server.terminals.terminals import Terminals
from roost_vm.errors import RoostError
from roost_vm.guest import pty_command
from roost_vm.link.messages.core import CLOSE_OUTPUT, Channel, Exec
from roost_vm.link.messages.terminals import NAME_PATTERN, Resize
from roost_vm.login import as_in_a_terminal
from roost_vm.tasks import Tasks, first_of

FAILED_STATUS = 255
MAX_PENDING_SIGNALS = 8
PASSED_VARIABLES = ("GIT_PROTOCOL", "COLORTERM")
# A top-level bash that sees SSH_CLIENT would read ~/.bashrc again, and what that prints would spoil the output.
SHELL_SCRIPT = 'if [ -t 0 ]; then export SSH_TTY="$(tty)"; fi; exec env SHLVL=1 "$SHELL" "$@"'
SFTP_SCRIPT = """
for folder in /usr/lib/openssh /usr/libexec/openssh /usr/lib/ssh /usr/libexec; do
    [ -x $folder/sftp-server ] && exec $folder/sftp-server
done
echo "roost: sftp and scp need the package openssh-sftp-server in the machine (for a sandbox, on its host)." >&2
exit 127
"""


async def serve_session(
    endpoint: Endpoint,
    find_machine: Callable[[], Awaitable[Machine]],
    terminals: Terminals,
    terminal: str,
    forward_agent: Callable[[str | None], Awaitable[str]],
) -> None:
    """`forward_agent` puts the client's agent in the machine, for a terminal or for commands, and gives its path."""

    async def run() -> None:
        try:
            machine = await find_machine()
            if endpoint.has_terminal and endpoint.command is None and not endpoint.sftp:
                if not re.match(NAME_PATTERN, terminal):
                    raise RoostError("After the + comes a terminal's name: up to 40 letters, digits, '.', '_' or '-'.")
                if endpoint.offers_agent:
                    await forward_agent(terminal)
                status = await terminals.run_console(machine, terminal, endpoint) or 0
            else:
                agent = await forward_agent(None) if endpoint.offers_agent and not endpoint.sftp else None
                status = await _run_command(endpoint, machine, _request(endpoint, agent))
        except RoostError as error:
            endpoint.complain(str(error))
            status = FAILED_STATUS
        endpoint.channel.exit(status)

    with contextlib.closing(endpoint.channel):
        await first_of(run(), endpoint.closed.wait())


def _request(endpoint: Endpoint, agent: str | None) -> Exec:
    offered = endpoint.channel.get_environment_bytes()
    env = {
        name: offered[name.encode()].decode(errors="ignore") for name in PASSED_VARIABLES if name.encode() in offered
    }
    if endpoint.sftp:
        return Exec(["/bin/sh", "-c", SFTP_SCRIPT])
    theirs, ours = (endpoint.channel.get_extra_info(end) for end in ("peername", "sockname"))
    env["SSH_CLIENT"] = f"{theirs[0]} {theirs[1]} {ours[1]}"
    env["SSH_CONNECTION"] = f"{theirs[0]} {theirs[1]} {ours[0]} {ours[1]}"
    if agent:
        env["SSH_AUTH_SOCK"] = agent
    arguments = ["-l"] if endpoint.command is None else ["-c", endpoint.command]
    argv = ["/bin/sh", "-c", SHELL_SCRIPT, "sh", *arguments]
    if endpoint.command is not None:
        argv = as_in_a_terminal(argv, keep=env)
    if not endpoint.has_terminal:
        return Exec(argv, env=env, spare_children=True)
    env["TERM"] = endpoint.channel.get_terminal_type() or "xterm"
    return Exec([*map(str, endpoint.size), *argv], module=pty_command.__name__, env=env)


async def _run_command(endpoint: Endpoint, machine: Machine, request: Exec) -> int:
    with machine.hold("an SSH command"), Command(await machine.wake("SSH"), request) as command:
        async with Tasks() as tasks:

            def pass_signal(name: str) -> None:
                if len(tasks) <= MAX_PENDING_SIGNALS and (number := signal.Signals.__members__.get(f"SIG{name}")):
                    tasks.spawn(command.signal(number))

            async def close_output() -> None:
                await endpoint.unread.wait()
                await command.signal(CLOSE_OUTPUT)

            tasks.spawn(close_output())
            tasks.spawn(_feed(endpoint, command, framed=request.module is not None))
            endpoint.on_signal = pass_signal
            async for channel, data in command.output():
                await endpoint.write(data, error=channel is Channel.STDERR)
    return command.status or 0


async def _feed(endpoint: Endpoint, command: Command, framed: bool) -> None:
    while (received := await endpoint.read()) is not None:
        if not isinstance(received, Resize):
            await command.write(pty_command.frame(received) if framed else received)
        elif framed:
            await command.write(pty_command.frame(cols=received.cols, rows=received.rows))
    await command.end_input()
