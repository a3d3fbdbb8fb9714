"""A sandbox on a host whose kernel offers it no nftables."""

import pytest
from aiohttp import web

from roost_vm.drivers.sandbox import seccomp
from roost_vm.redirection import NETLINK_NETFILTER

pytestmark = pytest.mark.e2e
THIRD_ARGUMENT_OFFSET, EPROTONOSUPPORT = 32, 93


@pytest.fixture
async def server_settings(upstreams, monkeypatch):
    usual = seccomp.program

    def without_netfilter(architecture):
        """`socket` answers as it does on a kernel that was built without it."""
        return b"".join(
            [
                seccomp._step(seccomp.LOAD_WORD, seccomp.NUMBER_OFFSET),
                seccomp._step(seccomp.JUMP_IF_EQUAL, seccomp.ARCHITECTURES[architecture].socket, if_false=3),
                seccomp._step(seccomp.LOAD_WORD, THIRD_ARGUMENT_OFFSET),
                seccomp._refuse_if(seccomp.JUMP_IF_EQUAL, NETLINK_NETFILTER, EPROTONOSUPPORT),
                usual(architecture),
            ]
        )

    async def site(request):
        return web.Response(text="hello")

    monkeypatch.setattr(seccomp, "program", without_netfilter)
    await upstreams.serve(site, "example.com")
    return upstreams.settings


async def test_https_still_works_and_the_user_is_told_about_other_ports(inside, ada):
    assert await inside.curl("https://example.com/") == (200, "hello")
    assert "Change http:// to https://" in (await inside.curl("http://example.com/"))[1]
    assert (await ada.get("/api/v1/machine"))["notice"] is None
    await ada.put("/api/v1/egress/policy", {"allow": ["*:22"]})
    assert "offers it no nftables" in (await ada.get("/api/v1/machine"))["notice"]
    assert await inside.sh("git ls-remote --get-url git@github.com:ada/app") == "https://github.com/ada/app\n"
