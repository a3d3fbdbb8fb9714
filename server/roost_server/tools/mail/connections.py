"""Connects to a user's mail servers through egress, and gives each session a thread."""

import asyncio
import contextlib
import functools
import imaplib
import socket
import ssl
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from email.message import EmailMessage
from typing import TypeVar

from roost_server.egress.egress import Egress
from roost_server.egress.upstream import upstream_errors
from roost_server.tools.mail import smtp
from roost_server.tools.mail.account import Endpoint, MailAccount
from roost_server.tools.mail.imap import Imap
from roost_vm.errors import UnavailableError

T = TypeVar("T")

MAX_SESSIONS = 4
"""For each user. Others wait their turn."""
SILENCE_SECONDS = 60
SESSION_SECONDS = 240


class Connections:
    def __init__(self, egress: Egress, extra_authorities: str) -> None:
        self._egress = egress
        self._extra_authorities = extra_authorities
        self._turns: defaultdict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(MAX_SESSIONS))

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        if self._extra_authorities:
            context.load_verify_locations(cadata=self._extra_authorities)
        return context

    async def imap(self, user_id: str, account: MailAccount, work: Callable[[Imap], T]) -> T:
        def session(connection: socket.socket) -> T:
            imap = Imap(connection, account, self._tls)
            try:
                imap.sign_in()
                return work(imap)
            finally:
                with contextlib.suppress(OSError):
                    imap.close()

        return await self._run(user_id, account.imap, session)

    async def submit(self, user_id: str, account: MailAccount, message: EmailMessage | None) -> dict[str, str]:
        return await self._run(user_id, account.smtp, lambda each: smtp.submit(each, account, self._tls, message))

    async def _run(self, user_id: str, endpoint: Endpoint, session: Callable[[socket.socket], T]) -> T:
        async with self._turns[user_id]:
            handle = await self._egress.dial(user_id, endpoint.host, endpoint.port, any_port=True)
            thread = ThreadPoolExecutor(1, "mail")
            try:
                with upstream_errors(endpoint.host):
                    async with asyncio.timeout(SESSION_SECONDS):
                        return await asyncio.wrap_future(thread.submit(_talk, handle.dup(), endpoint, session))
            finally:
                with handle, contextlib.suppress(OSError):
                    handle.shutdown(socket.SHUT_RDWR)  # This ends the thread too, if the caller gave up.
                thread.shutdown(wait=False)


def _talk(connection: socket.socket, endpoint: Endpoint, session: Callable[[socket.socket], T]) -> T:
    with connection:
        connection.settimeout(SILENCE_SECONDS)
        try:
            return session(connection)
        except (ssl.SSLError, TimeoutError):
            raise
        except (OSError, imaplib.IMAP4.error, ValueError):
            raise UnavailableError(
                f"{endpoint.host} broke off the connection, or port {endpoint.port} is not the right one."
            ) from None
