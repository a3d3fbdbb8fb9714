"""roost installed outside the checkout, from a wheel and from a git URL, runs the main job."""

import re
import subprocess
import sys
import zipfile

import pytest

from tests.support.clients.chat import model_settings
from tests.support.stand_ins.model import call, say

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


@pytest.mark.parametrize("source", ["wheel", "git"])
async def test_the_main_job(start_server_process, model, pytestconfig, tmp_path, source):
    checkout, pip = pytestconfig.rootpath, [tmp_path / "venv/bin/pip", "--quiet"]
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    requirement = f"git+file://{checkout}"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, checkout], check=True)
        (requirement,) = tmp_path.glob("*.whl")
        names = zipfile.ZipFile(requirement).namelist()
        assert "roost_server/http/static/index.html" in names
        assert all(name.startswith("roost") for name in names)
    subprocess.run([*pip, "install", "--constraint", checkout / "requirements.lock", requirement], check=True)

    server = await start_server_process(command=[tmp_path / "venv/bin/roost"], **model_settings(model))
    owner = await server.user()
    script = re.search(r'src="(/assets/[^"]+)"', (await server.anonymous.get("/")).decode())[1]
    assert await server.anonymous.get(script)
    model.script(call("bash", command="echo kept > note; memory check"), say("Written."))
    assert "Written." in (await server.cli("send", "Write a note", user=owner)).stdout
    assert "no problems" in model.requests[-1].last_text
    assert (await server.cli("sleep", "--cold", user=owner)).returncode == 0
    assert (await server.cli("exec", "--", "cat", "note", user=owner)).stdout == "kept\n"
