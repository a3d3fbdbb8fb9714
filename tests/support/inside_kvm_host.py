"""Stands in for conftest.py inside the emulated KVM host, which has neither browsers nor the time to import them."""

import uvloop

pytest_plugins = [f"tests.support.{name}" for name in ("kvm_host", "model", "report", "server", "terminals")]


def _loop_factories(config, item):
    return {"uvloop": uvloop.new_event_loop}


pytest_asyncio_loop_factories = _loop_factories  # Defined under this name, conftest.py would load this file too.
