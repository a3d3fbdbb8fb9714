"""Prometheus metrics. Labels come from roost's own tables, so no client can add a series, and none names a user."""

import collections
import hmac
from collections.abc import Iterator, Mapping

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from roost_server.accounts.accounts import Accounts
from roost_server.http.openapi import plain_path
from roost_server.http.router import Router
from roost_server.http.routing import Access, Call, Route, route
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.machines.states import State
from roost_vm.errors import ForbiddenError


class _AgentFailures(Collector):
    def __init__(self, counts: Mapping[str, int]) -> None:
        self._counts = counts

    def collect(self) -> Iterator[CounterMetricFamily]:
        family = CounterMetricFamily("roost_agent_failures", "What went wrong in turns", labels=["cause"])
        for cause, count in self._counts.items():
            family.add_metric([cause], count)
        yield family


class Metrics:
    def __init__(
        self,
        router: Router,
        accounts: Accounts,
        machines: Machines,
        agent_failures: Mapping[str, int],
        token: str | None,
    ) -> None:
        self._router = router
        self._accounts = accounts
        self._machines = machines
        self._token = token
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_AgentFailures(agent_failures))
        self._requests = Counter("roost_requests", "HTTP requests", ["method", "route", "status"], registry=registry)
        self._wakes = Counter("roost_wakes", "Wakes of machines", ["driver", "kind"], registry=registry)
        self._states = Gauge("roost_machines", "Machines used since the start, by state", ["state"], registry=registry)
        self._users = Gauge("roost_users", "Users", registry=registry)
        self._sockets = Gauge("roost_sockets", "Open WebSockets", registry=registry)

    def answered(self, answered: Route, status: int) -> None:
        self._requests.labels(answered.rule.method, plain_path(answered.rule.path), status).inc()

    def woke(self, machine: Machine, cold: bool) -> None:
        self._wakes.labels(machine.driver.name, "cold" if cold else "warm").inc()

    @route("GET", "/metrics", access=Access.PUBLIC)
    async def serve(self, call: Call) -> web.Response:
        """Needs `metrics_token`, or an admin's token, as the bearer."""
        own = self._token and hmac.compare_digest(call.bearer.encode(errors="replace"), self._token.encode())
        if not own and not (await self._router.authenticate(call, call.bearer)).user.admin:
            raise ForbiddenError("Metrics need the setting metrics_token, or an admin's token.")
        states = collections.Counter(machine.state for machine in self._machines.loaded.values())
        for state in State:
            self._states.labels(state.value).set(states[state])
        self._users.set(await self._accounts.count_users())
        self._sockets.set(sum(map(len, self._router.sockets.values())))
        return web.Response(body=generate_latest(self._registry), headers={"Content-Type": CONTENT_TYPE_LATEST})
