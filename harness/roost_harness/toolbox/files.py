"""The tools that read, change and find files."""

import re
import shlex
from typing import Annotated

from msgspec import Meta

from roost_harness.toolbox.shell import describe, follow, start
from roost_harness.toolbox.tool import CallContext, Result, Tool
from roost_vm.link.messages.agent_workspace import EditFile, FileChange, LoadSkill, PreviewChange, SaveFile, ViewFile

SEARCH_SECONDS = 60
_NO_FILE_STATUS = 3
_LOOKS_LIKE_GLOB = re.compile(r"\*\*/|/\*\.\w+$")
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
    """Create a file, with any folders it needs, or replace all of one, keeping its encoding and line ends."""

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
    """Find the lines that match the regular expression `pattern` under `path`, in the files that match `glob`, such
    as `*.py` or `src/**/*.{ts,tsx}`. With no pattern, list those files."""

    tool_name = "search"

    pattern: Annotated[str, Meta(max_length=4096)] = ""
    path: Path = "."
    glob: Annotated[str, Meta(max_length=4096)] = ""
    ignore_case: bool = False

    async def run(self, context: CallContext) -> Result:
        await start(context, self.command(), SEARCH_SECONDS)
        state = await follow(context, context.key)
        if state.exit_status == _NO_FILE_STATUS:
            return Result(
                f"No file under {self.path} matches the glob {self.glob!r}, so nothing was searched. Write it like "
                "`*.py` or `src/**/*.{ts,tsx}`. To look in a folder that git ignores, give it as `path`.",
                "error",
            )
        if state.exit_status != 1 or state.output:
            return describe(state)
        if _LOOKS_LIKE_GLOB.search(self.pattern):
            return Result("No line matches `pattern`, a regular expression. To find files, use `glob`.", "error")
        return Result("Nothing matches.")

    def command(self) -> str:
        """Uses ripgrep, or grep in a machine that lacks it."""
        root, globs = self._scope()
        rg = ["rg", "--no-config", "--hidden", *(f"--glob={glob}" for glob in globs), "--glob=!.git"]
        grep = ["grep", "--recursive", "--extended-regexp", "--binary-files=without-match", "--exclude-dir=.git"]
        grep += (
            f"--{'exclude' if glob[0] == '!' else 'include'}={glob.lstrip('!').removeprefix('**/')}" for glob in globs
        )
        path = '"$HOME"' + shlex.quote(root[1:]) if root == "~" or root.startswith("~/") else shlex.quote(root)

        def either(for_rg: list[str], for_grep: list[str]) -> str:
            first, second = (f"{shlex.join(argv)} -- {path}" for argv in (rg + for_rg, grep + for_grep))
            return f"if command -v rg >/dev/null; then {first}; else {second}; fi"

        search = listing = either(["--files"], ["--files-with-matches", "--regexp="])
        if self.pattern:
            shared = ["--line-number", "--with-filename", f"--regexp={self.pattern}"]
            shared += ["--ignore-case"] * self.ignore_case
            search = either(["--max-columns=300", "--max-columns-preview", *shared], shared)
        if not globs:
            return search
        return f'{search}; s=$?; [ $s = 1 ] && [ -z "$({listing} | head -n 1)" ] && s={_NO_FILE_STATUS}; exit $s'

    def _scope(self) -> tuple[str, list[str]]:
        """Where to search, and the globs as ripgrep reads them: from the working folder, not from that place."""
        root, given = self.path, self.glob.strip()
        if outside := re.fullmatch(r"((?:~|\.\.)?/(?:[^*?[{]*/)?)(.+)", given):
            root, given = outside.groups()
        several = re.findall(r"(?:\{[^}]*\}|[^\s,;|])+", given)
        globs = []
        for glob in several if all("*" in each or "." in each for each in several) else [given]:
            negation, glob = "!" * glob.startswith("!"), glob.removeprefix("!")
            glob += "**" * glob.endswith("/")
            if root == ".":
                globs.append(negation + re.sub(r"^\./", "/", glob))
            else:
                globs.append(f"{negation}**/{glob.removeprefix('./').removeprefix('**/')}")
        return root, globs


class Skill(Tool, frozen=True):
    """Load the instructions of a skill."""

    tool_name = "skill"

    name: str

    async def run(self, context: CallContext) -> Result:
        skill = await context.workspace.load_skill(LoadSkill(context.assignment.directory, self.name))
        return Result(f"The files of this skill are in {skill.path}.\n\n{skill.text}")
