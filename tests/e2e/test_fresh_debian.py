"""The README's two commands, in a freshly bootstrapped Debian, as an ordinary user with sudo."""

import asyncio
import os
import re
import shlex
import shutil
import subprocess

import pytest

from tests.support.clients.api import Api, new_session
from tests.support.clients.chat import Chat
from tests.support.common.server import free_port
from tests.support.common.waiting import eventually
from tests.support.hosts.roots import inside
from tests.support.stand_ins.model import call, say

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

PATH = "PATH=/usr/local/bin:/usr/bin:/bin"
# All that the two commands take for granted.
PREPARE = """
apt-get -qq update
export DEBIAN_FRONTEND=noninteractive
apt-get -qq install -y --no-install-recommends ca-certificates git make passwd sudo >/dev/null
useradd --create-home ada
echo 'ada ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/ada
chown -R ada /srv/roost.git
"""


@pytest.fixture
def root(debian_archive, pytestconfig, tmp_path):
    root = tmp_path / "root"
    root.mkdir(mode=0o755)
    subprocess.run(["tar", "-xf", debian_archive, "-C", root], check=True)
    clone = ["git", "clone", "-q", "--bare", "--no-hardlinks", pytestconfig.rootpath, root / "srv/roost.git"]
    subprocess.run(clone, check=True)
    subprocess.run([*inside(root), "env", "-i", f"{PATH}:/usr/sbin", "sh", "-ec", PREPARE], check=True)
    yield root
    shutil.rmtree(root)


async def test_git_clone_and_make_up(root, model, tmp_path):
    settings = {
        "ROOST_LISTEN": f"127.0.0.1:{free_port()}",
        "ROOST_SSH_LISTEN": "127.0.0.1:0",
        "ROOST_NAMED_UPSTREAMS_ONLY": "true",
        "ROOST_INFERENCE_URL": model.url,
        "ANTHROPIC_API_KEY": model.key,
    }
    as_ada = ["setpriv", "--reuid=ada", "--regid=ada", "--init-groups", "--pdeathsig=keep"]
    as_ada += ["env", "-i", PATH, "HOME=/home/ada", "USER=ada"]
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in settings.items())
    script = f"{exports}cd; git clone /srv/roost.git && cd roost && make up"
    log = tmp_path / "log"
    with log.open("wb") as output:
        process = await asyncio.create_subprocess_exec(
            *inside(root), *as_ada, "bash", "-c", script, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )

    def printed_link():
        assert process.returncode is None, log.read_text()
        return re.search(r"(http\S+)/#pair=(\S+)", log.read_text())

    try:
        url, code = (await eventually(printed_link, seconds=3000)).groups()
        async with new_session() as session:
            anonymous = Api(session, url)
            assert await anonymous.get(re.search(r'src="(/assets/[^"]+)"', (await anonymous.get("/")).decode())[1])
            paired = await anonymous.post("/api/v1/pair", {"code": code, "device_name": "phone"})
            model.script(call("bash", command="echo kept > note; memory check"), say("Written."))
            await (await Chat.start(Api(session, url, paired["token"]))).turn("Write a note")
        assert "no problems" in model.requests[-1].last_text
        (note,) = root.glob("home/ada/.local/state/roost/machines/*/files/home/note")
        assert note.read_text() == "kept\n"
        assert note.stat().st_uid == (root / "home/ada").stat().st_uid != os.getuid()
        assert "Traceback" not in log.read_text()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
