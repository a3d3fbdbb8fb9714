"""The commands of the first-run page, run as written, against stand-ins for Tailscale, GitHub and the model."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support.common.server import ROOST, run_cli
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import call, say

PAGE = Path(__file__).parents[2] / "docs/users/first-run.md"
# These need the network, root or systemd. The story runs `make up` itself; here its arguments go to `roost up`.
NOT_RUN = ("git clone ", "sudo tailscale set ", ". .venv/bin/activate", "roost service install ")
MEND = "echo mended > README && git commit -qam Mend && git push -qu origin HEAD && gh pr create -t Mend -b Mended."

pytestmark = [pytest.mark.e2e, pytest.mark.skipif(not shutil.which("gh"), reason="gh is not installed")]


async def test_the_page_leads_to_a_pull_request(tailnet, start_server_process, model, forge, upstreams):
    lines = "".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)).splitlines()
    start, *commands = [line for line in lines if not line.startswith(NOT_RUN)]
    forge.create("ada/app", {"README": "broken\n"})
    model.script(call("bash", command=MEND), lambda request: say(request.last_text))

    # The fixture appends `up`, and the page's flags belong after it.
    up = ["sh", "-c", f'exec "$@" {start.removeprefix("make up ARGS=")}', "sh", *ROOST]
    server = await start_server_process(command=up, inference_url=model.url, **upstreams.settings)
    await eventually(lambda: "#pair=" in server.output)
    environment = server.environment()
    del environment["ROOST_URL"]
    typed = {"roost secret set model": model.key, "roost secret set github": forge.token}
    printed = ""
    for command in commands:
        if "LINK" in command:
            # The link names the tailnet, which passes it on to loopback.
            command = command.replace("LINK", tailnet.served[443] + re.search(r"/#pair=\S+", printed)[0])
        program, *arguments = shlex.split(command)
        assert program == "roost"
        value = next((value for prompt, value in typed.items() if command.startswith(prompt)), "")
        done = await run_cli(*arguments, env=environment, input=value)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        printed += done.stdout

    assert "https://github.com/ada/app/pull/1" in printed
    assert [(pull["head"], pull["title"]) for pull in forge.pulls] == [("mend", "Mend")]
    assert forge.git("ada/app", "log", "--format=%an", "main..mend") == "Ada Lovelace\n"
