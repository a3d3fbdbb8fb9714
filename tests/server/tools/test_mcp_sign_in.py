"""Signing in to MCP servers that use more of the specification than the SDK's own server does."""

import pytest
from yarl import URL

from tests.support.clients.tools import Bridge
from tests.support.stand_ins.tracker import HOST, Tracker

MCP = "/api/v1/tools/mcp"
SIGN_IN = f"{MCP}/tracker/sign-in"
FINISH = "/api/v1/tools/oauth/finish"


@pytest.fixture
async def tracker(upstreams):
    pytest.importorskip("mcp")
    tracker = Tracker()
    await upstreams.serve(tracker.handle, HOST)
    return tracker


@pytest.fixture
def server_settings(upstreams, tracker):
    return upstreams.settings


async def add(user, tracker):
    await user.post(MCP, {"name": "tracker", "url": tracker.url})


async def sign_in(user, tracker):
    """Returns what the issuer was asked."""
    url = (await user.post(SIGN_IN))["url"]
    assert (await user.post(FINISH, tracker.consent(url)))["state"] == "ready"
    return URL(url).query


@pytest.mark.e2e
async def test_a_missing_scope_fails_one_call_and_the_next_sign_in_asks_for_it(server, ada, tracker):
    await add(ada, tracker)
    await sign_in(ada, tracker)
    bridge = Bridge(server, ada)
    assert "the scope write" in (await bridge.refused("tracker", "change")).message
    assert await bridge.call("tracker", "look") == {"text": "done"}
    assert [(each["state"], each["missing_scopes"]) for each in await ada.get(MCP)] == [("ready", ["write"])]
    for _ in range(2):
        assert (await sign_in(ada, tracker))["scope"] == "read write"
    assert await bridge.call("tracker", "change") == {"text": "done"}
    assert (await ada.get(MCP))[0]["missing_scopes"] == []


@pytest.mark.e2e
async def test_a_session_that_expired_is_replaced_and_the_call_runs_once(server, ada, tracker):
    await add(ada, tracker)
    await sign_in(ada, tracker)
    tracker.sessions.clear()
    assert await Bridge(server, ada).call("tracker", "look") == {"text": "done"}
    assert tracker.ran == ["look"]
    tracker.sessions.clear()
    assert (await ada.post(f"{MCP}/tracker/refresh"))["actions"] == ["look", "change"]


async def test_an_address_with_a_query_signs_in(ada, tracker):
    tracker.url += "?project_ref=abc"
    await add(ada, tracker)
    assert (await sign_in(ada, tracker))["resource"] == tracker.url


async def test_a_refresh_token_is_asked_for_where_the_issuer_offers_one(ada, tracker):
    await add(ada, tracker)
    tracker.issuer["scopes_supported"] = ["read", "admin", "offline_access"]
    asked = await sign_in(ada, tracker)
    assert (asked["scope"], asked["prompt"]) == ("read offline_access", "consent")


async def test_a_registration_gives_its_type_and_a_refusal_its_reason(ada, tracker):
    await add(ada, tracker)
    back = tracker.consent((await ada.post(SIGN_IN))["url"])
    assert tracker.registrations[0]["application_type"] == "native"
    tracker.refusal = "This app is not on the list"
    assert tracker.refusal in (await ada.refused("POST", SIGN_IN)).message
    assert tracker.refusal in (await ada.refused("POST", FINISH, back)).message


async def test_an_issuer_without_registration_reads_roosts_own_document(server, ada, tracker):
    await add(ada, tracker)
    tracker.issuer |= {"registration_endpoint": None, "client_id_metadata_document_supported": True}
    assert "cannot register itself" in (await ada.refused("POST", SIGN_IN)).message  # It could not reach loopback.
    await server.restart(public_url="https://roost.test")
    public = {"Host": "roost.test"}
    asked = URL((await ada.post(SIGN_IN, headers=public))["url"]).query
    document = await server.anonymous.get(URL(asked["client_id"]).path, headers=public)
    assert (document["client_id"], document["redirect_uris"]) == (asked["client_id"], [asked["redirect_uri"]])
    assert (document["application_type"], document["token_endpoint_auth_method"]) == ("web", "none")


async def test_an_issuer_that_names_another_is_refused_with_a_way_round(ada, tracker):
    await add(ada, tracker)
    tracker.issuer["issuer"] = "https://other.test"
    message = (await ada.refused("POST", SIGN_IN)).message
    assert "https://other.test" in message
    assert "add it with a token" in message
