"""`roost doctor --full`, on a host of its own, where the outside hosts that it tries are stand-ins."""

import asyncio
import json
import signal
import subprocess

import pytest

from tests.support.clients.api import new_session
from tests.support.common.leaks import processes_under
from tests.support.common.server import ROOST
from tests.support.common.waiting import eventually
from tests.support.hosts.own_host import SYSTEM_BUNDLE, serve_as_the_api
from tests.support.hosts.vms import VM, shared_images
from tests.support.stand_ins.model import Refusal, say
from tests.support.stand_ins.registries import default_host, static

pytestmark = pytest.mark.e2e

SUBJECTS = ("The trust store", "The model", "git", "pip", "npm", "A preview", "SSH")


@pytest.fixture
async def driver(request):
    if (name := getattr(request, "param", "sandbox")) != "sandbox":
        await shared_images().get()
    return name


@pytest.fixture
async def host(driver, own_host, upstreams, model):
    pages = {"/git/git/info/refs": b"", "/git/git/HEAD": b"", "/simple/pip/": "pip", "/npm/latest": b"{}"}
    await upstreams.serve(static(pages), "github.com", default_host("pip"), default_host("npm"))
    upstreams.name("api.anthropic.com", await serve_as_the_api(model, upstreams))
    own_host.environment |= {"ROOST_UPSTREAMS": upstreams.settings["upstreams"], "ROOST_DRIVER": driver}
    return own_host


async def examine(host, **variables):
    done = await host.cli("doctor", "--full", "--json", **variables)
    assert "Traceback" not in done.stderr
    found = {each["text"].partition(":")[0]: (each["level"], each["text"]) for each in json.loads(done.stdout)}
    assert set(SUBJECTS) <= set(found), found
    return done.returncode, {subject: found[subject] for subject in SUBJECTS}


@pytest.mark.parametrize(
    "driver",
    ["sandbox", *(pytest.param(name, marks=[*VM, pytest.mark.slow]) for name in ("container", "qemu"))],
    indirect=True,
)
async def test_all_is_well_beside_a_running_server_whose_key_was_set_in_the_app(host, driver, model):
    async with host.serving(*ROOST, "up"), new_session() as session:
        if driver == "qemu":  # Until then, the server's own files and processes come and go.
            await eventually(lambda: "Made a spare disk" in host.output(), 600)
        owner = await host.owner(session)
        await owner.put("/api/v1/admin/model-key", {"key": model.key})
        before = set(host.folder.glob("*/*")), set(processes_under(host.folder))
        model.script(say("Hi"))
        status, found = await examine(host)
        assert (status, {level for level, _ in found.values()}) == (0, {"ok"}), found
        assert model.key in str(model.requests[0].headers)
        assert (set(host.folder.glob("*/*")), set(processes_under(host.folder))) == before
        assert (await owner.get("/api/v1/machine"))["state"] == "off"


@pytest.mark.slow
async def test_a_key_with_a_workspace_and_each_shared_provider_are_tried(host, model, openai_model):
    async with host.serving(*ROOST, "up"), new_session() as session:
        owner = await host.owner(session)
        await owner.put("/api/v1/admin/model-key", {"key": model.key, "workspace": "wrkspc_1", "check": False})
        for name, api in (("chat", "openai"), ("responses", "openai-responses")):
            await owner.put(f"/api/v1/admin/providers/{name}", openai_model.provider(api))
        stale = openai_model.provider(key="sk-revoked", model="small", check=False)
        await owner.put("/api/v1/admin/providers/stale", stale)
    model.script(say("Hi"))
    openai_model.fallback = say("Hi")
    done = await host.cli("doctor", "--full", "--json")
    found = {each["text"].partition(":")[0]: each["level"] for each in json.loads(done.stdout)}
    subjects = ("The model", "The provider chat", "The provider responses", "The provider stale")
    assert [found.get(subject) for subject in subjects] == ["ok", "ok", "ok", "error"], done.stdout
    assert "wrkspc_1" in str(model.requests[0].headers)


async def test_each_failure_names_its_fix(host, model):
    host.store.write_text(SYSTEM_BUNDLE.read_text())
    host.enter += ["sh", "-ec", 'mount -t tmpfs empty /usr/lib/openssh; exec "$@"', "sh"]
    status, found = await examine(host, ANTHROPIC_API_KEY=model.key, ROOST_EGRESS_DENY=default_host("pip"))
    assert status == 1
    for subject, level, fix in (
        ("The model", "error", "Add the authority of `inference_url`"),
        ("git", "error", "add its authority to the host's store"),
        ("pip", "warning", "allow it in the server's policy"),
        ("SSH", "error", "apt-get install openssh-sftp-server"),
    ):
        assert (found[subject][0], fix in found[subject][1]) == (level, True), found[subject]
    assert not host.state_dir.exists()


@pytest.mark.slow
async def test_a_host_with_no_authorities_and_a_refused_key_are_named(host, model, upstreams):
    host.store.write_text("")
    model.script(Refusal(401))
    _, found = await examine(host, ANTHROPIC_API_KEY=model.key, ROOST_UPSTREAM_CA=str(upstreams.ca_file))
    assert "apt-get install ca-certificates" in found["The trust store"][1]
    assert "Replace the server's key" in found["The model"][1]


async def test_an_interrupted_trial_leaves_nothing(host, model):
    model.script(lambda _: asyncio.Event().wait())
    before = set(host.folder.iterdir())
    environment = host.environment | {"ANTHROPIC_API_KEY": model.key}
    doctor = await asyncio.create_subprocess_exec(
        *host.enter, *ROOST, "doctor", "--full", env=environment, stdout=subprocess.PIPE
    )
    await eventually(lambda: model.requests)
    doctor.send_signal(signal.SIGTERM)
    assert b"interrupted" in (await doctor.communicate())[0]
    assert (doctor.returncode, set(host.folder.iterdir()), processes_under(host.folder)) == (1, before, [])
