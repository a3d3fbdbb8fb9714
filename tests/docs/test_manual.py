"""The manual against the repository: its links, the paths and commands it names, and the pages that the code names."""

import re
import shlex
import subprocess
from pathlib import Path

import click
import pytest

from roost_server.cli.main import roost

ROOT = Path(__file__).parents[2]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md"))]
SOURCES = ["server", "vm", "harness", "web/src", "web/build", "tests", "scripts", "deploy"]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return FENCED.sub("", page.read_text())


def links(page):
    """The file and the anchor of each link or picture that stays in the repository."""
    text = re.sub(r"`[^`]*`", "", prose(page))
    for target in re.findall(r'(?:\]\(|src=")([^)"]+)', text):
        if not re.match(r"[a-z]+:", target):
            file, _, anchor = target.partition("#")
            yield (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(file, anchor):
    return file.exists() and (not anchor or anchor in anchors(file))


@each_page
def test_links_lead_somewhere(page):
    assert [link for link in links(page) if not leads_somewhere(*link)] == []


def test_the_readme_lists_every_page():
    readme = ROOT / "README.md"
    assert {*ROOT.glob("docs/**/*.md")} - {file for file, _ in links(readme)} == set()


@each_page
def test_the_paths_that_a_page_names_exist(page):
    """A path starts at the top of the repository, or at a package. A bare `x/y.py` may start at any folder."""
    text = page.read_text()
    tops = "|".join([*SOURCES, "web", "docs", "roost_server", "roost_vm", "roost_harness"])
    named = re.findall(rf"(?<![\w/.-])(?:{tops})/[\w./*-]*[\w/*]|(?<=`)[\w/]+\.(?:py|tsx?)(?=`)", text)
    bases = [ROOT, ROOT / "server", ROOT / "vm", ROOT / "harness"]

    def exists(path):
        anywhere = (found for source in SOURCES for found in (ROOT / source).rglob(path))
        return any(any(base.glob(path)) for base in bases) or any(anywhere)

    assert [path for path in named if not exists(path)] == []


def test_the_pages_that_the_code_names_exist():
    search = ["grep", "-rIoE", "--exclude-dir=static", "--exclude-dir=__pycache__", r"\bdocs/[a-z/-]+\.md(#[a-z-]+)?"]
    found = subprocess.run([*search, *SOURCES, "Dockerfile", "compose.yaml"], cwd=ROOT, capture_output=True, text=True)
    assert found.returncode == 0, found.stderr
    named = {line: line.rpartition(":")[2].partition("#") for line in found.stdout.splitlines()}
    assert [line for line, (file, _, anchor) in named.items() if not leads_somewhere(ROOT / file, anchor)] == []


def parse(command, words, parent=None):
    """Raise a usage error unless the command has these subcommands and options. Nothing runs."""
    context = click.Context(command, parent, **command.context_settings)
    _, rest, _ = command.make_parser(context).parse_args(list(words))
    if isinstance(command, click.Group):
        _, child, rest = command.resolve_command(context, rest)
        parse(child, rest, context)
    elif rest:
        context.fail(f"Too many arguments: {rest}")


@each_page
def test_roost_accepts_the_examples(page):
    for language, block in FENCED.findall(page.read_text()):
        for line in re.findall(r"(?:^ *|[|=]\S* |/bin/)roost (.*)", block, re.MULTILINE) if language == "sh" else []:
            parse(roost, shlex.split(line, comments=True))


async def test_the_reference_lists_the_routes_that_a_server_has(ada):
    paths = (await ada.get("/api/v1/openapi.json"))["paths"]
    served = {f"{method.upper()} {path.removeprefix('/api/v1')}" for path in paths for method in paths[path]}
    assert set(re.findall(r"^\| `([A-Z]+ \S+)`", (ROOT / "docs/reference/routes.md").read_text(), re.M)) == served
