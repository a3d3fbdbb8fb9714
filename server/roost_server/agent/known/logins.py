"""Finds the logins that a disk brings along, as after a rollback to a checkpoint from before a sign-out."""

import contextlib

from roost_server.agent.known.installer import look
from roost_server.conversations import roster
from roost_server.conversations.known_agents import KNOWN
from roost_server.conversations.log import ConversationLog
from roost_server.machines.machine import Machine
from roost_server.proxy.sign_ins import SignInRefusedError, SignIns
from roost_vm.link import Link


class LoginFinder:
    def __init__(self, log: ConversationLog, sign_ins: SignIns) -> None:
        self._log = log
        self._sign_ins = sign_ins

    async def after_boot(self, machine: Machine, link: Link) -> None:
        """A user with no known agent pays nothing for this."""
        user_id = machine.user_id
        names = await self._log.run(
            lambda change: {name for name in KNOWN if roster.known(change.session, user_id, name)}
        )
        if names and machine.abilities.agent:
            for name in names & (await look(link)).signed_in:
                with contextlib.suppress(SignInRefusedError):  # The agent's next turn says why.
                    await self._sign_ins.notice(user_id, KNOWN[name])
