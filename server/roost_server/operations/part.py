"""Puts backups, metrics and single sign-on together."""

from collections.abc import Mapping

from roost_server.control import Backup
from roost_server.core import Core
from roost_server.machines import Machines
from roost_server.operations.backup import Backups
from roost_server.operations.metrics import Metrics
from roost_server.operations.settings import OperationsSettings
from roost_server.operations.sign_on import SignOnRoutes


async def build(core: Core, machines: Machines, agent_failures: Mapping[str, int]) -> None:
    settings = core.settings.section(OperationsSettings)
    metrics = Metrics(core, machines, agent_failures, settings.metrics_token)
    core.router.on_answered.append(metrics.answered)
    machines.on_awake.append(metrics.woke)
    core.router.add(metrics)
    core.router.add(SignOnRoutes(core, settings))
    core.control.call(Backup, Backups(core, machines).write)
