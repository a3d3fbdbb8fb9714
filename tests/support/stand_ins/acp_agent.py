"""Putting the scripted agent of `acp_program.py` in a user's machine, and reading what it was told."""

import json
import secrets
from pathlib import Path

from tests.support.clients.chat import Chat

PROGRAM = Path(__file__).with_name("acp_program.py")
START = 'exec "$(awk \'/^exec/ {print $2}\' "$(command -v agent)")" ~/acp_program.py "$@"'
"""With the Python of roost's own commands, which has the SDK."""


class ScriptedAgent:
    """It has a folder of its own. A step is a list: the name of a method of the program's, and its arguments."""

    def __init__(self, user, name, directory):
        self.user, self.name, self.directory = user, name, directory

    @classmethod
    async def add(cls, user, *flags, name=None, directory=None, **options):
        name = name or f"scripted-{secrets.token_hex(3)}"
        await user.put("/api/v1/files/content", params={"path": "acp_program.py"}, data=PROGRAM.read_bytes())
        await user.post("/api/v1/agents", {"name": name, "command": ["sh", "-c", START, "sh", *flags], **options})
        return cls(user, name, directory or f"~/{name}")

    async def write(self, name, content=""):
        await self.user.put("/api/v1/files/content", params={"path": f"{self.directory}/{name}"}, data=content)

    async def read(self, name):
        async with self.user.raw("GET", "/api/v1/files/content", params={"path": f"{self.directory}/{name}"}) as got:
            return await got.text() if got.ok else ""

    async def script(self, *prompts):
        """A list of steps for each prompt."""
        await self.write("script.json", json.dumps(prompts))

    async def chat(self, *prompts, **options):
        await self.script(*prompts)
        return await Chat.start(self.user, agent=self.name, directory=self.directory, **options)

    async def heard(self, kind):
        return [each[kind] for each in map(json.loads, (await self.read("heard.jsonl")).splitlines()) if kind in each]
