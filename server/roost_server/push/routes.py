"""The push routes. Each is about the device that calls it."""

from yarl import URL

from roost_server.http.routing import Call, route
from roost_server.push.message import Vapid, check_keys
from roost_server.push.sender import Sender
from roost_server.push.shapes import Payload, PushOutcome, PushStatus, Subscribe
from roost_server.push.subscriptions import Subscriptions
from roost_vm.errors import LimitError, RoostError


class PushRoutes:
    def __init__(self, vapid: Vapid, subscriptions: Subscriptions, sender: Sender) -> None:
        self._vapid = vapid
        self._subscriptions = subscriptions
        self._sender = sender
        self._testing: set[str] = set()

    @route("GET", "/api/v1/push")
    async def status(self, call: Call) -> PushStatus:
        """The key to subscribe with, and how the last push to this device went."""
        if row := await self._subscriptions.of_device(call.device.id):
            return PushStatus(self._vapid.public_key, True, row.last_delivered, row.problem)
        return PushStatus(self._vapid.public_key, False, None, None)

    @route("PUT", "/api/v1/push/subscription")
    async def subscribe(self, call: Call, body: Subscribe) -> PushStatus:
        """Send this device's notifications to a browser's push subscription."""
        _check_endpoint(body.endpoint)
        check_keys(body.keys)
        await self._subscriptions.put(call.device, body)
        return await self.status(call)

    @route("DELETE", "/api/v1/push/subscription")
    async def unsubscribe(self, call: Call) -> None:
        """Stop this device's notifications."""
        if row := await self._subscriptions.of_device(call.device.id):
            await self._subscriptions.drop(row)

    @route("POST", "/api/v1/push/test")
    async def test(self, call: Call) -> PushOutcome:
        """Push to this device now, even if a page is visible, and say what the push service answered."""
        row = await self._subscriptions.of_device(call.device.id)
        if row is None:
            return PushOutcome(False, "Notifications are off on this device. Turn them on first.")
        if row.device_id in self._testing:
            raise LimitError("The limit is one test at a time, and one is under way.")
        self._testing.add(row.device_id)
        try:
            problem = await self._sender.deliver(row, Payload("roost", "Notifications work.", "/settings", "test"))
        finally:
            self._testing.discard(row.device_id)
        return PushOutcome(problem is None, problem)


def _check_endpoint(endpoint: str) -> None:
    try:
        url = URL(endpoint, encoded=True)
        valid = url.scheme == "https" and url.host and url.port and url.user is None
    except ValueError:
        valid = False
    if not (valid and endpoint.isascii() and endpoint.isprintable() and " " not in endpoint):
        raise RoostError("A subscription's endpoint must be an https: URL.")
