"""Delivers pushes, and acts on what the push service answers."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import aiohttp
from yarl import URL

from roost_server.http.notices import Notice
from roost_server.push.message import Vapid, encrypt
from roost_server.push.shapes import Payload, Subscribe
from roost_server.push.subscriptions import Subscriptions
from roost_server.push.tables import PushSubscription
from roost_vm.errors import RoostError, UnavailableError

log = logging.getLogger(__name__)

REQUEST_SECONDS = 20
RETRY_SECONDS = (2, 20)
MAX_RETRY_AFTER_SECONDS = 60
MAX_REASON_BYTES = 200
NO_CONTACT = "Ask the server's admin to set push_contact to a mailto: address, which Apple and Mozilla require."


class Failure(NamedTuple):
    problem: str
    gone: bool = False
    passing: bool = False
    retry_after_seconds: int | None = None


class Sender:
    def __init__(
        self, vapid: Vapid, subscriptions: Subscriptions, session: Callable[[], aiohttp.ClientSession]
    ) -> None:
        """An endpoint is the client's word, so `session` must keep away from private addresses."""
        self._vapid = vapid
        self._subscriptions = subscriptions
        self._session = session

    async def notify(self, user_id: str, notice: Notice) -> None:
        payload = Payload(notice.title, notice.body, notice.place, notice.tag)
        rows = await self._subscriptions.of_user(user_id)
        await asyncio.gather(*(self.deliver(row, payload, RETRY_SECONDS) for row in rows))

    async def deliver(self, row: PushSubscription, payload: Payload, pauses: Sequence[float] = ()) -> str | None:
        """Return what went wrong, if anything did. A passing failure is tried again after each of `pauses`."""
        subscription = self._subscriptions.unseal(row)
        body = await asyncio.to_thread(encrypt, payload, subscription.keys)
        failure = await self._post(subscription, body)
        for pause in pauses:
            if failure and failure.passing:
                await asyncio.sleep(pause if failure.retry_after_seconds is None else failure.retry_after_seconds)
                failure = await self._post(subscription, body)
        problem = failure.problem if failure else None
        if failure and failure.gone:
            await self._subscriptions.drop(row)
        else:
            await self._subscriptions.record(row, problem)
        if problem:
            log.warning("A push to device %s failed: %s", row.device_id, problem)
        return problem

    async def _post(self, subscription: Subscribe, body: bytes) -> Failure | None:
        url = URL(subscription.endpoint, encoded=True)
        headers = self._vapid.headers(subscription.endpoint, time.time())
        try:
            async with (
                asyncio.timeout(REQUEST_SECONDS),
                self._session() as session,
                session.post(url, data=body, headers=headers, allow_redirects=False) as response,
            ):
                return await self._failure(response)
        except RoostError as error:
            return Failure(str(error), passing=isinstance(error, UnavailableError))
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # Not the error's own text, which can hold the endpoint.
            cause = type(error).__name__
            return Failure(f"The server cannot reach the push service {url.host} ({cause}).", passing=True)

    async def _failure(self, response: aiohttp.ClientResponse) -> Failure | None:
        if 200 <= response.status < 300:
            return None
        if response.status in (404, 410):
            return Failure("This device's subscription has ended. Turn notifications on again.", gone=True)
        reason = (await response.content.read(MAX_REASON_BYTES)).decode(errors="replace")
        reason = " ".join("".join(char if char.isprintable() else " " for char in reason).split())
        problem = f"The push service {response.url.host} answered {response.status}{f' ({reason})' if reason else ''}."
        if response.status in (401, 403):
            advice = "Turn notifications off and on again; if that fails, check the server's clock and push_contact."
            return Failure(f"{problem} {advice if self._vapid.contact else NO_CONTACT}")
        wait = response.headers.get("Retry-After", "")
        return Failure(
            problem,
            passing=response.status == 429 or response.status >= 500,
            retry_after_seconds=min(int(wait), MAX_RETRY_AFTER_SECONDS) if wait.isdecimal() else None,
        )
