"""Running a schedule from its page of Settings, and giving it a repository."""

import pytest
from playwright.async_api import expect

from tests.support.app.browser import look, picture
from tests.support.app.chat_page import button, edit, fill_sheet
from tests.support.clients.chat import Chat, model_settings
from tests.support.stand_ins.model import call, say

pytestmark = [pytest.mark.browser, pytest.mark.slow]

SCHEDULES = "/api/v1/schedules"


@pytest.fixture
def server_settings(model):
    return model_settings(model)


async def test_a_schedule_gets_a_repository_runs_now_and_shows_its_result_as_it_comes(ada, model, open_app):
    model.script(call("ask", question="Which?"), say("All 212 tests pass, and nothing has changed since yesterday."))
    await ada.post(SCHEDULES, {"when": "every weekday at 8", "text": "Summarise my open pull requests"})
    page = await open_app(ada, "/settings/schedules")
    await button(page, "Add a schedule").click()
    fields = {"When": "every night", "Message": "Run the tests", "Repository": "ada/app", "Branch": "dev"}
    await fill_sheet(page, "Add", fields)
    await expect(page.get_by_text("every night · Automatic · app")).to_be_visible()
    await edit(page, "Run the tests", "Save", {"Branch": "main"})
    repository = (await ada.get(SCHEDULES))[1]["repository"]
    assert repository == {"url": "https://github.com/ada/app", "branch": "main", "setup": ""}

    await page.get_by_role("button", name="Run now").first.click()
    await expect(page.get_by_text("Needs you")).to_be_visible()
    await Chat(ada, (await ada.get(SCHEDULES))[0]["conversation_id"]).decide(answer="This")
    await expect(page.get_by_role("link", name="All 212 tests pass")).to_contain_text("Done")
    await look(page, "result")
    await edit(page, "Run the tests", "Save", {"Repository": ""})
    assert (await ada.get(SCHEDULES))[1]["repository"] is None


async def test_a_schedule_and_the_webhook_are_given_a_machine(ada, open_app):
    other = (await ada.post("/api/v1/hosted-machines", {"name": "other"}))["id"]
    await ada.post("/api/v1/webhook")
    page = await open_app(ada, "/settings/schedules")
    await button(page, "Add a schedule").click()
    await fill_sheet(page, "Add", {"When": "every night", "Message": "Run the tests"}, {"Machine": "other"})
    await expect(page.get_by_text("every night · ")).to_be_visible()
    assert (await ada.get(SCHEDULES))[0]["machine_id"] == other

    await page.goto(page.url.replace("schedules", "webhook"))
    await edit(page, "Machine", "Save", choices={"Machine": "other"})
    await expect(page.get_by_role("main").get_by_role("button", name="Machine other")).to_be_visible()
    await picture(page, "webhook-machine")
    assert (await ada.get("/api/v1/webhook"))["machine_id"] == other
