"""Finding the skills and the instructions that apply to a folder. These functions block."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from roost_harness.text import headline
from roost_harness.workspace.files import read_text
from roost_vm.link.messages.agent_workspace import Instructions

MAX_SKILLS = 200
MAX_SKILL_BYTES = 56_000
MAX_INSTRUCTIONS_BYTES = 32_000
MAX_DESCRIPTION_CHARS = 1024
SKILL_FOLDERS = (".claude/skills", ".agents/skills", "skills")
"""Under the home folder. A project's own skills are in the first two."""
INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
"""In each folder, the first of these that says anything counts."""
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    folder: Path
    body: str


def find_skills(shared: Sequence[Path], home: Path, directory: Path) -> dict[str, Skill]:
    """Where names clash, the project's skill wins over the user's, and the user's over the shared one."""
    roots = [*shared, *(home / name for name in SKILL_FOLDERS)]
    if directory != home:
        roots += (directory / name for name in SKILL_FOLDERS[:2])
    skills = {}
    for root in roots:
        for path in sorted(root.glob("*/SKILL.md"))[:MAX_SKILLS]:
            with contextlib.suppress(OSError):
                if path.is_file():
                    skill = parse_skill(path.parent, read_text(path, MAX_SKILL_BYTES))
                    skills[skill.name] = skill
    return dict(list(skills.items())[-MAX_SKILLS:])


def parse_skill(folder: Path, text: str) -> Skill:
    """A skill with missing or broken front matter is named after its folder and described by its first words."""
    front = _FRONT_MATTER.match(text)
    fields = _fields(front[1]) if front else {}
    body = text[front.end() if front else 0 :].strip()
    name = headline(fields.get("name") or folder.name.encode("utf-8", "replace").decode(), 64)
    return Skill(name, headline(fields.get("description") or headline(body, 200), MAX_DESCRIPTION_CHARS), folder, body)


def _fields(front_matter: str) -> dict[str, str]:
    with contextlib.suppress(yaml.YAMLError, RecursionError):
        if isinstance(loaded := yaml.load(front_matter, yaml.BaseLoader), dict):
            return {name: value for name, value in loaded.items() if isinstance(value, str)}
    # Descriptions often hold an unquoted colon, which YAML refuses.
    return dict(re.findall(r"^(name|description):[ \t]*(.*)$", front_matter, re.MULTILINE))


def find_instructions(home: Path, directory: Path) -> list[Instructions]:
    """Those of the home folder, and of each folder down to `directory`."""
    folders = dict.fromkeys([home, *reversed(directory.parents), directory])
    return list(dict.fromkeys(filter(None, map(_instructions_in, folders))))


def _instructions_in(folder: Path) -> Instructions | None:
    for path in (folder / name for name in INSTRUCTION_FILES):
        with contextlib.suppress(OSError):
            if path.is_file() and (text := read_text(path, MAX_INSTRUCTIONS_BYTES).strip()):
                cut = "\n[The file goes on.]" if path.stat().st_size > MAX_INSTRUCTIONS_BYTES else ""
                return Instructions(str(path), text + cut)
    return None
