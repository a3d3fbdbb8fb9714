"""The `desktop` profile on `qemu`: seen from a phone through noVNC, and used by the agent's command."""

import pytest

from tests.support.clients.egress import Inside
from tests.support.common.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]
PATIENCE_SECONDS = 900
COLOURS = """() => {
    const canvas = document.querySelector("#noVNC_container canvas");
    if (!canvas?.width) return 0;
    const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
    return new Set(new Uint32Array(pixels.buffer)).size;
}"""


async def test_the_desktop_is_seen_in_a_browser_and_used_by_the_agent(start_server, new_page, tmp_path):
    server = await start_server(driver="qemu")
    ada = await server.user(admin=True)
    await ada.patch(f"/api/v1/admin/machines/{ada.id}", {"profile": "desktop"})
    inside = Inside(server, ada)

    async def until(script):
        await inside.sh(f"export DISPLAY=:0; until {script}; do sleep 2; done >/dev/null 2>&1")

    assert await inside.sh("cat /proc/1/comm; ls /mnt/skills | grep desktop") == "systemd\ndesktop\n"
    await until("xdotool search --onlyvisible --class xfce4-panel && curl -sf localhost:6080")
    await inside.sh("desktop open xfce4-terminal --maximize --title=work")
    await until("xdotool search --onlyvisible --name work")
    await inside.sh("desktop click 600 400; desktop type 'echo typed on the desktop | tee ~/typed'; desktop key Return")
    await until("grep desktop ~/typed")
    shot = (await inside.sh("desktop screenshot")).strip()
    assert (await ada.get("/api/v1/files/content", params={"path": shot})).startswith(b"\x89PNG")

    page = await new_page()
    await page.goto((await ada.post("/api/v1/previews", {"port": 6080}))["url"], timeout=PATIENCE_SECONDS * 1000)
    await page.wait_for_url("**/vnc.html*", timeout=PATIENCE_SECONDS * 1000)

    async def drawn():
        return await page.evaluate(COLOURS) > 100

    await eventually(drawn, PATIENCE_SECONDS)
    await page.screenshot(path=tmp_path / "desktop.png")

    # Init stays sealed: with every process of the user's gone, systemd's units too, the machine still answers.
    await inside.run("sudo kill -9 -1")
    assert await inside.sh("cat ~/typed") == "typed on the desktop\n"
