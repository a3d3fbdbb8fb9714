"""Takes one `Step` from standard input, in the folder that is its argument, and prints the answer."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import msgspec

from roost_harness.review import branches, files
from roost_harness.workspace.git import Git, legible
from roost_vm.errors import RoostError
from roost_vm.link.messages import review


def take(step: review.Step, git: Git) -> None:
    match step:
        case review.Look():
            return
        case review.StartBranch():
            branches.start(git, step.name)
        case review.Discard():
            files.discard(git, step.files)
        case review.Commit():
            files.commit(git, step)
        case review.Push():
            branches.push(git, step.version)
    subprocess.run(["sync", "-f", git.root], check=False)


def main() -> None:
    signal.signal(signal.SIGHUP, lambda *_: sys.exit("It was cut off."))  # Unwinds, and so unlocks the index.
    home = Path.home()
    environment = {**os.environ, "PATH": f"{home}/.local/bin:{os.environ['PATH']}", "GIT_TERMINAL_PROMPT": "0"}
    step = msgspec.json.decode(sys.stdin.buffer.read(), type=review.Step)
    try:
        git = Git.around(home / os.path.expanduser(sys.argv[1]), environment)
        take(step, git)
        sys.stdout.buffer.write(msgspec.json.encode(branches.describe(git)))
    except (RoostError, OSError) as error:
        code = error.code if isinstance(error, RoostError) else RoostError.code
        refusal = review.Refusal(code, legible(str(error))[: review.MAX_REFUSAL_CHARS])
        sys.stdout.buffer.write(msgspec.json.encode(refusal))
        sys.exit(review.REFUSED)


if __name__ == "__main__":
    main()
