import importlib

import pytest

from tests.support.clients.chat import model_settings


@pytest.fixture(autouse=True)
def _sdk(request):
    """On a busy host, importing it beside an event loop that polls takes several times as long."""
    if request.node.get_closest_marker("e2e"):
        importlib.import_module("roost_harness.model")


@pytest.fixture
def server_settings(model):
    """On the host, a turn with no tool call needs no machine, which keeps these tests quick."""
    return model_settings(model) | {"agent_placement": "host"}


@pytest.fixture
def notices(server):
    sent = []

    async def record(user_id, notice):
        sent.append(notice)

    server.parts.notifier.senders.append(record)
    return sent
