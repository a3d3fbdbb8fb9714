"""Installs known agents in machines, and knows how far each installation is."""

import asyncio
import re
from dataclasses import dataclass, field

from roost_server.agent.harnesses import require_agent
from roost_server.agent.known import scripts
from roost_server.agent.known.shapes import PATH
from roost_server.conversations import roster
from roost_server.conversations.known_agents import KNOWN, KnownAgent
from roost_server.conversations.log import Change, ConversationLog
from roost_server.http.feed import Feed
from roost_server.machines.commands.plain_text import plain
from roost_server.machines.commands.running import Command, run
from roost_server.machines.machine import Machine
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.link import Link, LinkLostError
from roost_vm.link.messages.core import Exec
from roost_vm.login import as_in_a_terminal
from roost_vm.tasks import Tasks

INSTALL_SECONDS = 30 * 60
SCRIPT_SECONDS = 120
KEPT_BYTES = 4096
SHOWN_LINES = 6
_CHATTER = (scripts.STEP, "npm http", "npm warn", "npm error Log files")
_CAUSES = (
    (r"ENOSPC|EDQUOT|No space left", "The machine's disk is full. Make room for 1 GB, and try again."),
    (r"\bKilled\b|out of memory", "The machine ran out of memory. End some programs, and try again."),
    (r"ENOTFOUND|EAI_AGAIN|ECONN|ETIMEDOUT|\bE5\d\d\b", "npm's registry is out of reach. Try again later."),
)


class InstallError(RoostError):
    code = "install_failed"


@dataclass(frozen=True)
class Found:
    """What a machine's disk has, by the agents' names."""

    installed: set[str]
    signed_in: set[str]


@dataclass
class Installation:
    progress: str = "Waking the machine"
    error: str = ""
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Installer:
    def __init__(self, log: ConversationLog, feed: Feed, tasks: Tasks) -> None:
        self._log = log
        self._feed = feed
        self._tasks = tasks
        self._installations: dict[tuple[str, str], Installation] = {}
        """By machine and agent: those that run, and those that failed."""

    def last(self, machine: Machine, agent: KnownAgent) -> Installation | None:
        return self._installations.get((machine.id, agent.name))

    def begin(self, machine: Machine, agent: KnownAgent) -> Installation:
        """Or join the one that runs. It goes on whoever waits for it, and then adds the agent to the user's."""
        require_agent(machine)
        if (running := self.last(machine, agent)) and not running.ended.is_set():
            return running
        installation = self._installations[machine.id, agent.name] = Installation()
        self._tasks.spawn(self._install(machine, agent, installation))
        self._feed.changed(machine.user_id, PATH)
        return installation

    async def finish(self, machine: Machine, agent: KnownAgent) -> None:
        installation = self.begin(machine, agent)
        await installation.ended.wait()
        if installation.error:
            raise InstallError(installation.error)

    async def _install(self, machine: Machine, agent: KnownAgent, installation: Installation) -> None:
        def enrol(change: Change) -> None:
            roster.add_known(change.session, machine.user_id, agent.name)
            change.stale.add((machine.user_id, "/api/v1/agents"))

        why = "The server stopped. Try again."
        try:
            with machine.hold("installing an agent"):
                async with asyncio.timeout(INSTALL_SECONDS):
                    await self._run(machine, agent, installation)
            await self._log.run(enrol)
            why = ""
            del self._installations[machine.id, agent.name]
        except TimeoutError:
            why = f"It was ended at the limit of {INSTALL_SECONDS // 60} minutes. Try again."
        except LinkLostError:
            why = "The machine stopped meanwhile. Try again."
        except RoostError as error:
            why = str(error)
        finally:
            installation.error = why and f"{agent.title} was not installed. {why}"
            installation.ended.set()
            self._feed.changed(machine.user_id, PATH)

    async def _run(self, machine: Machine, agent: KnownAgent, installation: Installation) -> None:
        link = await machine.wake("installing an agent")
        printed, fetched = b"", 0
        with Command(link, Exec(as_in_a_terminal(["/bin/sh", "-c", scripts.installing(agent)]))) as command:
            await command.end_input()
            async for _, data in command.output():
                printed = (printed + data)[-KEPT_BYTES:]
                fetched += data.count(b".tgz ")
                if f"{scripts.STEP}Checking".encode() in printed:
                    progress = "Checking that it starts"
                else:
                    progress = f"Downloading and unpacking: {fetched} so far" if fetched else "Asking npm's registry"
                if progress != installation.progress:
                    installation.progress = progress
                    self._feed.changed(machine.user_id, PATH)
        if command.status:
            raise InstallError(_explained(printed, command.status))


async def look(link: Link) -> Found:
    words = (await run_script(link, scripts.looking(KNOWN.values()))).split()
    return Found(*({name for name in KNOWN if f"{name}:{kind}" in words} for kind in ("installed", "signed-in")))


async def run_script(link: Link, script: str, stdin: str = "") -> str:
    try:
        async with asyncio.timeout(SCRIPT_SECONDS):
            result = await run(link, Exec(["/bin/sh", "-c", script]), stdin.encode(), limit=16 * KEPT_BYTES)
    except TimeoutError:
        raise UnavailableError("The machine did not answer in time. Try again.") from None
    if result.status:
        raise RoostError(_explained(result.stderr, result.status))
    return result.stdout.decode(errors="replace")


def _explained(printed: bytes, status: int) -> str:
    lines = plain(printed.decode(errors="replace")).splitlines()
    if refusal := re.search(r"(roost refused .*?)(?: - GET |$)", "\n".join(lines), re.MULTILINE):
        return refusal[1]
    told = [line for line in lines if line.strip() and not line.startswith(_CHATTER)]
    said = "\n".join(line[:300] for line in told[:SHOWN_LINES]) or f"A command ended with status {status}."
    cause = next((cause for sign, cause in _CAUSES if re.search(sign, "\n".join(lines))), "")
    return f"{cause}\n{said}".strip()
