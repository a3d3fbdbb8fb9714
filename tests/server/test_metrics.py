"""Metrics and logs."""

import json
import logging

from prometheus_client.parser import text_string_to_metric_families

from roost_server.cli.logs import JsonFormatter, TextFormatter
from tests.support.clients.api import Api


async def test_metrics_are_not_public_and_count_what_happened(start_server):
    server = await start_server(metrics_token="scraper")
    ada, owner = await server.user("ada"), await server.user("owner", admin=True)
    scraper = Api(server.session, server.url, "scraper")
    assert [(await who.refused("GET", "/metrics")).status for who in (server.anonymous, ada)] == [401, 403]
    assert (await scraper.refused("GET", "/api/v1/me")).status == 401
    await ada.refused("DELETE", "/api/v1/devices/secret-id")
    await (await server.parts.machines.of(ada.id)).wake("test")
    assert await owner.get("/metrics")

    text = (await scraper.get("/metrics")).decode()
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["roost_users",] == 2
    assert samples["roost_machines", "awake"] == samples["roost_wakes_total", "sandbox", "cold"] == 1
    assert samples["roost_requests_total", "DELETE", "/api/v1/devices/{id}", "404"] == 1
    assert "secret-id" not in text


def test_a_guests_text_cannot_forge_a_log_line():
    hostile = "x\n2026-01-01 error roost: forged\x1b[2J"
    record = logging.makeLogRecord({"name": "roost", "levelname": "INFO", "msg": "said %s", "args": (hostile,)})
    assert TextFormatter().format(record).isprintable()
    assert JsonFormatter().format(record).isprintable()
    assert json.loads(JsonFormatter().format(record))["message"] == f"said {hostile}"
