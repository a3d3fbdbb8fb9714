"""A shop that wants a password and a mailed code, and a way to drive the `browser` namespace from a machine."""

import contextlib
import html
import os
import re
import secrets
from collections import defaultdict
from pathlib import Path

import pytest
from aiohttp import web

from roost_vm.programs import generations
from tests.support.app.browser import chromium_options
from tests.support.clients.tools import Bridge

HOST = "shop.test"
LOOK_ALIKE = "shop.test.sh0p.test"
USERNAME = "ada@mail.test"
PASSWORD = 'Tr0ub4dor &"é<3 horse'

LOGIN = """<h1>Sign in</h1><form method=post action=/login>
<p><label>Email <input name=username></label>
<p><label>Password <input name=password type=password id=password></label>
<button type=button onclick="password.type = 'text'">Show</button>
<p><button>Sign in</button></form>"""
CODE = "<form method=post action=/code><label>Code <input name=code></label><button>Verify</button></form>"
STORE = """<h1>Welcome, Ada</h1><p>Your password is {password}, your code was {code} and your session is {session}.
<form method=post action=/order>A kettle, $30 <button>Place order</button></form>"""


class Shop:
    """It is careless: once signed in, it prints the password, the code and the cookie. Tests may add `pages`."""

    def __init__(self):
        self.mail = None
        self.code, self.session = "482915", secrets.token_hex(16)
        self.pages = {"/login": LOGIN, "/code": CODE}
        self.posts = defaultdict(list)

    async def handle(self, request):
        if request.method == "POST":
            self.posts[request.path].append(form := await request.post())
            return self._posted(request, form)
        if request.path == "/":
            if request.cookies.get("session") != self.session:
                raise web.HTTPFound("/login")
            return _page(STORE.format(password=html.escape(PASSWORD), code=self.code, session=self.session))
        page = self.pages.get(request.path)
        return page() if callable(page) else _page(page or "Not found", 200 if page else 404)

    def _posted(self, request, form):
        if request.path == "/login":
            if (form["username"], form["password"]) != (USERNAME, PASSWORD):
                return _page("Wrong password", 401)
            if self.mail:
                self.mail.deliver("no-reply@mail.shop.test", f"{self.code} is your code", f"Your code: {self.code}")
                self.mail.deliver("alerts@bank.test", "Your code", "Your code is 777111.")
                raise web.HTTPSeeOther("/code")
        elif request.path != "/code":
            return _page("Thank you")
        elif form["code"] != self.code:
            return _page("Wrong code", 401)
        redirect = web.HTTPSeeOther("/")
        redirect.set_cookie("session", self.session, httponly=True, secure=True)
        raise redirect


def _page(body, status=200):
    return web.Response(text=f"<!doctype html><title>Shop</title>{body}", content_type="text/html", status=status)


def ref_in(tree, line):
    """The reference of the first element whose line begins so, as in `button "Sign in"`."""
    found = re.search(rf"\[(\w+)\] {re.escape(line)}", tree)
    assert found, f"no {line} in:\n{tree}"
    return found[1]


def chromium_pid():
    """Of the one Chromium that this process has started."""
    for process in (each for generation in generations(os.getpid()) for each in generation):
        with contextlib.suppress(OSError):
            if b"--remote-debugging-pipe" in Path(f"/proc/{process.pid}/cmdline").read_bytes():
                return process.pid
    raise AssertionError("no Chromium runs")


class Driver(Bridge):
    """For a user with one lease."""

    async def open(self, path, host=HOST):
        await self.call("browser", "navigate", "--url", f"https://{host}{path}")
        return await self.read()

    async def read(self):
        self.tree = (await self.call("browser", "read"))["tree"]
        return self.tree

    def ref(self, line):
        return "--ref", ref_in(self.tree, line)

    async def store(self, name="shop", **values):
        entry = {"sites": [HOST], "username": USERNAME, "password": PASSWORD} | values
        await self.user.put(f"/api/v1/vault/entries/{name}", entry)


@pytest.fixture
async def shop(upstreams):
    """Start the server with `upstreams.settings` after it."""
    chromium_options()
    shop = Shop()
    await upstreams.serve(shop.handle, HOST, LOOK_ALIKE)
    return shop


@pytest.fixture
def driver(server, ada):
    return Driver(server, ada)
