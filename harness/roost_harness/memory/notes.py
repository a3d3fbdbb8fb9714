"""Reading one note as people save it, and writing one."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import yaml

from roost_vm import decoding

MAX_FRONT_MATTER_CHARS = 64 * 1024

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_CODE_OR_LINK = re.compile(r"^ *(```|~~~).*?^ *\1|`[^`\n]+`|\[\[([^\[\]\n]+)\]\]", re.DOTALL | re.MULTILINE)
_ACCENTS = re.compile("[\u0300-\u036f\u200b\ufeff]")
_SEPARATORS = re.compile(r"[\s_\u2010-\u2015-]+")
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # Every value stays text: `no` is a name, `010` an id.


def fold(text: str) -> str:
    """Text without its letter case and accents, for comparing."""
    return text.lower() if text.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))


def key(name: str) -> str:
    """What two spellings of one id have in common: `Zoë Adams` and `zoe-adams.md` are the same note."""
    return _SEPARATORS.sub("-", fold(name.strip()).removesuffix(".md"))


def decode(data: bytes) -> str:
    """Text with Unix line ends."""
    return decoding.decode(data).replace("\r\n", "\n").replace("\r", "\n")


def link_target(inside: str) -> str:
    """The id in `id#heading|label`. In a table the bar is escaped."""
    return inside.partition("|")[0].removesuffix("\\").partition("#")[0].strip()


@dataclass(frozen=True)
class Note:
    path: str
    """From the top of memory."""
    text: str

    @property
    def name(self) -> str:
        """The id that the note's place gives it."""
        return name_of(self.path)

    @cached_property
    def _front(self) -> re.Match[str] | None:
        return _FRONT_MATTER.match(self.text[:MAX_FRONT_MATTER_CHARS])

    @property
    def body(self) -> str:
        return self.text[self._front.end() :] if self._front else self.text

    @cached_property
    def _parsed(self) -> tuple[Mapping[str, object], str | None]:
        if not self._front:
            unclosed = self.text.lstrip().startswith("---")
            return {}, "its front matter has no closing `---` line" if unclosed else "it has no front matter"
        try:
            fields = yaml.load(self._front[1].replace("\u00a0", " ").expandtabs(2), _Loader)
        except yaml.YAMLError as error:
            return {}, f"its front matter is not valid YAML ({getattr(error, 'problem', error)})"
        if not isinstance(fields, dict):
            return {}, "its front matter is not lines of `name: value`"
        return {str(name).lower(): value for name, value in fields.items()}, None

    @property
    def fields(self) -> Mapping[str, object]:
        return self._parsed[0]

    @property
    def flaw(self) -> str | None:
        """Why the front matter could not be read. The note still works, under its file's name."""
        return self._parsed[1]

    def field(self, name: str) -> str:
        value = self.fields.get(name)
        return value.strip().strip("“”‘’") if isinstance(value, str) else ""

    def listed(self, name: str) -> list[str]:
        value = self.fields.get(name)
        items = value if isinstance(value, list) else self.field(name).split(",")
        return [item.strip().strip("“”‘’") for item in items if isinstance(item, str) and item.strip()]

    @property
    def title(self) -> str:
        heading = re.match(r"\s*# +(.+)", self.body)
        return heading[1].strip() if heading else self.field("title") or self.name

    @cached_property
    def links(self) -> list[str]:
        """The ids that it links to, outside code, each once."""
        found = (link_target(match[2]) for match in _CODE_OR_LINK.finditer(self.text) if match[2])
        return list(dict.fromkeys(filter(None, found))) if "[[" in self.text else []


def name_of(path: str) -> str:
    folder, _, file = path.rpartition("/")
    return folder.rpartition("/")[2] if is_index(path) else file[: -len(".md")]


def is_note(path: str) -> bool:
    return path.lower().endswith(".md")


def is_index(path: str) -> bool:
    return path.lower().endswith("/index.md")


def compose(note_id: str, kind: str, body: str, aliases: list[str] | None = None, **more: object) -> str:
    fields = {"id": note_id, "type": kind, "aliases": aliases or [], **more}
    front = yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, default_flow_style=None, width=1_000_000)
    return f"---\n{front}---\n{body.strip()}\n"
