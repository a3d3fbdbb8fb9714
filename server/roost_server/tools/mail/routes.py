"""The routes of a user's mail account. None returns the password."""

import msgspec

from roost_server.accounts.audit import AuditLog
from roost_server.http.routing import Call, route
from roost_server.tools.mail.account import MailAccount, MailSettings
from roost_server.tools.mail.mailboxes import Mailboxes, version


class MailView(msgspec.Struct):
    account: MailSettings | None
    version: str | msgspec.UnsetType = msgspec.UNSET


class MailChange(MailAccount, frozen=True, kw_only=True):
    version: str | None = None
    """Of the account that this was made from, or empty if there was none."""


class MailRoutes:
    def __init__(self, mailboxes: Mailboxes, audit: AuditLog) -> None:
        self._mailboxes = mailboxes
        self._audit = audit

    @route("GET", "/api/v1/tools/mail")
    async def show(self, call: Call) -> MailView:
        """Your mail account, if you have set one up."""
        return _view(await self._mailboxes.find(call.user.id))

    @route("PUT", "/api/v1/tools/mail")
    async def save(self, call: Call, body: MailChange) -> MailView:
        """Set up your mail account. It is kept only if both servers accept the login."""
        given = MailAccount(**msgspec.structs.asdict(body.settings), password=body.password)
        account = await self._mailboxes.save(call.user.id, given, body.version)
        await self._audit.record_call(call, "mail.set", account.address)
        return _view(account)

    @route("DELETE", "/api/v1/tools/mail")
    async def remove(self, call: Call) -> None:
        """Forget your mail account and its password."""
        await self._mailboxes.remove(call.user.id)
        await self._audit.record_call(call, "mail.remove")


def _view(own: MailAccount | None) -> MailView:
    return MailView(own.settings if own else None, version(own) or msgspec.UNSET)
