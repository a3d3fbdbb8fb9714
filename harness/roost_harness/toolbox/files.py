"""The tools that read, change and find files."""

import shlex
from typing import Annotated

from msgspec import Meta

from roost_harness.toolbox.shell import describe, follow, start
from roost_harness.toolbox.tool import CallContext, Result, Tool
from roost_vm.link.messages.agent_workspace import EditFile, FileChange, LoadSkill, PreviewChange, SaveFile, ViewFile

SEARCH_SECONDS = 60
Path = Annotated[str, Meta(min_length=1, max_length=4096)]


class Read(Tool, frozen=True):
    """Read a text file with line numbers, `limit` lines from line `offset`; look at a PNG, JPEG, GIF or WebP image;
    or list a folder."""

    tool_name = "read"

    path: Path
    offset: Annotated[int, Meta(ge=0)] = 1
    limit: Annotated[int, Meta(ge=1)] = 2000

    async def run(self, context: CallContext) -> Result:
        request = ViewFile(context.assignment.directory, self.path, max(1, self.offset), self.limit)
        view = await context.workspace.view_file(request)
        return Result(view.text, images=[view.image] if view.image else [])


class Write(Tool, frozen=True):
    """Create a file, with any folders it needs, or replace all of one."""

    tool_name = "write"
    effect = "edit"

    path: Path
    content: str

    async def run(self, context: CallContext) -> Result:
        await context.workspace.save_file(self._request(context))
        return Result(f"Wrote {self.path}.")

    async def preview(self, context: CallContext) -> FileChange:
        return await context.workspace.preview_change(PreviewChange(self._request(context)))

    def _request(self, context: CallContext) -> SaveFile:
        return SaveFile(context.assignment.directory, self.path, self.content)


class Edit(Tool, frozen=True):
    """Replace the exact text `old` with `new` in a file. `old` must occur once, unless `all` is set."""

    tool_name = "edit"
    effect = "edit"

    path: Path
    old: Annotated[str, Meta(min_length=1)]
    new: str
    all: bool = False

    async def run(self, context: CallContext) -> Result:
        count = (await context.workspace.edit_file(self._request(context))).replacements
        return Result(f"Edited {self.path}" + (f" in {count} places." if count > 1 else "."))

    async def preview(self, context: CallContext) -> FileChange:
        return await context.workspace.preview_change(PreviewChange(self._request(context)))

    def _request(self, context: CallContext) -> EditFile:
        return EditFile(context.assignment.directory, self.path, self.old, self.new, self.all)


class Search(Tool, frozen=True):
    """Find the lines that match the regular expression `pattern` under `path`, in files whose names match `glob`.
    With no pattern, list those files."""

    tool_name = "search"

    pattern: Annotated[str, Meta(max_length=4096)] = ""
    path: Path = "."
    glob: Annotated[str, Meta(max_length=4096)] = ""
    ignore_case: bool = False

    async def run(self, context: CallContext) -> Result:
        await start(context, self.command(), SEARCH_SECONDS)
        state = await follow(context, context.key)
        return Result("Nothing matches.") if state.exit_status == 1 and not state.output else describe(state)

    def command(self) -> str:
        """Uses ripgrep, or grep in a machine that lacks it."""
        rg = ["rg", "--no-config", "--hidden", "--max-columns=300", "--max-columns-preview"]
        grep = ["grep", "--recursive", "--extended-regexp", "--binary-files=without-match", "--exclude-dir=.git"]
        if self.glob:
            rg.append(f"--glob={self.glob}")
            grep.append(f"--include={self.glob.removeprefix('**/')}")
        rg.append("--glob=!.git")
        if self.pattern:
            shared = ["--line-number", "--with-filename", f"--regexp={self.pattern}"]
            rg += shared + ["--ignore-case"] * self.ignore_case
            grep += shared + ["--ignore-case"] * self.ignore_case
        else:
            rg.append("--files")
            grep += ["--files-with-matches", "--regexp="]
        at_home = self.path == "~" or self.path.startswith("~/")
        path = '"$HOME"' + shlex.quote(self.path[1:]) if at_home else shlex.quote(self.path)
        return f"if command -v rg >/dev/null; then {shlex.join(rg)} -- {path}; else {shlex.join(grep)} -- {path}; fi"


class Skill(Tool, frozen=True):
    """Load the instructions of a skill."""

    tool_name = "skill"

    name: str

    async def run(self, context: CallContext) -> Result:
        skill = await context.workspace.load_skill(LoadSkill(context.assignment.directory, self.name))
        return Result(f"The files of this skill are in {skill.path}.\n\n{skill.text}")
