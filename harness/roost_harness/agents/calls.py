"""An agent's tool call, put in the terms of roost's own tools, which the app and the user's rules know."""

import json
import shlex
from pathlib import PurePosixPath
from typing import Any, Literal, get_args

from acp import schema

from roost_harness.text import clip, headline
from roost_vm.link.messages.agent_events import Image, ImageType
from roost_vm.link.messages.agent_workspace import EditFile, SaveFile

MAX_SHOWN_CHARS = 200_000
MAX_OUTPUT_CHARS = 60_000
MAX_PRINTED_CHARS = 1_000_000
MAX_IMAGE_CHARS = 6_000_000
"""Of all the images in one event."""
PRINTED = "terminal_output_delta"
"""An extension of the protocol, in which Claude Code and Codex report what a command prints."""
SHELLS = {f"{folder}{shell}" for folder in ("", "/bin/", "/usr/bin/") for shell in ("bash", "sh", "zsh")}


class Call:
    """All that the agent has said of it so far."""

    def __init__(self, call_id: str, title_is_command: bool = False) -> None:
        self.id = call_id
        """In the conversation's log."""
        self.title = ""
        self.kind = "other"
        self.status = "pending"
        self.output = ""
        self.images: list[Image] = []
        self._title_is_command = title_is_command
        self._printed = ""
        self._input: dict[str, Any] = {}
        self._paths: list[str] = []
        self._diffs: list[schema.Diff] = []

    def update(self, news: schema.ToolCall | schema.ToolCallUpdate) -> None:
        self.title = news.title or self.title
        self.kind = news.kind or self.kind
        self.status = news.status or self.status
        if news.raw_input:
            self._input = news.raw_input if isinstance(news.raw_input, dict) else {"input": news.raw_input}
        elif self._title_is_command and self.kind == "execute" and news.title:
            self._input = {"command": news.title}
        if news.locations:
            self._paths = [each.path for each in news.locations]
        if news.content is not None:
            blocks = [each.content for each in news.content if isinstance(each, schema.Content)]
            self.output = clip("\n".join(filter(None, map(words_of, blocks))), MAX_OUTPUT_CHARS)
            self.images = images_of(blocks)
            self._diffs = [each for each in news.content if isinstance(each, schema.Diff)] or self._diffs
        if news.raw_output and not (news.content and (self.output or self.images)):
            self.output = clip(_as_text(news.raw_output), MAX_OUTPUT_CHARS)
        if isinstance(more := (news.field_meta or {}).get(PRINTED), dict):
            self._printed = (self._printed + str(more.get("data") or ""))[-MAX_PRINTED_CHARS:]
        self.output = clip(self._printed, MAX_OUTPUT_CHARS) or self.output

    @property
    def described(self) -> bool:
        """Some agents name a call while the model is still writing its input."""
        return bool(self._input or self._paths or self._diffs) or self.status != "pending"

    @property
    def effect(self) -> Literal["edit", "run"]:
        return "edit" if self.kind == "edit" else "run"

    @property
    def _paths_without_diffs(self) -> list[str]:
        """An agent may give a location as its model did, relative to the folder."""
        changed = [PurePosixPath(each.path).parts for each in self._diffs]
        named = {path: PurePosixPath(path).parts for path in self._paths}
        return [path for path, end in named.items() if not any(whole[-len(end) :] == end for whole in changed)]

    def as_tool(self) -> tuple[str, dict[str, Any]]:
        """The name and the whole input."""
        given, diffs, others = self._input, self._diffs, self._paths_without_diffs
        edits = [{"path": each.path, "old": each.old_text or "", "new": each.new_text} for each in diffs]
        if self.kind == "execute" and (command := _command_line(given.get("command"))) and not given.get("env"):
            return "bash", given | {"command": command}
        if self.kind == "edit" and len(diffs) == 1 and not others:
            if diffs[0].old_text is None:
                return "write", {"path": diffs[0].path, "content": diffs[0].new_text}
            return "edit", edits[0]
        if self.kind == "edit" and diffs:
            title = ", ".join(dict.fromkeys([*(each.path for each in diffs), *others]))
            return "patch", {"title": title, "edits": edits} | ({"paths": others} if others else {})
        if self.kind == "read" and len(self._paths) == 1:
            return "read", {"path": self._paths[0]}
        if self.kind == "search" and "pattern" in given:
            return "search", given
        details = {"input": given, "paths": self._paths, "edits": edits}
        return "tool", {"title": self.title or self.kind} | {name: each for name, each in details.items() if each}

    def as_shown(self) -> tuple[str, dict[str, Any]]:
        """With an input that fits an event."""
        name, given = self.as_tool()
        if len(_as_text(given)) > MAX_SHOWN_CHARS:
            fields = list(given.items())[:20]
            given = {key[:200]: clip(_as_text(value), MAX_SHOWN_CHARS // len(fields)) for key, value in fields}
        return name, given

    def as_request(self, directory: str) -> SaveFile | EditFile | None:
        """The same change by roost's own tools, which can say what it would do to the file as that is."""
        if len(self._diffs) != 1 or self._paths_without_diffs:
            return None
        diff = self._diffs[0]
        if not diff.old_text:
            return SaveFile(directory, diff.path, diff.new_text)
        return EditFile(directory, diff.path, diff.old_text, diff.new_text, every=True)


def words_of(block: object) -> str:
    match block:
        case schema.TextContent():
            return block.text
        case schema.ResourceLink():
            return f"[{headline(block.name, 200)}]({block.uri})"
        case schema.EmbeddedResource(resource=schema.TextResourceContents() as resource):
            return resource.text
        case schema.ImageContent() if images_of([block]):
            return ""
    return "[Something that cannot be shown here, because of its kind or its size.]"


def images_of(blocks: list[Any]) -> list[Image]:
    images: list[Image] = []
    for block in blocks:
        kind = isinstance(block, schema.ImageContent) and block.mime_type
        if kind in get_args(ImageType) and sum(len(each.data) for each in (*images, block)) <= MAX_IMAGE_CHARS:
            images.append(Image(block.mime_type, block.data))
    return images


def _command_line(command: object) -> str | None:
    match command:
        case str():
            return command
        case [str(shell), "-c" | "-lc", str(script)] if shell in SHELLS:
            return script
        case list() if all(isinstance(word, str) for word in command):
            return shlex.join(command)
    return None


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
