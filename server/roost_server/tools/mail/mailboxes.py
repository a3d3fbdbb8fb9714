"""Each user's mail account, and sessions on it."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from email.message import EmailMessage
from typing import TypeVar

from msgspec.structs import replace

from roost_server.egress.names import parse_host
from roost_server.http.versions import require_version, version_of
from roost_server.tools.mail.account import MailAccount
from roost_server.tools.mail.connections import Connections
from roost_server.tools.mail.imap import Imap
from roost_server.tools.mail.letters import Letter, addresses
from roost_server.tools.sealed import SealedRecords
from roost_vm.errors import RoostError, UnavailableError

T = TypeVar("T")

NO_ACCOUNT = "No mail account is set up. The user can add one in the app, under Settings, Mail."
NEWEST_AMONG = 50
_NAME = "default"


def version(account: MailAccount | None) -> str:
    return version_of(account.settings) if account else ""


class Mailboxes:
    def __init__(self, accounts: SealedRecords[MailAccount], connections: Connections) -> None:
        self._accounts = accounts
        self._connections = connections
        self._writing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def find(self, user_id: str) -> MailAccount | None:
        return (await self._accounts.all(user_id)).get(_NAME)

    async def account(self, user_id: str) -> MailAccount:
        if account := await self.find(user_id):
            return account
        raise UnavailableError(NO_ACCOUNT)

    async def save(self, user_id: str, account: MailAccount, seen: str | None) -> MailAccount:
        """Keep the account once both of its servers have accepted the login. `seen` is the version it replaces."""
        async with self._writing[user_id]:
            require_version(seen, version(old := await self.find(user_id)), "The mail account")
            account = await self._checked(user_id, account, old)
            await self._accounts.put(user_id, _NAME, account)
        return account

    async def _checked(self, user_id: str, account: MailAccount, old: MailAccount | None) -> MailAccount:
        if len(own := addresses([account.address])) != 1:
            raise RoostError("Give one address.")
        imap, smtp = (replace(each, host=parse_host(each.host.strip())) for each in (account.imap, account.smtp))
        account = replace(account, address=own[0].addr_spec, username=account.username.strip(), imap=imap, smtp=smtp)
        if not account.password:
            if not old or (old.imap, old.smtp) != (imap, smtp):
                raise RoostError("Enter the password. A stored one is never sent to other servers.")
            account = replace(account, password=old.password)
        await self._connections.imap(user_id, account, lambda _: None)
        await self._connections.submit(user_id, account, None)
        return account

    async def remove(self, user_id: str) -> None:
        async with self._writing[user_id]:
            await self._accounts.remove(user_id, _NAME)

    async def imap(self, user_id: str, work: Callable[[Imap], T]) -> T:
        """Run `work`, on a thread, in a new session."""
        return await self._connections.imap(user_id, await self.account(user_id), work)

    async def send(self, user_id: str, account: MailAccount, message: EmailMessage) -> dict[str, str]:
        """Returns the recipients that the server refused, each with its reason, if it took the others."""
        return await self._connections.submit(user_id, account, message)

    async def newest(self, user_id: str, sender: Callable[[str], bool], since: float = 0) -> Letter | None:
        """The newest mail in the inbox that arrived at or after `since`, from an address that `sender` accepts.

        It looks among the last `NEWEST_AMONG`, leaves them unread, and files nothing. `sender` is called on a thread.
        """
        return await self.imap(user_id, lambda imap: imap.newest(sender, since, NEWEST_AMONG))
