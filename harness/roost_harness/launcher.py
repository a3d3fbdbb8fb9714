"""Making a conversation's clone or worktree ready for a turn, again whenever it is gone."""

import contextlib

from roost_harness.history import History
from roost_harness.text import clip
from roost_harness.toolbox import worktrees
from roost_harness.toolbox.shell import describe, follow, start
from roost_harness.toolbox.tool import CallContext
from roost_vm.errors import NotFoundError, RoostError
from roost_vm.link.messages.agent_events import Prepared, Repository
from roost_vm.link.messages.agent_workspace import JobState, ViewFile

LAUNCH_SECONDS = 1800
MAX_OUTPUT_CHARS = 3_000
SETUP_FILE = ".roost/setup"
CLONED_AGAIN = "The clone was gone, so the repository was cloned again. It lacks whatever had not been pushed.\n"
MADE_AGAIN = "Your worktree had been removed, and was made again. Look at `git status` and `git log` first."

# Each step can be repeated, and the clone appears whole or not at all, so a launch that was cut off can start over.
_CLONE = r"""
set -e
target=${LAUNCH_DIRECTORY/#\~/$HOME}
if [ ! -d "$target/.git" ]; then
    mkdir -p "$(dirname "$target")"
    rm -rf "$target.partial"
    git clone -- "$LAUNCH_URL" "$target.partial"
    sync -f "$target.partial"
    mv -T "$target.partial" "$target"
fi
cd "$target"
if [ -n "$LAUNCH_BRANCH" ]; then
    git switch "$LAUNCH_BRANCH" 2>/dev/null || git switch --create "$LAUNCH_BRANCH"
fi
sync -f .
"""
# Only ever forwards, and only where nothing is uncommitted.
_PULL = r"""
set -e
git fetch --quiet --prune origin
[ -z "$(git status --porcelain --untracked-files=no)" ] || { echo "There are uncommitted changes."; exit 1; }
[ -n "$(git branch --show-current)" ] || { echo "It is on no branch."; exit 1; }
default=$(git symbolic-ref --quiet --short refs/remotes/origin/HEAD || git branch --show-current)
branch=${LAUNCH_BRANCH:-${default#origin/}}
git switch --quiet --no-overwrite-ignore "$branch"
if git show-ref --quiet --verify "refs/remotes/origin/$branch"; then
    git merge --quiet --ff-only --no-overwrite-ignore "origin/$branch"
fi
git --no-pager log -1 --format="The clone is up to date: $branch is at %h, %s"
"""
_SET_UP = f"""
if [ -x {SETUP_FILE} ]; then own={SETUP_FILE}; else own="bash {SETUP_FILE}"; fi
bash -c "${{LAUNCH_SETUP:-$own}}"
status=$?
sync -f .
exit $status
"""


class CloneError(RoostError):
    code = "clone_failed"


async def prepare(history: History, context: CallContext) -> Prepared | None:
    """Take the next step, if the repository needs one before the model is asked.

    A failed clone fails the turn. A failed set-up is left for the model to mend.
    """
    if history.calls or history.stop_reason:
        return None
    if (worktree := context.assignment.worktree) and not await _exists(context, "."):
        await worktrees.make_again(context, worktree)
        return Prepared(worktree.directory, MADE_AGAIN)
    if not (repository := context.assignment.repository):
        return None
    if not history.prepared:
        return await _clone(repository, context)
    if not await _exists(context, "."):
        return await _clone(repository, context, CLONED_AGAIN)
    if history.prepared.setup == "running":
        return await _set_up(repository, context)
    untouched = history.prepared_seq < history.turn_seq and not history.steps
    return await _pull(repository, context) if untouched and any(m.pull for m in history.queued.values()) else None


async def _clone(repository: Repository, context: CallContext, preface: str = "") -> Prepared:
    result = describe(await _run(_CLONE, "~", repository, context))
    output = clip(result.output, MAX_OUTPUT_CHARS)
    if result.outcome != "ok":
        raise CloneError(
            f"{repository.url} could not be cloned. If it is private, add a token in Settings, under Secrets and git."
            f"\n{output}"
        )
    if repository.setup or await _exists(context, SETUP_FILE):
        output += f"Setting it up with: {repository.setup or SETUP_FILE}"
        return Prepared(context.assignment.directory, preface + output, "running")
    return Prepared(context.assignment.directory, preface + output)


async def _set_up(repository: Repository, context: CallContext) -> Prepared:
    directory = context.assignment.directory
    state = await _run(_SET_UP, directory, repository, context)
    output = clip(state.output, MAX_OUTPUT_CHARS)
    if state.ending == "timeout":
        return Prepared(directory, f"{output}\nThe set-up was ended after {LAUNCH_SECONDS // 60} minutes.", "failed")
    if state.exit_status:
        return Prepared(directory, f"{output}The set-up command failed with status {state.exit_status}.", "failed")
    return Prepared(directory, output)


async def _pull(repository: Repository, context: CallContext) -> Prepared:
    directory = context.assignment.directory
    state = await _run(_PULL, directory, repository, context)
    failed = "" if state.exit_status == 0 else "The clone could NOT be brought up to date.\n"
    return Prepared(directory, failed + clip(state.output, MAX_OUTPUT_CHARS))


async def _run(script: str, directory: str, repository: Repository, context: CallContext) -> JobState:
    environment = {
        "LAUNCH_DIRECTORY": context.assignment.directory,
        "LAUNCH_URL": repository.url,
        "LAUNCH_BRANCH": repository.branch,
        "LAUNCH_SETUP": repository.setup,
    }
    await start(context, script, LAUNCH_SECONDS, directory=directory, environment=environment)
    return await follow(context, context.key)


async def _exists(context: CallContext, path: str) -> bool:
    """What cannot be shown, such as a program, is there all the same."""
    with contextlib.suppress(RoostError):
        try:
            await context.workspace.view_file(ViewFile(context.assignment.directory, path, lines=1))
        except NotFoundError:
            return False
    return True
