"""Running git on the notes, without the user's own configuration or hooks."""

import os
import subprocess
from pathlib import Path

from roost_vm.errors import RoostError


class Git:
    def __init__(self, root: Path) -> None:
        self.root = root

    def __call__(self, *arguments: str, author: str | None = None, given: bytes = b"", fine: int = 0) -> bytes:
        """Return its output, or raise its complaint if it ends with a status other than 0 or `fine`."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C"}
        environment |= {"GIT_DIR": str(self.root / ".git"), "GIT_WORK_TREE": str(self.root)}
        if author:
            environment |= {"GIT_AUTHOR_NAME": author, "GIT_AUTHOR_EMAIL": "user@roost.invalid"}
        command = ["git", "-C", str(self.root), "-c", f"core.hooksPath={os.devnull}", *arguments]
        try:
            done = subprocess.run(command, env=environment, input=given, capture_output=True)
        except FileNotFoundError:
            raise RoostError("Memory needs git, which is not installed in this machine.") from None
        if done.returncode not in (0, fine):
            lines = (done.stderr or done.stdout).decode(errors="replace").strip().splitlines() or [""]
            # The remote helper's own sentence says more than git's report of it.
            own = [line.removeprefix("memory: ") for line in lines if line.startswith("memory: ")]
            raise RoostError(own[0] if own else f"git failed in {self.root}: {' '.join(lines[:3])}")
        return done.stdout
