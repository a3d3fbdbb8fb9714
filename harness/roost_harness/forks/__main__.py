"""What the host runs: `record ID`, `survey ID` and `pack ID VERSION` in a fork, and `merge LABEL HOW` in its source."""

import os
import sys
import tempfile
from pathlib import Path

import msgspec

from roost_harness.forks import baseline, merging, parcel
from roost_harness.forks.survey import survey
from roost_vm.errors import RoostError

CHANGED = "The fork has changed since you looked at it. Look again, and then merge."


def run(home: Path, arguments: list[str]) -> object:
    match arguments:
        case ["record", fork_id]:
            baseline.record(home, fork_id)
        case ["survey", fork_id]:
            return survey(home, baseline.load(home, fork_id)).view()
        case ["pack", fork_id, version]:
            if (work := survey(home, baseline.load(home, fork_id))).view().version != version:
                raise RoostError(CHANGED)
            parcel.write(home, work, sys.stdout.buffer)
        case ["merge", label, how]:
            (home / baseline.FOLDER).mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=home / baseline.FOLDER) as parts:
                work = parcel.read(sys.stdin.buffer, Path(parts))
                return merging.merge(home, work, Path(parts), label, keep_both=how == "keep-both")
    return None


def main() -> None:
    try:
        if answer := run(Path(os.environ["HOME"]).resolve(), sys.argv[1:]):
            sys.stdout.buffer.write(msgspec.json.encode(answer))
    except (RoostError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
