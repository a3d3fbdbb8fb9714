"""Stands in for conftest.py inside the emulated KVM host, which has neither browsers nor the time to import them."""

from tests.conftest import pytest_asyncio_loop_factories

__all__ = ["pytest_asyncio_loop_factories"]
pytest_plugins = [f"tests.support.{name}" for name in ("kvm_host", "model", "report", "server", "terminals")]
