"""Where a secret may be typed, and that it does not come back."""

import time

import pytest
from aiohttp import web

from roost_server.browser.vault.codes import totp
from tests.support.stand_ins.shop import HOST, LOGIN, LOOK_ALIKE, PASSWORD

pytestmark = [pytest.mark.browser, pytest.mark.timeout(600)]

KEY = "JBSWY3DPEHPK3PXP"
FILL = ("vault", "fill", "--name", "shop")


@pytest.fixture
def server_settings(shop, upstreams):
    return upstreams.settings


async def test_a_password_goes_only_in_a_password_field_on_its_site(driver, shop):
    shop.pages["/framing"] = f"<iframe src=https://{HOST}/login></iframe>"
    shop.pages["/framed"] = f"<iframe src=https://{LOOK_ALIKE}/login></iframe>"
    await driver.store()
    await driver.call("browser", "acquire")

    for host, path in ((LOOK_ALIKE, "/login"), (LOOK_ALIKE, "/framing"), (HOST, "/framed")):
        await driver.call("browser", "navigate", "--url", f"{host}{path}")
        driver.tree = (await driver.call("browser", "wait", "--text", "Password", "--seconds", 90))["tree"]
        error = await driver.refused(*FILL, *driver.ref('textbox "Password"'))
        assert error.code == "forbidden"
        assert f"bound to shop.test, over HTTPS, and this page is on https://{LOOK_ALIKE}." in error.message

    await driver.open("/login")
    field = driver.ref('textbox "Password"')
    assert "only in a password field" in (await driver.refused(*FILL, *driver.ref('textbox "Email"'))).message
    assert await driver.call(*FILL, *field) == {"filled": "password", "origin": "https://shop.test"}
    await driver.call("browser", "click", *driver.ref('button "Show"'))
    assert 'textbox "Password": [hidden]' in await driver.read()
    assert "cannot be edited" in (await driver.refused("browser", "press", *field, "--key", "Backspace")).message
    assert "cannot be pressed" in (await driver.refused("browser", "press", *field, "--key", "Control+c")).message
    guess = await driver.refused("browser", "wait", "--text", PASSWORD[:4], "--seconds", 0)
    assert "did not happen" in guess.message


@pytest.mark.slow
async def test_a_screenshot_is_the_same_whatever_the_secret_is(driver, shop):
    echo = "<p style='font: 20px monospace'>It is <b id=one></b><i id=two></i></p>"
    echo += (
        "<style>button { all: unset }</style>"  # A native button is drawn differently as the pointer comes and goes.
    )
    copy = "one.textContent = password.value.slice(0, 5); two.textContent = password.value.slice(5)"
    shop.pages["/echo"] = f"{LOGIN}{echo}<script>password.oninput = () => {{ {copy} }}</script>"
    await driver.call("browser", "acquire")

    async def picture(password, *options):
        await driver.store(password=password)
        await driver.open("/echo")
        await driver.call(*FILL, *driver.ref('textbox "Password"'))
        await driver.call("browser", "click", *driver.ref('button "Show"'))
        await driver.call("browser", "screenshot", "--path", "page.png", *options)
        return await driver.sh("sha256sum page.png")

    first = await picture("first-secret")
    assert await picture("other-hidden", "--full-page") == first
    assert await picture("a-longer-secret-has-a-wider-box") != first


@pytest.mark.slow
async def test_codes_and_other_secrets_are_filled_and_stay_hidden(driver, shop):
    boxes = "".join(f"<input name=digit maxlength=1 aria-label=D{number}>" for number in range(6))
    card = "<input name=card aria-label=Card oninput=\"shown.textContent = value.replace(/(....)/g, '$1 ')\">"
    shop.pages["/totp"] = f"<form method=post action=/otp>{boxes}{card}<button>Next</button></form><p id=shown>"
    disposition = {"Content-Disposition": "attachment; filename=account.txt"}
    shop.pages["/export"] = lambda: web.Response(text=f"password={PASSWORD}", headers=disposition)
    await driver.store(totp=KEY, text="4000123412341234")
    await driver.call("browser", "acquire")
    await driver.open("/totp")

    began = time.time()
    await driver.call(*FILL, "--field", "totp", *driver.ref('textbox "D0"'))
    codes = {totp(KEY, moment) for moment in range(int(began), int(time.time()) + 1)}
    await driver.call(*FILL, "--field", "text", *driver.ref('textbox "Card"'))
    assert (await driver.read()).count(": [hidden]") == 8
    await driver.approved("browser", "click", *driver.ref('button "Next"'))
    (form,) = shop.posts["/otp"]
    assert "".join(form.getall("digit")) in codes
    assert form["card"] == "4000123412341234"

    assert "holds one of" in (await driver.refused("browser", "download", "--url", f"{HOST}/export")).message
    await driver.user.delete("/api/v1/vault/entries/shop")
    shop.pages["/later"] = "Card 4000-1234-1234-1234"
    assert "Card [hidden]" in (await driver.call("web", "read", "--url", f"https://{HOST}/later"))["text"]
