"""Plain variables reach a real machine's programs, and bad ones change nothing."""

import json

import pytest

pytestmark = pytest.mark.e2e
VARIABLES = "/api/v1/variables"
AWKWARD = "a 'b' \"c\" $HOME `id` =é\nsecond line"


async def test_they_reach_commands_and_services_through_a_sleep_and_a_boot(ada, box):
    await box.sh("true")
    await ada.patch(VARIABLES, {"set": {"NOTE": AWKWARD, "LANG": "C", "EMPTY": ""}})
    assert await box.sh('printf %s "$NOTE|$LANG|${EMPTY-unset}"') == f"{AWKWARD}|C|"

    await ada.post("/api/v1/machine/sleep")
    await ada.patch(VARIABLES, {"set": {"NOTE": "later"}, "unset": ["LANG", "EMPTY"]})
    assert box.machine.state == "asleep"
    assert await box.sh('printf %s "$NOTE|$LANG|${EMPTY-unset}"') == "later|C.UTF-8|unset"

    await ada.post("/api/v1/services", {"name": "s", "command": 'echo "$NOTE" >> seen; sleep 1d'})
    await ada.post("/api/v1/machine/restart")
    assert await box.sh("until [ $(wc -l < seen) = 2 ]; do sleep 0.05; done; cat seen") == "later\nlater\n"


async def test_a_bad_change_is_refused_whole(server, ada):
    (kept,) = await ada.patch(VARIABLES, {"set": {"KEPT": "1"}})
    await ada.put("/api/v1/secrets/npm", {"value": "secret-value", "hosts": ["npm.test"], "variable": "NPM_TOKEN"})
    for change, words in [
        ({"set": {"GOOD": "1", "2 BAD": "x"}}, "cannot name a variable"),
        ({"set": {"PATH": "/bin"}}, "~/.profile"),
        ({"set": {"ANTHROPIC_API_KEY": "sk"}}, "model key"),
        ({"set": {"NPM_TOKEN": "x"}}, "a secret's placeholder"),
        ({"set": {"A": "a\0b"}}, "NUL"),
        ({"set": {"A": "x" * 70_000}, "unset": ["KEPT"]}, "64 KiB"),
        ({"unset": ["KEPT", "OTHER"]}, "no variable named 'OTHER'"),
        ({"set": {"KEPT": "2"}, "versions": {"KEPT": ""}}, "changed elsewhere"),
    ]:
        assert words in (await ada.refused("PATCH", VARIABLES, change)).message
    assert await ada.get(VARIABLES) == [kept]
    assert await (await server.user("eve")).get(VARIABLES) == []


@pytest.mark.slow
async def test_a_secret_that_takes_the_name_wins_until_it_is_removed(ada, box):
    await ada.patch(VARIABLES, {"set": {"NPM_TOKEN": "plain"}})
    assert await box.sh("echo $NPM_TOKEN") == "plain\n"
    await ada.put("/api/v1/secrets/npm", {"value": "secret-value", "hosts": ["npm.test"], "variable": "NPM_TOKEN"})
    placeholder = await box.sh("echo $NPM_TOKEN")
    assert placeholder.strip() not in ("", "plain")
    listed = await ada.patch(VARIABLES, {"set": {"OTHER": "1"}})
    assert [each["overridden"] for each in listed] == [True, False]
    assert await box.sh("echo $NPM_TOKEN") == placeholder
    await ada.delete("/api/v1/secrets/npm")
    assert await box.sh("echo $NPM_TOKEN") == "plain\n"


@pytest.mark.slow
async def test_the_commands(server, ada):
    assert "can read these" in (await server.cli("env", "set", "A=b=c", "B=", user=ada)).stdout
    assert "NAME=VALUE" in (await server.cli("env", "set", "A", "b", user=ada)).stderr
    await server.cli("env", "unset", "B", user=ada)
    assert "b=c" in (await server.cli("env", "list", user=ada)).stdout
    assert [each["name"] for each in json.loads((await server.cli("env", "list", "--json", user=ada)).stdout)] == ["A"]
