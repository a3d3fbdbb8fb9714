"""A task agent's own git worktree: making it, and removing it once that loses nothing."""

from dataclasses import replace

from roost_harness.text import clip
from roost_harness.toolbox.shell import describe, follow, start
from roost_harness.toolbox.tool import CallContext
from roost_vm.errors import RoostError
from roost_vm.link.messages.agent import derived_id
from roost_vm.link.messages.agent_events import Worktree

GIT_SECONDS = 900
MAX_OUTPUT_CHARS = 3_000
_ANSWER = "roost-answer\t"

# Nobody approved these commands, so the repository's hooks stay out of them.
_SHARED = r"""
set -eo pipefail
git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor=false "$@"; }
answer() { local IFS=$'\t'; printf '\nroost-answer\t%s\n' "$*"; exit; }
own() { git rev-parse --path-format=absolute --git-path "$1"; }
snapshot() (  # Prints the id of a tree with all that is here and not ignored. The real index stays as it is.
    set -e
    scratch=$(mktemp -d); trap 'rm -rf "$scratch"' EXIT
    [ ! -e "$(own index)" ] || cp -p "$(own index)" "$scratch/index"
    export GIT_INDEX_FILE=$scratch/index
    git -c advice.addEmbeddedRepo=false -c core.safecrlf=false add --all --ignore-errors || [ $? = 1 ]
    git write-tree
)
branch=roost/task-$TASK_NAME
last_branch() { echo "$(git rev-parse --path-format=absolute --git-common-dir)/roost-tasks/$TASK_NAME"; }
"""

# It appears whole or not at all, so one that was cut off can start over.
_MAKE = r"""
cd -P -- "${TASK_SOURCE/#\~/$HOME}" 2>/dev/null && top=$(git rev-parse --show-toplevel 2>/dev/null) || answer
git rev-parse --quiet --verify HEAD >/dev/null && ! [ "$top" -ef "$HOME" ] || answer
source=$PWD below=$(git rev-parse --show-prefix)
[ -z "$below" ] || ! git check-ignore --quiet . || answer
beside=$(dirname "$top")
if [ ! -w "$beside" ] || git -C "$beside" rev-parse 2>/dev/null; then beside=$HOME/worktrees; fi
target=${TASK_ROOT:-$beside/$(basename "$top")-task-$TASK_NAME}
cd "$top"
if [ ! -e "$target" ]; then
    earlier=$(cat "$(last_branch)" 2>/dev/null || echo "$branch")
    if from=$(git rev-parse --quiet --verify "refs/heads/$earlier"); then
        branch=$earlier files=$from
    else
        from=$(git rev-parse HEAD) files=$(snapshot)
    fi
    rm -rf "$target.partial"
    git worktree add --quiet --force --force --no-checkout --detach "$target.partial" "$from"
    cd "$target.partial"
    git read-tree --reset -u --no-recurse-submodules "$files"
    git reset --quiet
    given=$(snapshot)
    echo "$from $given" > "$(own roost-start)"
    sync -f .
    cd "$top"
    git worktree move --force "$target.partial" "$target"
    cd "$target"
    git switch --quiet "$branch" 2>/dev/null || git switch --quiet --create "$branch" || true
fi
mkdir -p "$target/$below"
answer "$source" "$target" "$target/${below%/}"
"""

_TIDY = r"""
cd -P -- "$TASK_ROOT" 2>/dev/null || answer gone
read -r from given < "$(own roost-start)"
on=$(git branch --show-current) head=$(git rev-parse HEAD) files=$(snapshot)
stays() { answer stays "$on" "$given" "$files" "$1"; }
has() { grep "$@" >/dev/null; }
status=$(git status --porcelain --ignored --untracked-files=all --ignore-submodules=none --no-renames)
if grep -v '^!! ' <<< "$status" | has .; then
    [ "$head $files" = "$from $given" ] && git diff --cached --quiet || stays "it has uncommitted changes"
fi
! grep -v '__pycache__/' <<< "$status" | has '^!! ' || stays "it has files that git ignores"
! git ls-files -v | has '^[a-zS]' || stays "git was told to overlook some of its files"
while IFS= read -rd '' entry; do
    [ -z "$(ls -A -- "${entry#*$'\t'}")" ] || stays "a submodule has files"
done < <(git ls-files --stage -z | grep -z ^160000)
! grep -v '^!! ' <<< "$status" | has '/"\?$' || stays "it has another repository inside"
[ "$on" ] || stays "it is on no branch"
for each in MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD BISECT_LOG rebase-merge rebase-apply modules locked; do
    [ ! -e "$(own $each)" ] || stays "git has unfinished business there ($each)"
done
note=$(last_branch) root=$PWD
cd "$(git rev-parse --path-format=absolute --git-common-dir)"
! { readlink /proc/[0-9]*/cwd || true; } | sed 's|$|/|' | has -F "$root/" || stays "a program is running in it"
git worktree remove --force "$root"
if [ ! -e "$note" ] && [ "$(git rev-parse --quiet --verify "refs/heads/$branch")" = "$from" ]; then
    if [ "$(git for-each-ref --contains "$from" refs/heads refs/remotes | wc -l)" -gt 1 ]; then
        git branch --quiet --delete --force "$branch" || true
    fi
fi
if git show-ref --quiet --verify "refs/heads/$on"; then mkdir -p "${note%/*}"; echo "$on" > "$note"; else on=; fi
answer removed "$on" "$given" "$files"
"""


async def make(context: CallContext, source: str) -> Worktree | None:
    """For the task that this call starts. None if `source` has no branches that two agents could fight over."""
    name = derived_id(context.assignment.key, context.key)[:8]
    if not (answer := await _run(context, _MAKE, name, source, "")):
        return None
    real_source, root, directory = answer
    return Worktree(name, real_source, root, directory.removesuffix("/"))


async def make_again(context: CallContext, worktree: Worktree) -> None:
    """From the branch that the task left, or else from its source as that is now."""
    if not await _run(context, _MAKE, worktree.name, worktree.source, worktree.root):
        raise RoostError(f"The task's worktree is gone, and so is the repository at {worktree.source}.")


async def tidy(context: CallContext, worktree: Worktree) -> str:
    """Remove it unless something would be lost, and tell the main agent where the task's work is."""
    try:
        answer = await _run(replace(context, key=f"{context.key}-tidy"), _TIDY, worktree.name, "", worktree.root)
    except RoostError as error:
        return f"The task's worktree {worktree.root} stays, since it could not be examined. {error}"
    match answer:
        case ["stays", branch, given, files, why]:
            return (
                f"The task's worktree {worktree.root} stays{f', on the branch {branch},' * bool(branch)} since {why}. "
                f"{_changes(given, files)} Once nothing there is needed, `git worktree remove --force` deletes it."
            )
        case ["removed", branch, given, files]:
            commits = f" It ended on the branch {branch}, which is kept." * bool(branch)
            return f"The task's worktree is removed. {_changes(given, files)}{commits}"
    return "The task's worktree was removed earlier."


def _changes(given: str, files: str) -> str:
    if given == files:
        return "The task changed no file that git sees."
    return (
        "The task's changes are NOT in your files. To bring them all, committed or not, run this at the top of the "
        f"repository: `git diff-tree -p --binary {given[:12]} {files[:12]} | git apply`."
    )


async def _run(context: CallContext, script: str, name: str, source: str, root: str) -> list[str]:
    variables = {"TASK_NAME": name, "TASK_SOURCE": source, "TASK_ROOT": root}
    await start(context, _SHARED + script, GIT_SECONDS, directory="~", environment=variables)
    result = describe(await follow(context, context.key))
    _, found, answer = result.output.rpartition(_ANSWER)
    if result.outcome != "ok" or not found:
        raise RoostError(f"git failed on the task's worktree:\n{clip(result.output, MAX_OUTPUT_CHARS)}")
    return line.split("\t") if (line := answer.partition("\n")[0]) else []
