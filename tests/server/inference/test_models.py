"""The provider's list of models, for the key that a user's requests use."""

import pytest
from aiohttp import web

from roost_server.inference import catalog

MODELS = "/api/v1/models"


class Provider:
    """Pages as the Models API does, two models at a time."""

    def __init__(self):
        self.models = {"shared": ["large", "medium", "small"], "own": ["private"]}
        self.asked = 0
        self.answer = None

    async def list(self, request):
        self.asked += 1
        if self.answer:
            return self.answer()
        if (key := request.headers["x-api-key"]) not in self.models:
            return web.json_response({"error": {"message": f"{key} was turned off."}}, status=401)
        ids = self.models[key]
        rest = ids[ids.index(request.query["after_id"]) + 1 :] if "after_id" in request.query else ids
        data = [{"id": each} | ({"display_name": each.title()} if key == "shared" else {}) for each in rest[:2]]
        return web.json_response({"data": data, "has_more": len(rest) > 2})


@pytest.fixture
def provider():
    return Provider()


@pytest.fixture
async def server_settings(provider):
    app = web.Application()
    app.router.add_get("/v1/models", provider.list)
    runner = web.AppRunner(app, shutdown_timeout=0.05)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield {"inference_url": f"http://127.0.0.1:{runner.addresses[0][1]}"}
    await runner.cleanup()


async def test_the_list_is_whole_follows_the_key_and_is_kept_briefly(server, ada, provider):
    none = await ada.refused("GET", MODELS)
    assert (none.status, "Settings, under Model key" in none.message) == (409, True)
    await (await server.user("root", admin=True)).put("/api/v1/admin/model-key", {"key": "shared"})
    shared = [{"id": name, "name": name.title()} for name in ("large", "medium", "small")]
    assert await ada.get(MODELS) == shared
    asked = provider.asked
    assert (await ada.get(MODELS), provider.asked) == (shared, asked)
    await ada.put("/api/v1/model-key", {"key": "own"})
    assert await ada.get(MODELS) == [{"id": "private", "name": "private"}]


async def test_a_failure_has_the_providers_reason_and_never_the_key(ada, provider, monkeypatch):
    monkeypatch.setattr(catalog, "KEEP_SECONDS", 0)
    assert "([the key] was turned off)" in (await ada.refused("PUT", "/api/v1/model-key", {"key": "typo"})).message
    await ada.put("/api/v1/model-key", {"key": "own"})
    await ada.get(MODELS)
    del provider.models["own"]
    refused = await ada.refused("GET", MODELS)
    assert (refused.status, refused.message) == (
        400,
        "The provider refused this key ([the key] was turned off). Replace yours in Settings, under Model key.",
    )
    provider.answer = lambda: web.json_response({"error": {"message": "Overloaded"}}, status=529)
    assert "answered 529 (Overloaded)" in (await ada.refused("GET", MODELS)).message
    provider.answer = lambda: web.Response(text="<html>")
    assert "not a list of models" in (await ada.refused("GET", MODELS)).message
