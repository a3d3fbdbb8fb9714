"""An agent on the protocol's official SDK, which runs in a machine and follows the script in its folder.

Each prompt takes the next list of steps from `script.json`. All that it is told is added to `heard.jsonl`.
"""

import asyncio
import json
import os
import secrets
import sys
from pathlib import Path

import acp
from acp import schema

MODES = {"default": "Default", "plan": "Plan", "bypass": "Never ask"}
MODELS = {"small": "Small", "large": "Large"}


def note(**what):
    with open("heard.jsonl", "a") as heard:
        print(json.dumps(what | {"pid": os.getpid()}), file=heard)


class Agent:
    def __init__(self):
        self.model = "small"
        self.cancelled = asyncio.Event()

    def on_connect(self, client):
        self.client = client

    def options(self):
        choices = [{"value": value, "name": name} for value, name in MODELS.items()]
        model = {"id": "model", "name": "Model", "category": "model", "type": "select"}
        return {"configOptions": [model | {"currentValue": self.model, "options": choices}]}

    def state(self):
        modes = [{"id": value, "name": name} for value, name in MODES.items()]
        return self.options() | {"modes": {"currentModeId": "default", "availableModes": modes}}

    async def initialize(self, protocol_version, **_):
        abilities = {"loadSession": "--forgetful" not in sys.argv, "promptCapabilities": {"image": True}}
        return schema.InitializeResponse(protocol_version=protocol_version, agent_capabilities=abilities)

    async def new_session(self, cwd, **_):
        if Path("signed-out").exists():
            raise acp.RequestError.auth_required()
        self.id = secrets.token_hex(4)
        Path(f"session-{self.id}").touch()
        note(opened=self.id)
        return schema.NewSessionResponse.model_validate(self.state() | {"sessionId": self.id})

    async def load_session(self, session_id, **_):
        if not Path(f"session-{session_id}").exists():
            raise acp.RequestError.resource_not_found(session_id)
        self.id = session_id
        note(loaded=session_id)
        await self.say("A replay of what was said before.")
        return schema.LoadSessionResponse.model_validate(self.state())

    async def set_session_mode(self, mode_id, **_):
        note(mode=mode_id)

    async def set_config_option(self, value, **_):
        self.model = value
        note(model=value)
        return schema.SetSessionConfigOptionResponse.model_validate(self.options())

    async def cancel(self, **_):
        note(cancelled=True)
        self.cancelled.set()

    async def prompt(self, prompt, **_):
        note(prompt=[block.text if block.type == "text" else block.mime_type for block in prompt])
        self.cancelled.clear()
        steps, *rest = json.loads(Path("script.json").read_text())
        Path("script.json").write_text(json.dumps(rest))
        for name, *arguments in steps:
            await getattr(self, name)(*arguments)
            if self.cancelled.is_set():
                return schema.PromptResponse(stop_reason="cancelled")
        return schema.PromptResponse(stop_reason="end_turn")

    # The steps.

    async def update(self, kind, fields):
        news = schema.SessionNotification.model_validate({"sessionId": "", "update": {"sessionUpdate": kind} | fields})
        await self.client.session_update(self.id, news.update)

    async def say(self, text):
        await self.update("agent_message_chunk", {"content": {"type": "text", "text": text}})

    async def permitted(self, call, kinds):
        await self.update("tool_call", call)
        options = [schema.PermissionOption(option_id=kind, name=kind, kind=kind) for kind in kinds]
        answer = await self.client.request_permission(self.id, schema.ToolCallUpdate.model_validate(call), options)
        note(answer=(chosen := getattr(answer.outcome, "option_id", "cancelled")))
        return chosen.startswith("allow")

    async def run(self, command, kinds=("allow_always", "allow_once", "reject_once")):
        about = {"toolCallId": secrets.token_hex(4)}
        if await self.permitted(about | {"title": command, "kind": "execute", "rawInput": {"command": command}}, kinds):
            await self.update("tool_call_update", about | {"status": "in_progress"})
            shell = await asyncio.create_subprocess_shell(command, stdin=-3, stdout=-1, stderr=-2)
            printed = {"type": "content", "content": {"type": "text", "text": (await shell.communicate())[0].decode()}}
            status = "failed" if shell.returncode else "completed"
            await self.update("tool_call_update", about | {"status": status, "content": [printed]})

    async def edit(self, name, old, new):
        about, path = {"toolCallId": secrets.token_hex(4)}, Path(name).absolute()
        diff = {"type": "diff", "path": str(path), "oldText": old, "newText": new}
        if await self.permitted(about | {"title": "Edit", "kind": "edit", "content": [diff]}, ["allow_once"]):
            path.write_text(path.read_text().replace(old, new))
            await self.update("tool_call_update", about | {"status": "completed"})

    async def together(self, *steps):
        await asyncio.gather(*(getattr(self, name)(*arguments) for name, *arguments in steps))

    async def wait_for(self, name):
        while not (Path(name).exists() or self.cancelled.is_set()):
            await asyncio.sleep(0.02)

    async def print(self, text):
        os.write(1, text.encode())

    async def notify(self, update):
        """For what the SDK would not send."""
        params = {"sessionId": self.id, "update": update}
        await self.print(json.dumps({"jsonrpc": "2.0", "method": "session/update", "params": params}) + "\n")

    async def fail(self, message):
        raise acp.RequestError(-32603, message)

    async def crash(self, last_words):
        os.write(2, last_words.encode())
        os._exit(3)

    async def hang(self):
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(acp.run_agent(Agent()))
