"""The figures of `make bench`: a table at the end of the run, and the same in bench.json."""

import json
import os
import platform
from pathlib import Path

import pytest
from rich.console import Console
from rich.table import Table

FIGURES = pytest.StashKey[list]()


@pytest.fixture
def report(request):
    """`report("echo p50, roost / ttyd", 1.2, "x", at_most=1.5)`. A missed target is shown, and fails nothing."""

    def add(name, value, unit="", *, at_most=None, at_least=None, note=""):
        target = f"≤ {at_most}" if at_most is not None else f"≥ {at_least}" if at_least is not None else ""
        met = (at_most is None or value <= at_most) and (at_least is None or value >= at_least) if target else None
        figure = {"area": request.path.stem.removeprefix("test_"), "name": name, "value": value, "unit": unit}
        request.config.stash.setdefault(FIGURES, []).append(figure | {"target": target, "met": met, "note": note})

    return add


def pytest_terminal_summary(terminalreporter, config):
    figures = config.stash.get(FIGURES, [])
    if not figures:
        return
    table = Table("Area", "Measure", "Value", "Target", "", "Note", box=None)
    for each in figures:
        value = f"{each['value']:.3g}" if abs(each["value"]) < 1000 else f"{each['value']:.0f}"
        verdict = {True: "met", False: "MISSED", None: ""}[each["met"]]
        table.add_row(each["area"], each["name"], f"{value} {each['unit']}", each["target"], verdict, each["note"])
    console = Console(width=180, markup=False)
    with console.capture() as capture:
        console.print(table)
    terminalreporter.write("\n" + capture.get())
    host = {"cores": os.cpu_count(), "machine": platform.machine(), "python": platform.python_version()}
    Path(config.rootpath, "bench.json").write_text(
        json.dumps({"version": 1, "host": host, "figures": figures}, indent=1)
    )
