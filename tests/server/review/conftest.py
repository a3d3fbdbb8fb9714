import pytest


@pytest.fixture
def server_settings(forge, upstreams):
    return upstreams.settings


@pytest.fixture
async def mend(forge, ada):
    """What opens a pull request for a branch that GitHub's stand-in has, and for which Ada has a token."""
    forge.create("ada/app", {"a": "a\n"})
    forge.git("ada/app", "branch", "mend/it")
    await ada.put("/api/v1/secrets/github", {"value": forge.token})
    return {"remote": "git@github.com:ada/app.git", "branch": "mend/it"}
