"""Loads the fixtures in tests/support, and keeps every test away from the developer's own settings."""

import asyncio
import os
import re
import signal
from pathlib import Path

import pytest
import uvloop
from hypothesis import HealthCheck, settings

SUPPORT = Path(__file__).parent / "support"
pytest_plugins = [
    f"tests.support.{path.parent.name}.{path.stem}"
    for path in sorted(SUPPORT.glob("*/*.py"))
    if re.search(r"^(@pytest\.fixture|def pytest_)", path.read_text(), re.MULTILINE)
]

pytest.register_assert_rewrite("tests.support")

settings.register_profile(
    "roost",
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
    database=None,
    max_examples=60,
)
settings.load_profile("roost")

for name in list(os.environ):
    if re.fullmatch(r"ROOST_(?!TEST_|CACHE_DIR).*|ANTHROPIC_.*|AWS_.*|E2B_.*|(?i:.*_proxy)", name):
        del os.environ[name]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def pytest_asyncio_loop_factories(config, item):
    return {"uvloop": uvloop.new_event_loop}


def pytest_collection_modifyitems(items):
    """The longest test starts first, so that the other worker does the rest meanwhile."""
    items.sort(key=lambda item: not item.get_closest_marker("kvm_host"))


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"Skipped, which --no-skips forbids: {report.longrepr}"
    return report


def _awaiting(coroutine):
    """Where a coroutine waits, from the outside in."""
    while frame := getattr(coroutine, "cr_frame", None):
        yield f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
        coroutine = coroutine.cr_await


def pytest_timeout_set_timer(item, settings):
    """uvloop swallows what a signal handler raises, so an async test that runs too long is cancelled instead."""

    def expire(*_):
        try:
            tasks = asyncio.all_tasks()
        except RuntimeError:
            pytest.fail(f"Timed out after {settings.timeout} s")
        for task in tasks:
            print(" > ".join(_awaiting(task.get_coro())))
        own = [task for task in tasks if task.get_coro().__name__ == item.originalname]
        for task in own or tasks:
            task.get_loop().call_soon_threadsafe(task.cancel, f"timed out after {settings.timeout} s")

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, settings.timeout, 60)
    item.cancel_timeout = lambda: signal.setitimer(signal.ITIMER_REAL, 0)
    return True
