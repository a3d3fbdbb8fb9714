"""Adds variables and read-only mounts to what runc is about to start.

It runs before each container, build step and `docker exec`, and so as a script with few imports:
amend.py ADDITIONS RUNC-ARGUMENT...
"""

import itertools
import json
import os
import sys

OPTIONS = ("rbind", "ro", "nosuid", "nodev")
"""The kernel refuses a mount that would be less strict than its source."""


def with_variables(environment: list[str], variables: dict[str, str], usual: str) -> list[str]:
    """A value of the container's own stays, unless it only names the `usual` bundle, as some base images do."""
    own = [each for each in environment if each not in (f"{name}={usual}" for name in variables)]
    names = {each.partition("=")[0] for each in own}
    return own + [f"{name}={value}" for name, value in variables.items() if name not in names]


def main(additions_text: str, *arguments: str) -> None:
    additions, options = json.loads(additions_text), dict(itertools.pairwise(arguments))
    with open(options.get("--process") or os.path.join(options["--bundle"], "config.json"), "r+") as file:
        described = json.load(file)
        process = described.get("process", described)
        process["env"] = with_variables(process.get("env") or [], additions["variables"], additions["usual"])
        if "mounts" in described:
            described["mounts"] += [
                {"destination": destination, "type": "bind", "source": source, "options": OPTIONS}
                for destination, source in additions["mounts"].items()
                if os.path.isdir(source)
            ]
        file.seek(0)
        file.write(json.dumps(described))
        file.truncate()


if __name__ == "__main__":
    main(*sys.argv[1:])
