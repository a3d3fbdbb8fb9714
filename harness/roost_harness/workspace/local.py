"""The workspace itself: this machine's files, commands, terminals and skills."""

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec

from roost_harness.contract import CutOffError
from roost_harness.marks.going_back import Marks
from roost_harness.text import clip
from roost_harness.workspace import diff, files, guidance, names, terminals
from roost_harness.workspace.hooks import Hooks, run_hook
from roost_harness.workspace.jobs import Jobs
from roost_vm.errors import NotFoundError, RoostError
from roost_vm.link import LinkLostError
from roost_vm.link.local import host_link
from roost_vm.link.messages import agent_workspace as ops
from roost_vm.link.messages.agent_marks import CompareFiles, MarkFiles, RestoreFiles
from roost_vm.tasks import Tasks

T = TypeVar("T")

MAX_CONTEXT_CHARS = 40_000
SHARED_SKILLS = (Path(__file__).parents[1] / "skills/builtin", Path("/mnt/skills"))
"""A machine without a skills disk still has the built-in ones."""


class LocalWorkspace:
    def __init__(self, environment: Mapping[str, str], hooks: Hooks, tasks: Tasks) -> None:
        self._home = Path(environment["HOME"])
        self.use_environment(environment)
        self._hooks = hooks
        self._jobs = Jobs(tasks)
        self._marks = Marks()
        self._changing = asyncio.Lock()

    @property
    def jobs(self) -> Jobs:
        return self._jobs

    @property
    def environment(self) -> Mapping[str, str]:
        return self._environment

    def use_environment(self, environment: Mapping[str, str]) -> None:
        self._environment = {**environment, "PATH": f"{self._home}/.local/bin:{environment['PATH']}"}

    async def perform(self, operation: ops.Operation) -> object:
        """For a host that runs the loop itself, or wants something between turns."""
        match operation:
            case ops.StartJob():
                return await self.start_job(operation)
            case ops.WatchJob():
                return await self.watch_job(operation)
            case ops.KillJobs():
                return await self.kill_jobs(operation)
            case ops.ViewFile():
                return await self.view_file(operation)
            case ops.SaveFile():
                return await self.save_file(operation)
            case ops.EditFile():
                return await self.edit_file(operation)
            case ops.PreviewChange():
                return await self.preview_change(operation)
            case ops.LookAtTerminal():
                return await self.look_at_terminal(operation)
            case ops.Brief():
                return await self.brief(operation)
            case ops.LoadSkill():
                return await self.load_skill(operation)
            case MarkFiles() | CompareFiles() | RestoreFiles():
                folder = self.path(operation.directory)
                return await _in_thread(lambda: self._marks.perform(operation, folder, self._environment))
            case ops.RecordTurn():
                await run_hook(self._hooks.record, self._environment, msgspec.json.encode(operation))
                return ops.Done()
            case ops.ReadDiff(directory=directory, base=base):
                return await _in_thread(lambda: diff.read_diff(self.path(directory), base, self._environment))

    async def start_job(self, request: ops.StartJob) -> ops.Done:
        self._jobs.start(request, self.path(request.directory), self._environment)
        return ops.Done()

    async def watch_job(self, request: ops.WatchJob) -> ops.JobState:
        return await self._jobs.watch(request)

    async def kill_jobs(self, request: ops.KillJobs) -> ops.Done:
        await self._jobs.kill(request)
        return ops.Done()

    async def view_file(self, request: ops.ViewFile) -> ops.View:
        path = self.path(request.directory, request.path)
        return await _in_thread(lambda: files.view(names.find(path), request.first_line, request.lines))

    async def save_file(self, request: ops.SaveFile) -> ops.Done:
        async with self._changing:
            path = await _in_thread(lambda: self._target(request))
            await _in_thread(lambda: files.save(path, files.written(path, request.content)))
        return ops.Done()

    async def edit_file(self, request: ops.EditFile) -> ops.Edited:
        async with self._changing:
            path = await _in_thread(lambda: self._target(request))
            return ops.Edited(await _in_thread(lambda: files.edit(path, request.old, request.new, request.every)))

    async def preview_change(self, request: ops.PreviewChange) -> ops.FileChange:
        return await _in_thread(lambda: self._preview(request.request))

    def _target(self, wanted: ops.SaveFile | ops.EditFile) -> Path:
        path = self.path(wanted.directory, wanted.path)
        return names.find_to_replace(path) if isinstance(wanted, ops.SaveFile) else names.find(path)

    def _preview(self, wanted: ops.SaveFile | ops.EditFile) -> ops.FileChange:
        path = self._target(wanted).resolve()
        if isinstance(wanted, ops.SaveFile):
            after = files.written(path, wanted.content)
        else:
            after, _ = files.edited(path, wanted.old, wanted.new, wanted.every)
        starts = (("/", Path("/")), ("~/", self._home.resolve()), ("./", self.path(wanted.directory).resolve()))
        paths = [f"{mark}{path.relative_to(start)}" for mark, start in starts if path.is_relative_to(start)]
        paths = [each.encode(errors="replace").decode() for each in paths]
        return msgspec.structs.replace(files.preview(path, after), paths=paths)

    async def look_at_terminal(self, request: ops.LookAtTerminal) -> ops.View:
        try:
            async with host_link() as host:
                return await terminals.look(host, request)
        except LinkLostError as error:
            raise CutOffError(str(error)) from None

    async def brief(self, request: ops.Brief) -> ops.Briefing:
        directory = self.path(request.directory)
        skills, instructions, context = await asyncio.gather(
            self._skills(directory),
            _in_thread(lambda: guidance.find_instructions(self._home, directory)),
            run_hook(self._hooks.context, self._environment),
        )
        summaries = [ops.SkillSummary(skill.name, skill.description, str(skill.folder)) for skill in skills.values()]
        return ops.Briefing(summaries, instructions, clip(context, MAX_CONTEXT_CHARS))

    async def load_skill(self, request: ops.LoadSkill) -> ops.Instructions:
        skills = await self._skills(self.path(request.directory))
        if not (skill := skills.get(request.name)):
            raise NotFoundError(f"There is no skill named {request.name!r}. The skills are: {', '.join(skills)}.")
        return ops.Instructions(str(skill.folder), skill.body)

    async def _skills(self, directory: Path) -> dict[str, guidance.Skill]:
        return await _in_thread(lambda: guidance.find_skills(SHARED_SKILLS, self._home, directory))

    def path(self, *parts: str) -> Path:
        """Each part is absolute, starts at `~`, or is relative to the one before."""
        path = self._home
        for part in parts:
            path = self._home / part[2:] if part == "~" or part.startswith("~/") else path / part
        return path


async def _in_thread(work: Callable[[], T]) -> T:
    try:
        return await asyncio.to_thread(work)
    except OSError as error:
        raise RoostError(f"{error.filename or 'The file'}: {error.strerror}.") from None
    except (ValueError, RuntimeError) as error:
        raise RoostError(f"That path cannot be used: {error}.") from None
