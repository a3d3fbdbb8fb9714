"""A developer moves in, on default settings: clones over SSH, runs a web app and PostgreSQL, and shares the app."""

import contextlib
import shutil
import subprocess
import tarfile

import pytest
from playwright.async_api import expect

from tests.support.app.browser import pair
from tests.support.clients.api import Api, new_session
from tests.support.common.server import ROOST
from tests.support.hosts import kvm_host
from tests.support.hosts.containers import with_layers
from tests.support.hosts.own_host import URL, pairing_link
from tests.support.hosts.vms import VM, shared_images
from tests.support.real.image_registry import HOST, image_registry
from tests.support.real.small_roots import busybox_root, installed, postgres_root
from tests.support.stand_ins.registries import static

pytestmark = [*VM, pytest.mark.e2e, pytest.mark.browser]

EMULATED = "firecracker-in-the-kvm-host"
DRIVERS = [
    "container",
    pytest.param("qemu", marks=pytest.mark.slow),
    pytest.param("firecracker", marks=[pytest.mark.slow, pytest.mark.firecracker]),
    pytest.param(EMULATED, marks=[pytest.mark.slow, pytest.mark.kvm_host]),
]
PROJECT = {
    "serve": """#!/bin/sh
until psql -Xqc 'create table if not exists notes (text text)'; do sleep 0.2; done
exec busybox httpd -f -p 8080 -h www
""",
    "www/cgi-bin/index.cgi": """#!/bin/sh
printf 'Content-Type: text/html\\r\\n\\r\\n<form method=post><input name=text aria-label=Note></form>'
form=$(head -c "${CONTENT_LENGTH:-0}")
[ "$form" ] && echo "insert into notes values (:'text')" | psql -Xq -v "$form"
psql -XAtc "select '<li>' || text from notes" -c "select '<h1>Up since ' || pg_postmaster_start_time()"
""",
    "Dockerfile": f"FROM {HOST}/postgres\nCOPY . /app\nWORKDIR /app\nCMD ./serve\n",
    "compose.yaml": f"""
services:
  db:
    image: {HOST}/postgres
    command: postgres -D /data -h 0.0.0.0
    user: app
    volumes: [notes:/data]
    restart: unless-stopped
  web:
    build: .
    environment: {{PGHOST: db, PGUSER: app, PGDATABASE: postgres}}
    ports: [8080:8080]
    depends_on: [db]
    restart: unless-stopped
volumes:
  notes:
""",
}
LAUNCHER = (
    '#!/bin/sh\nexec /opt/postgres/lib/ld-linux* --library-path /opt/postgres/lib /opt/postgres/usr/bin/{} "$@"\n'
)
CONTROL = (
    "Package: stack\nVersion: 1\nArchitecture: all\nMaintainer: A <a@example.com>\nDescription: The app's programs\n"
)


def debian_package(postgres, folder):
    """The same programs for a machine without Docker."""
    tree = folder / "package"
    for name in ("DEBIAN", "opt", "usr/bin"):
        (tree / name).mkdir(parents=True, mode=0o755)
    (tree / "DEBIAN/control").write_text(CONTROL)
    shutil.copy(installed("busybox", "busybox-static"), tree / "usr/bin")
    for name in ("postgres", "psql"):
        (tree / "usr/bin" / name).write_text(LAUNCHER.format(name))
        (tree / "usr/bin" / name).chmod(0o755)
    with tarfile.open(postgres / "data.tar", "w") as cluster:
        cluster.add(postgres / "data", "data")
    shutil.rmtree(postgres / "data")
    postgres.rename(tree / "opt/postgres")
    subprocess.run(["dpkg-deb", "--root-owner-group", "-Znone", "--build", tree], check=True, capture_output=True)
    return folder / "package.deb"


@pytest.fixture(params=DRIVERS)
async def driver(request):
    """Whatever needs a package mirror is built first, while there is a network."""
    if request.param == EMULATED:
        await kvm_host.prepare()
    elif request.param == "container":
        await shared_images().root_archive(), await shared_images().guest_disks()
    else:
        await shared_images().get()
    return request.param


@pytest.fixture
async def outside(driver, own_host, upstreams, git_over_ssh, tmp_path):
    """The project on its git host, and its programs in a registry or as a package."""
    project, postgres = git_over_ssh.folder / "notes.git", postgres_root(tmp_path / "postgres")
    for name, text in PROJECT.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
        (project / name).chmod(0o755)
    commit = "git init -q; git add .; git -c user.name=Ada -c user.email=ada@example.com commit -qm Start"
    subprocess.run(["sh", "-ec", commit], cwd=project, check=True)
    upstreams.name("git.example.com:22", git_over_ssh.port)
    if driver == "container":
        await upstreams.serve(static({"/stack.deb": debian_package(postgres, tmp_path)}), "packages.example.com")
        yield
    else:
        async with image_registry(tmp_path, upstreams) as registry:
            await registry.push("postgres", busybox_root(tmp_path / "busybox"), postgres)
            yield


@pytest.fixture
async def owner(driver, own_host, upstreams, outside):
    """The first user of a server that has just been started for the first time."""
    addresses = upstreams.settings["upstreams"]
    async with contextlib.AsyncExitStack() as running:
        if driver == EMULATED:
            serving = kvm_host.serving(own_host.folder, addresses, own_host.store, memory_mib=768)
            link = await pairing_link(own_host.output, await running.enter_async_context(serving), 900)
        else:
            own_host.environment["ROOST_UPSTREAMS"] = addresses
            if driver == "container":
                await with_layers(own_host.state_dir)
            link = await running.enter_async_context(own_host.serving(*ROOST, "up", "--driver", driver))
        api = Api(await running.enter_async_context(new_session()), URL)
        paired = await api.post("/api/v1/pair", {"code": link.partition("#pair=")[2], "device_name": "laptop"})
        api.token = paired["token"]
        yield api
        assert "Traceback" not in own_host.output()


async def test_moving_in(driver, owner, own_host, git_over_ssh, new_page):
    patiently = {"timeout": 100_000 if driver == "container" else 1_200_000}

    async def roost(*arguments):
        done = await own_host.cli(*arguments, ROOST_URL=URL, ROOST_TOKEN=owner.token)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    async def sh(script):
        return await roost("exec", "sh", "-ec", script)

    async def state():
        return (await owner.get("/api/v1/machine"))["state"]

    # Clone over SSH.
    assert (await owner.get("/api/v1/machine"))["driver"] == driver.partition("-")[0]
    await roost("egress", "allow", "git.example.com:22")
    await sh(f"""
        (umask 077; mkdir -p .ssh; echo '{git_over_ssh.key.decode()}' > .ssh/id_ed25519)
        echo StrictHostKeyChecking accept-new > .ssh/config
        git clone -q {git_over_ssh.user}@git.example.com:notes.git""")

    # Start the database and the app.
    if driver == "container":
        await sh("""
            curl -fsSO https://packages.example.com/stack.deb; sudo apt-get install -qy ./stack.deb
            tar xf /opt/postgres/data.tar""")
        await roost("machine", "service", "add", "db", "--", "postgres", "-D", "data")
        serve = ["env", "PGHOST=localhost", "PGUSER=app", "PGDATABASE=postgres", "./serve"]
        await roost("machine", "service", "add", "web", "--cwd", "notes", "--", *serve)
    else:
        await sh("cd notes; docker compose up -d")

    # Open its preview, and leave a note in the database.
    app = await new_page()
    app.context.set_default_timeout(patiently["timeout"])
    await pair(app, owner, "/previews")
    async with app.context.expect_page() as tab:
        await app.get_by_role("button", name="Port 8080").click()
    page = await tab.value
    await page.get_by_label("Note").fill("Hello")
    await page.get_by_label("Note").press("Enter")
    await expect(page.get_by_role("listitem")).to_contain_text(["Hello"], **patiently)
    up_since = await page.get_by_role("heading").text_content()

    # Share it and sleep. A stranger's visit wakes the machine, with the same database process.
    link = await roost("preview", "share", "8080", "--public")
    await page.close()
    await roost("sleep")
    assert await state() == "asleep"
    stranger = await new_page()
    await stranger.goto(link, **patiently)
    await expect(stranger.get_by_role("listitem")).to_contain_text(["Hello"], **patiently)
    assert (await state(), await stranger.get_by_role("heading").text_content()) == ("awake", up_since)

    # After a cold boot too, the visit waits until all is back.
    await roost("sleep", "--cold")
    answer = await stranger.reload(**patiently)
    while answer.status == 503 and driver in ("qemu", EMULATED):  # An emulated boot can outlast one visit.
        answer = await stranger.reload(**patiently)
    assert "<li>Hello" in await answer.text()
    assert await stranger.get_by_role("heading").text_content() != up_since
