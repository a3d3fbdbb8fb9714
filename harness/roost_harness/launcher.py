"""Cloning and setting up the repository that a conversation starts from."""

import re

from roost_harness.text import clip
from roost_harness.toolbox.shell import describe, follow, start
from roost_harness.toolbox.tool import Desk
from roost_vm.errors import RoostError
from roost_vm.link.messages.agent_events import Prepared, Repository

LAUNCH_SECONDS = 1800
MAX_OUTPUT_CHARS = 3_000
_SHORTHAND = re.compile(r"[\w.-]+/[\w.-]+")
_ADDRESS = re.compile(r"(?:https://|ssh://(?:[\w.-]+@)?|[\w.-]+@)(?P<host>\w[\w.-]*)[:/](?P<path>[\w~][\w.~%+/-]*)")
_BAD_BRANCH = re.compile(r"^[-/]|[\x00-\x20~^:?*\[\\\x7f]|\.\.|@\{|//|[./]$")

# Each step can be repeated, and the clone appears whole or not at all, so a launch that was cut off can start over.
_SCRIPT = r"""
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
setup=$LAUNCH_SETUP
if [ -z "$setup" ] && [ -f .roost/setup ]; then
    if [ -x .roost/setup ]; then setup=.roost/setup; else setup="bash .roost/setup"; fi
fi
bash -c "$setup" || echo "The set-up command failed with status $?."
sync -f .
"""


def normalize(repository: Repository) -> Repository:
    """Check what a user typed, and spell the address as HTTPS, the only way out of a machine."""
    typed, branch = repository.url.strip().rstrip("/"), repository.branch.strip()
    if _SHORTHAND.fullmatch(typed):
        typed = f"https://github.com/{typed}"
    if not (address := _ADDRESS.fullmatch(typed)):
        raise RoostError(
            "The repository must be owner/name, an https:// address or an SSH address, with no password in it."
        )
    if _BAD_BRANCH.search(branch):
        raise RoostError(f"{branch!r} is not a valid branch name.")
    return Repository(f"https://{address['host']}/{address['path']}", branch, repository.setup)


def name_of(repository: Repository) -> str:
    return repository.url.rsplit("/", 1)[-1].removesuffix(".git").strip(".") or "repository"


async def launch(repository: Repository, desk: Desk) -> Prepared:
    """A failed clone fails the turn. A failed set-up is left for the model to mend."""
    directory = desk.assignment.directory
    environment = {
        "LAUNCH_DIRECTORY": directory,
        "LAUNCH_URL": repository.url,
        "LAUNCH_BRANCH": repository.branch,
        "LAUNCH_SETUP": repository.setup,
    }
    await start(desk, _SCRIPT, LAUNCH_SECONDS, directory="~", environment=environment)
    result = describe(await follow(desk, desk.key))
    output = clip(result.output, MAX_OUTPUT_CHARS)
    if result.outcome != "ok":
        raise RoostError(f"{repository.url} could not be cloned. If it is private, add a token in Settings.\n{output}")
    return Prepared(directory, output)
