"""Real programs in a real VM reach local upstreams with no proxy settings."""

import contextlib
import os

import pytest

from tests.support.stand_ins.model import say
from tests.support.stand_ins.registries import apt_archive, npm_registry, python_index, static

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

PIP = """
    pip install -q --no-cache-dir --disable-pip-version-check --target pip-$1 -i https://$1.pip.test/simple greeting
    PYTHONPATH=pip-$1 python3 -m greeting"""
NPM = """
    mkdir npm-$1; cd npm-$1; echo {} > package.json
    npm install --silent --no-audit --no-fund --no-update-notifier --registry https://$1.npm.test greeting
    node -e 'require("greeting")'"""
APT = """
    sudo rm -f /etc/apt/sources.list.d/*
    echo "deb [trusted=yes] https://$1.apt.test /" | sudo tee /etc/apt/sources.list > /dev/null
    sudo apt-get update -qq --error-on=any; sudo apt-get install -qq greeting > /dev/null
    cat /greeting; sudo dpkg --purge greeting > /dev/null"""


@pytest.fixture
async def server_settings(upstreams, forge, model, tmp_path):
    archive = apt_archive(tmp_path)
    for way in ("tunnelled", "inspected"):
        await upstreams.serve(python_index(), f"{way}.pip.test")
        await upstreams.serve(npm_registry(f"{way}.npm.test"), f"{way}.npm.test")
        await upstreams.serve(archive, f"{way}.apt.test")
    await upstreams.serve(static({"/": b"hello"}), "example.com")
    return upstreams.settings | {"driver": "qemu", "inference_url": model.url, "anthropic_api_key": model.key}


async def test_curl_git_gh_pip_npm_and_apt(inside, ada, forge, model):
    assert await inside.sh("env | grep -ci _proxy= || true") == "0\n"
    assert await inside.curl("https://example.com/") == (200, "hello")
    assert (await inside.curl("http://example.com/"))[0] == 403
    for option, version in (("--http1.1", "HTTP/1.1"), ("--http2", "HTTP/2")):
        model.script(say("hello"))
        status, answer = await inside.ask_model(option, "-i", stream=True)
        assert (status, answer.split()[0], "message_stop" in answer) == (200, version, True)

    forge.create("ada/app", {"README": "hello"})
    await ada.put("/api/v1/secrets/github", {"value": forge.token})
    await ada.put("/api/v1/git-identity", {"name": "Ada", "email": "ada@example.com"})
    await inside.sh("""
        git clone -q git@github.com:ada/app.git; cd app; git switch -qc mend; echo more >> README
        git commit -qam Mend; git push -qu origin mend; gh pr create --title Mend --body Why""")
    assert forge.git("ada/app", "log", "-1", "--format=%an %s", "mend") == "Ada Mend\n"
    assert [pull["head"] for pull in forge.pulls] == ["mend"]

    clients = {"pip": PIP, "npm": NPM, "apt": APT}
    await ada.put("/api/v1/secrets/mirror", {"value": "x", "hosts": [f"inspected.{name}.test" for name in clients]})
    for way in ("tunnelled", "inspected"):
        for name, script in clients.items():
            assert await inside.sh(f"set -- {way}\n{script}") == f"hello from {name}\n"
    log = await ada.get("/api/v1/egress/log?limit=1000")
    assert {(entry["host"], entry["outcome"]) for entry in log if entry["host"].endswith(".test")} == {
        (f"{way}.{name}.test", way) for way in ("tunnelled", "inspected") for name in clients
    }

    await ada.put("/api/v1/egress/policy", {"mode": "allowlist"})
    refused = await inside.run(f"set -e -- tunnelled\n{APT}")
    assert "roost refused tunnelled.apt.test: it is not on your allowlist" in refused.err


async def test_the_real_key_is_in_neither_the_memory_nor_the_disk_of_a_vm(server, inside, model):
    model.script(say("hello"), say("again"))
    assert (await inside.ask_model())[0] == 200
    token = await inside.sh('printf %s "$ANTHROPIC_API_KEY" | tee token; ! cat /run/roost/token')
    machine = await inside.machine()
    await machine.sleep(cold=False)

    saved = [path for path in machine.record.folder.rglob("*") if path.is_file()]
    assert sum(holds(path, token) for path in saved) >= 2, "the snapshot and the disk both have the token"
    assert not any(holds(path, model.key) for path in saved)

    await server.restart()
    assert (await inside.ask_model(key=token))[0] == 200


def holds(path, text):
    """Whether a file has the text, reading only the parts that are not holes."""
    with path.open("rb", buffering=0) as file, contextlib.suppress(OSError):
        while True:
            start = file.seek(file.tell(), os.SEEK_DATA)
            if text.encode() in file.read(2**22 + len(text)):
                return True
            file.seek(start + 2**22)
    return False
