"""Each setting that the shared fixtures change has a test at its default, so that no fixture hides a fault."""

import ast
from pathlib import Path

import asyncssh
import msgspec
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from roost_server.sections import SECTIONS
from tests.support.clients.api import new_session
from tests.support.clients.chat import Chat
from tests.support.common.server import ROOST, Reachable
from tests.support.common.waiting import eventually
from tests.support.hosts.kvm_host import has_kvm
from tests.support.hosts.own_host import serve_as_the_api
from tests.support.stand_ins.model import Refusal, say

TESTS = Path(__file__).parents[1]
STORY = "e2e/test_story.py::test_the_first_hour"
NO_SETTINGS = "e2e/test_defaults.py::test_a_server_with_no_settings_at_all"
FLEET = "e2e/test_defaults.py::test_a_fleet_finds_nomad_and_s3_in_their_usual_places"
AT_ITS_DEFAULT = {
    "agent_placement": STORY,
    "agent_retry_seconds": NO_SETTINGS,
    "anthropic_api_key": STORY,
    "database_url": NO_SETTINGS,
    "disk_gib": STORY,
    "driver": NO_SETTINGS,
    "inference_url": NO_SETTINGS,
    "listen": STORY,
    "log_level": NO_SETTINGS,
    "memory_mib": STORY,
    "model": NO_SETTINGS,
    "named_upstreams_only": NO_SETTINGS,
    "nomad_token": FLEET,
    "nomad_url": FLEET,
    "preview_domain": STORY,
    "preview_ports": STORY,
    "public_url": STORY,
    "push_contact": "server/push/test_push.py::test_without_a_contact_a_refusal_names_the_setting",
    "s3_access_key": FLEET,
    "s3_bucket": NO_SETTINGS,
    "s3_endpoint": FLEET,
    "s3_secret_key": FLEET,
    "ssh_listen": NO_SETTINGS,
    "trusted_proxies": NO_SETTINGS,
    "upstream_ca": STORY,
    "upstreams": NO_SETTINGS,
    "vcpus": STORY,
}
NEVER_TRIED = {"fleet_driver"}
"""Firecracker on a fleet's nodes needs KVM. docs/reference/untested.md says so."""


def names_given_values(path):
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.keyword(arg=name) | ast.Subscript(slice=ast.Constant(name), ctx=ast.Store()):
                yield name
            case ast.Dict(keys=keys):
                yield from (key.value for key in keys if isinstance(key, ast.Constant))


def test_every_setting_that_a_shared_fixture_changes_has_a_test_at_its_default(tmp_path):
    shared = [*TESTS.glob("support/*/*.py"), *TESTS.rglob("conftest.py")]
    given = {str(name).removeprefix("ROOST_").lower() for path in shared for name in names_given_values(path)}
    given |= set(Reachable(tmp_path, {}, None).settings)
    settings = {field.name for section in SECTIONS for field in msgspec.structs.fields(section)}
    assert given & settings == set(AT_ITS_DEFAULT) | NEVER_TRIED
    for test in AT_ITS_DEFAULT.values():
        file, _, name = test.partition("::")
        assert f"def {name}(" in (TESTS / file).read_text(), test


@pytest.mark.e2e
async def test_a_server_with_no_settings_at_all(own_host, upstreams, model):
    own_host.hosts.write_text("127.0.0.1 localhost api.anthropic.com unnamed.test\n")
    await serve_as_the_api(model, upstreams, 443)
    async with own_host.serving(*ROOST, "up"), new_session() as session:
        owner = await own_host.owner(session)
        await owner.put("/api/v1/admin/model-key", {"key": model.key})
        model.script(Refusal(529), say("Hello"))
        chat = await Chat.start(owner)
        assert await chat.turn("Hi") == "Hello"
        assert model.requests[-1].body["model"].startswith("claude-")
        assert len(await chat.events("retrying")) == 1
        assert (await owner.get("/api/v1/machine"))["driver"] == ("firecracker" if has_kvm() else "sandbox")

        key = asyncssh.generate_private_key("ssh-ed25519")
        await owner.post("/api/v1/ssh/keys", {"public_key": key.export_public_key().decode()})
        alone = {"known_hosts": None, "config": None, "agent_path": None}
        async with asyncssh.connect("127.0.0.1", 7722, username="owner", client_keys=[key], **alone) as ssh:
            # A name that no setting lists is resolved, and judged by its address.
            assert "its address is loopback" in (await ssh.run("curl -sS https://unnamed.test")).stdout
            await ssh.run("echo kept > /memory/note.txt && memory save", check=True)
        await eventually(lambda: list(own_host.state_dir.glob("objects/**/*.bundle")))
        assert " info roost.audit" in own_host.output()
        assert " debug " not in own_host.output()


@pytest.mark.e2e
async def test_a_fleet_finds_nomad_and_s3_in_their_usual_places(own_host, upstreams):
    to_nomad, to_aws = [], []

    async def nomad(request):
        to_nomad.append(request.headers)
        return web.json_response([{"Status": "ready", "SchedulingEligibility": "eligible"}])

    async def aws(request):
        to_aws.append(request.headers)
        return web.Response(status=403, text="<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>")

    names = ("sts.amazonaws.com", "sts.us-east-1.amazonaws.com")
    own_host.hosts.write_text(f"127.0.0.1 localhost {' '.join(names)}\n")
    await upstreams.serve(aws, *names, port=443)
    of_the_sdk = {"AWS_ACCESS_KEY_ID": "the-sdks-id", "AWS_SECRET_ACCESS_KEY": "x", "AWS_EC2_METADATA_DISABLED": "true"}
    of_the_sdk["AWS_CA_BUNDLE"] = str(upstreams.ca_file)
    async with RawTestServer(nomad, port=4646):
        done = await own_host.cli("doctor", "--driver", "nomad", ROOST_S3_BUCKET="bucket", **of_the_sdk)
    assert "X-Nomad-Token" not in to_nomad[0]
    assert (to_aws[0]["Host"] in names, "Credential=the-sdks-id/" in to_aws[0]["Authorization"]) == (True, True)
    assert "AccessDenied" in done.stdout
