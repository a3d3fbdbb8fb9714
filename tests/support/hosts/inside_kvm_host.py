"""Stands in for conftest.py inside the emulated KVM host, which has neither browsers nor the time to import them."""

import uvloop

PLUGINS = ("hosts.vms", "hosts.kvm_host", "stand_ins.model", "common.report", "common.server", "clients.terminals")
pytest_plugins = [f"tests.support.{name}" for name in PLUGINS]


def _loop_factories(config, item):
    return {"uvloop": uvloop.new_event_loop}


pytest_asyncio_loop_factories = _loop_factories  # Defined under this name, conftest.py would load this file too.
