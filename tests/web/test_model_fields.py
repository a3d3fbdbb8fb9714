"""The Model key screen, for a key that needs a workspace and a field that the server does not know."""

import pytest
from playwright.async_api import expect

from tests.support.app.browser import assert_accessible
from tests.support.clients.chat import model_settings
from tests.support.clients.egress import MESSAGE
from tests.support.stand_ins.model import say

pytestmark = [pytest.mark.browser, pytest.mark.slow]


@pytest.fixture
def server_settings(model):
    model.fallback = say("hello")
    return model_settings(model)


async def test_an_admin_passes_a_field_and_names_a_workspace(server, open_app, model):
    owner = await server.user("owner", admin=True)
    endpoint = await server.parts.inference.loopback.endpoint(owner.id)

    async def ask():
        options = {"json": MESSAGE | {"novelty": 1}, "headers": {"x-api-key": endpoint.api_key}}
        async with owner.session.post(f"{endpoint.base_url}/v1/messages", **options) as response:
            return response.status

    page = await open_app(owner, "/settings/model-key")
    assert await ask() == 403
    await page.get_by_role("button", name="novelty").click()
    await expect(page.get_by_role("dialog")).to_contain_text("read each other\u2019s data")
    await page.get_by_role("button", name="Pass it").click()
    await expect(page.get_by_text("Passed for everyone")).to_be_visible()
    await assert_accessible(page)
    assert await ask() == 200

    model.workspace = "wrkspc_1"
    await page.get_by_role("button", name="Your own key").click()
    await page.get_by_label("API key").fill("sk-own")
    await page.get_by_role("button", name="Check and save").click()
    await page.get_by_label("Workspace id").fill("wrkspc_1")
    await page.get_by_role("button", name="Check and save").click()
    await expect(page.get_by_text("In use")).to_be_visible()
