"""A scripted agent shops with a password and a mailed code, and never holds either."""

import html
import json
import logging
import re
from urllib.parse import quote_plus

import pytest

from tests.support.clients.chat import Chat, model_settings
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import call, say
from tests.support.stand_ins.shop import PASSWORD, USERNAME, ref_in

pytestmark = [pytest.mark.browser, pytest.mark.timeout(600)]


def bash(command):
    return call("bash", command=command)


def with_refs(command, *lines):
    """A step that takes its references from the tree that the model was just sent."""

    def step(request):
        tree = json.loads(next(line for line in request.last_text.splitlines() if '"tree"' in line))["tree"]
        return bash(command.format(*(ref_in(tree, line) for line in lines)))

    return step


async def test_an_agent_signs_in_and_orders_without_seeing_a_secret(
    start_server, upstreams, shop, mail_host, model, caplog
):
    caplog.set_level(logging.DEBUG, "roost_server")
    caplog.set_level(logging.DEBUG, "roost")
    shop.mail = mail_host
    server = await start_server(**upstreams.settings, **model_settings(model))
    ada = await server.user()
    await mail_host.connect(ada)
    chat = await Chat.start(ada)

    model.script(
        bash("tools vault request --name shop --site shop.test --reason 'To order a kettle'"),
        lambda request: say("Please sign in at " + re.search(r'http://[^"]+', request.last_text)[0]),
    )
    link = await chat.turn("Order a kettle")
    await ada.post(f"/api/v1/vault/requests/{link.rpartition('/')[2]}", {"username": USERNAME, "password": PASSWORD})

    read = "tools browser read | tee -a seen.json"
    model.script(
        bash(f"tools browser acquire --profile shopping && tools browser navigate --url shop.test && {read}"),
        with_refs(
            "tools vault fill --name shop --field username --ref {} && tools vault fill --name shop --ref {} && "
            f"{read} && tools browser click --ref {{}}",
            *('textbox "Email"', 'textbox "Password"', 'button "Sign in"'),
        ),
        bash(read),
        with_refs(
            f"tools vault fill --name shop --field mail-code --ref {{}} && tools browser click --ref {{}} && {read}",
            *('textbox "Code"', 'button "Verify"'),
        ),
        with_refs("tools browser screenshot && tools browser click --ref {}", 'button "Place order"'),
        bash("tools browser release && tools mail list | tee mail.json"),
        bash(f"tools browser acquire --profile shopping && tools browser navigate --url shop.test && {read}"),
        lambda request: say(request.last_text),
    )
    await chat.send("Done")

    async def asked_or_ended():
        return await ada.get("/api/v1/approvals") or await chat.events("turn_ended") != first_turn

    first_turn = (await chat.events("turn_ended"))[:1]
    approvals = await eventually(asked_or_ended, 400)
    assert approvals is not True, await chat.results()
    assert approvals[0]["title"] == "Click “Place order” on shop.test"
    assert "A kettle, $30" in json.dumps(approvals)
    assert not shop.posts["/order"]
    await ada.post(f"/api/v1/approvals/{approvals[0]['id']}", {"allow": True})
    assert (await chat.finish(300))["outcome"] == "done"

    assert len(shop.posts["/order"]) == len(shop.posts["/login"]) == 1
    last = (await chat.results())[-1][1]
    assert "Your password is [hidden], your code was [hidden] and your session is [hidden]." in last

    home = (await server.parts.machines.of(ada.id)).record.folder / "files/home"
    places = {
        "the transcript": json.dumps(await chat.page(), ensure_ascii=False).encode(),
        "the model's requests": json.dumps([each.body for each in model.requests], ensure_ascii=False).encode(),
        "the call log": json.dumps(await ada.get("/api/v1/tools/calls"), ensure_ascii=False).encode(),
    }
    await server.stop()
    places["the log"] = caplog.text.encode()
    places |= {path: path.read_bytes() for path in server.state_dir.rglob("*") if path.is_file()}
    assert b"[hidden] is your code" in places[home / "mail.json"]
    assert b"Welcome, Ada" in places[home / "seen.json"]
    assert b"vault.set" in places["the log"]
    spellings = (PASSWORD, quote_plus(PASSWORD), html.escape(PASSWORD), "Tr0ub4dor", shop.session)
    wanted = re.compile(
        b"|".join([*(re.escape(each.encode()) for each in spellings), rb"(?<![0-9a-f.])%b" % shop.code.encode()])
    )
    assert [place for place, data in places.items() if wanted.search(data)] == []
