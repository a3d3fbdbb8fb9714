"""Keeping within what a certificate authority allows."""

import pytest
from aiohttp import web

from roost_server.deploy.orders import Orders
from roost_vm.errors import RoostError
from tests.support.common.server import free_port


def test_a_server_that_keeps_restarting_fails_fewer_than_five_times_in_any_hour(tmp_path):
    failures = []
    for now in range(0, 2 * 86400, 60):
        orders = Orders(tmp_path / "orders.json")
        if not orders.holding_back("roost.test", now):
            orders.failed("roost.test", "No.", now, 0)
            failures.append(now)
    assert min(later - earlier for earlier, later in zip(failures, failures[4:], strict=False)) > 3600
    assert failures[-1] > 86400


async def test_the_authoritys_retry_after_is_kept_to(upstreams, start_server, tmp_path):
    asked = []

    async def limited(request):
        asked.append(request.path)
        problem = {"type": "urn:ietf:params:acme:error:rateLimited", "detail": "too many"}
        return web.json_response(
            problem, status=429, content_type="application/problem+json", headers={"Retry-After": "7200"}
        )

    port = await upstreams.serve(limited, "localhost")
    acme = {"acme_directory": f"https://localhost:{port}/dir", "acme_ca": str(upstreams.ca_file)}
    here = {name: f"127.0.0.1:{free_port()}" for name in ("listen", "acme_listen")}
    for message in ("too many", r"too many.*orders again in 1[12]\d minutes"):
        with pytest.raises(RoostError, match=message):
            await start_server(domain="roost.test", state_dir=tmp_path / "state", **acme, **here)
    assert asked == ["/dir"]
