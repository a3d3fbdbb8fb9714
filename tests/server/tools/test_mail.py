"""The `mail` namespace, against Dovecot and an SMTP server."""

import asyncio
import time
from email.message import EmailMessage

import pytest

from tests.support.real.mail import ADDRESS, HOST, PASSWORD

pytestmark = pytest.mark.e2e
MAIL = "/api/v1/tools/mail"


@pytest.fixture
def server_settings(mail_host, upstreams):
    return upstreams.settings


async def test_an_account_is_kept_only_over_verified_tls_with_a_good_login(server, ada, bridge, mail_host):
    async def refusal(**changes):
        return (await ada.refused("PUT", MAIL, mail_host.account(**changes))).message

    assert "Settings, Mail" in (await bridge.refused("mail", "list")).message
    assert "refused the login" in await refusal(password="wrong")
    assert "could not verify the certificate" in await refusal(imap={"host": "other.test", "port": 993})
    assert "offers no TLS" in await refusal(smtp={"host": HOST, "port": 25})
    assert "roost refused unnamed.test" in await refusal(imap={"host": "unnamed.test", "port": 993})
    assert "not a mail address" in await refusal(address="ada")
    assert await ada.get(MAIL) == {"account": None}

    await mail_host.connect(ada, imap={"host": HOST, "port": 143}, smtp={"host": HOST, "port": 465})
    assert "never sent to other servers" in await refusal(password="")
    before = (await mail_host.connect(ada))["version"]
    kept = await mail_host.connect(ada, password="", name="Ada L.", version=before)
    for stale in ("", before):
        assert "changed elsewhere" in await refusal(version=stale)
    assert kept == await ada.get(MAIL)
    assert kept["account"]["name"] == "Ada L."
    assert "password" not in kept["account"]
    assert not any(PASSWORD.encode() in path.read_bytes() for path in server.state_dir.glob("roost.db*"))
    assert await (await server.user("bob")).get(MAIL) == {"account": None}
    assert await bridge.call("mail", "list") == []

    await ada.put("/api/v1/egress/policy", {"mode": "open", "deny": [HOST]})
    assert f"roost refused {HOST}" in (await bridge.refused("mail", "list")).message
    await ada.delete(MAIL)
    assert "unavailable" in (await bridge.refused("mail", "list")).message


async def test_mail_is_searched_read_sorted_and_deleted(ada, bridge, mail_host):
    await mail_host.connect(ada)
    mail_host.deliver("Zoë <zoe@friend.test>", "Café tomorrow?", "<p>At <b>nine</b></p><script>x()</script>", "html")
    invoice = EmailMessage()
    invoice["From"], invoice["Subject"] = "billing@shop.test", "Invoice"
    invoice.set_content("Attached.")
    invoice.add_attachment(b"%PDF\0\xff", maintype="application", subtype="pdf", filename="../../.bill.pdf")
    mail_host.deliver_bytes(invoice.as_bytes())

    bill, cafe = await bridge.call("mail", "list", "--unread", "--since", "2020-01-01")
    assert (cafe["from"], cafe["subject"]) == ("Zoë <zoe@friend.test>", "Café tomorrow?")
    assert await bridge.call("mail", "list", "--subject", "café", "--from", "Zoë") == [cafe]
    assert (await bridge.call("mail", "read", "--id", cafe["id"]))["text"] == "At nine"
    (attached,) = (await bridge.call("mail", "read", "--id", bill["id"]))["attachments"]
    assert (attached["type"], attached["size"]) == ("application/pdf", 6)
    assert await bridge.call("mail", "download", "--id", bill["id"]) == {"path": "/home/user/bill.pdf"}
    assert await bridge.sh("base64 bill.pdf") == "JVBERgD/\n"

    await bridge.call("mail", "mark", "--id", cafe["id"], "--read")
    assert await bridge.call("mail", "list", "--unread") == [bill]
    await bridge.call("mail", "move", "--id", bill["id"], "--folder", "Reçus & co")
    assert [each["subject"] for each in await bridge.call("mail", "list", "--folder", "Reçus & co")] == ["Invoice"]
    assert "no longer there" in (await bridge.refused("mail", "read", "--id", bill["id"])).message

    _, approval = await bridge.approved("mail", "move", "--id", cafe["id"], "--folder", "bin")
    assert approval["title"] == "Move the mail “Café tomorrow?” from zoe@friend.test to Bin"
    (binned,) = await bridge.call("mail", "list", "--folder", "Bin")
    _, approval = await bridge.approved("mail", "delete", "--id", binned["id"])
    assert approval["title"].endswith("for good")
    assert await bridge.call("mail", "list", "--folder", "Bin") == []


async def test_what_is_sent_is_what_was_allowed(ada, bridge, mail_host):
    await mail_host.connect(ada)
    mail_host.deliver("Zoë <zoe@friend.test>", "Plans", "Send me the plan.")
    (asked,) = await bridge.call("mail", "list")
    await bridge.sh("echo first > plan.txt")
    argv = ["mail", "send", "--reply", asked["id"], "--bcc", "me@work.test, nobody@work.test", "--attach", "plan.txt"]
    sending = asyncio.create_task(bridge.call(*argv, "--body", "-", stdin="Voilà.\n.\nBye".encode()))
    approval = await bridge.approval()
    assert approval["title"] == "Send “Re: Plans” to zoe@friend.test, me@work.test, nobody@work.test"
    assert not mail_host.sent
    await bridge.sh("echo swapped > plan.txt")
    await bridge.decide()

    result = await sending
    assert result["reasons"] == {"nobody@work.test": "550 No such user"}
    assert (result["refused"], result["copy_kept"]) == (["nobody@work.test"], True)
    ((recipients, message),) = mail_host.sent
    assert recipients == ["zoe@friend.test", "me@work.test"]
    assert (message["From"], message["Bcc"], message["In-Reply-To"]) == (f"Ada <{ADDRESS}>", None, "<0@sender.test>")
    assert message.get_body().get_content().splitlines() == ["Voilà.", ".", "Bye"]
    assert [part.get_content() for part in message.iter_attachments()] == ["first\n"]
    assert [each["subject"] for each in await bridge.call("mail", "list", "--folder", "Sent")] == ["Re: Plans"]
    await bridge.call("mail", "read", "--id", asked["id"])
    (note,) = (await bridge.sh("ls /memory/comms/email/mail-*")).split()
    filed = await bridge.sh(f"cat {note}")
    assert "Send me the plan." in filed
    assert "Voilà." in filed

    broken = await bridge.refused("mail", "send", "--to", "a@b.test\nBcc: c@d.test", "--body", "x")
    assert "not a mail address" in broken.message
    assert "delegated" in (await bridge.refused(*argv, "--body", "x", role="task")).message
    assert len(mail_host.sent) == 1


async def test_the_newest_mail_of_a_sender_is_found_and_its_code_can_be_masked(server, ada, bridge, mail_host):
    await mail_host.connect(ada)
    tools = server.parts.tools
    mail_host.deliver("codes@shop.test", "Your code", "It is 111111.")
    mail_host.deliver("Shop <Codes@Shop.test>", "Code 222222", "It is 222222.")
    mail_host.deliver('"codes@shop.test" <thief@else.test>', "Your code", "It is 333333.")
    from_shop = "codes@shop.test".__eq__
    assert (await tools.mail.newest(ada.id, from_shop, time.time() - 600)).text == "It is 222222."
    assert await tools.mail.newest(ada.id, from_shop, time.time() + 600) is None

    async def mask(user_id):
        return lambda text: text.replace("222222", "[code]")

    tools.masks.add(mask)
    listed = (await bridge.call("mail", "list", "--unread"))[1]
    opened = await bridge.call("mail", "read", "--id", listed["id"])
    assert (listed["subject"], opened["text"]) == ("Code [code]", "It is [code].")
    assert "It is [code]." in await bridge.sh("cat /memory/comms/email/mail-*")


async def test_a_refusal_gives_the_servers_reason(ada, bridge, mail_host):
    for reply, passing in {"454 4.7.0 Try later": True, "535 5.7.139 SMTP AUTH is disabled": False}.items():
        mail_host.login_refusal = reply
        refusal = await ada.refused("PUT", MAIL, mail_host.account())
        assert reply in refusal.message
        assert (refusal.status == 503, "password" in refusal.message) == (passing, not passing)
    mail_host.login_refusal = None
    assert "Authentication failed" in (await ada.refused("PUT", MAIL, mail_host.account(password="wrong"))).message

    await mail_host.connect(ada)
    sending = asyncio.create_task(bridge.refused("mail", "send", "--to", "nobody@work.test", "--body", "x"))
    await bridge.decide()
    assert "nobody@work.test (550 No such user)" in (await sending).message


async def test_a_folder_is_searched_in_parts_that_fit_a_line(ada, bridge, mail_host, monkeypatch):
    await mail_host.connect(ada)
    for number in range(300):
        mail_host.deliver("a@x.test", f"{'rare' if number % 140 == 0 else 'usual'} {number}", "x")
    monkeypatch.setattr("imaplib._MAXLINE", 800)
    monkeypatch.setattr("roost_server.tools.mail.imap.SEARCHED_AT_ONCE", 40)
    found = await bridge.call("mail", "list", "--subject", "rare")
    assert [each["subject"] for each in found] == ["rare 280", "rare 140", "rare 0"]
    found = await bridge.call("mail", "list", "--limit", 45)
    assert [int(each["subject"].split()[1]) for each in found] == list(range(299, 254, -1))
