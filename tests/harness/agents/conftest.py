import pytest
import pytest_asyncio

from tests.support.stand_ins.acp_agent import ScriptedAgent


@pytest.fixture(scope="module")
def placement():
    """It says where roost's own loop runs. An agent that the user brings is in the machine either way."""
    return "guest"


@pytest_asyncio.fixture(loop_scope="module")
async def agent(rig):
    return await ScriptedAgent.add(rig.user, directory=rig.directory)
