"""Services, variables and dotfiles where init and the user are different accounts, in different namespaces."""

import pytest

from tests.support.clients.access import Tab
from tests.support.common.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


@pytest.fixture
def server_settings(upstreams, forge):
    return upstreams.settings | {"driver": "qemu", "preview_ports": "any"}


async def test_a_visit_finds_the_service_after_a_snapshot_and_after_a_boot(ada, box, forge):
    async def page():
        async with tab.request("GET", "/") as response:
            return await response.text()

    forge.create("ada/dots", {".site/index.html": "hello"})
    await ada.put("/api/v1/secrets/github", {"value": forge.token})
    await ada.put("/api/v1/dotfiles", {"repository": "ada/dots"})
    await ada.patch("/api/v1/variables", {"set": {"PORT": "8123"}})
    await box.sh("until [ -e .site/index.html ]; do sleep 0.5; done")
    await ada.post("/api/v1/services", {"name": "web", "command": "python3 -m http.server $PORT", "cwd": ".site"})
    tab = await Tab.open(ada, 8123)
    assert await page() == "hello"

    async def has_its_port():
        return (await ada.get("/api/v1/services"))[0]["ports"] == [8123]

    await eventually(has_its_port)
    for cold in (False, True):
        await ada.post("/api/v1/machine/sleep", {"cold": cold})
        assert await page() == "hello"
    assert (await ada.get("/api/v1/services/web/log"))["text"].count("] started") == 2
    assert (await ada.get("/api/v1/dotfiles"))["state"] == "applied"
    await ada.delete("/api/v1/services/web")
    assert await box.sh("pgrep -f 'http[.]server' || true") == ""
