"""Settings: one flat set of names, taken from flags, then `ROOST_*` variables, then `roost.toml`.

Each package declares its own in a struct, a section, and asks for it by type.
"""

import contextlib
import difflib
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from roost_vm.decoding import decode
from roost_vm.errors import RoostError

S = TypeVar("S", bound=msgspec.Struct)

FILE_NAME = "roost.toml"
PLAIN_VARIABLES = {"ANTHROPIC_API_KEY": "anthropic_api_key", "ANTHROPIC_WORKSPACE_ID": "anthropic_workspace_id"}
OTHER_VARIABLES = (
    *("ROOST_STATE_DIR", "ROOST_CACHE_DIR", "ROOST_URL", "ROOST_TOKEN", "ROOST_SKIP_APP"),
    *("ROOST_HOST_SOCKET", "ROOST_ROLE", "ROOST_CONVERSATION", "ROOST_TERMINAL", "ROOST_TOOLS_SOCKET"),
    *("ROOST_FORWARDED_AGENT", "ROOST_AT_PROMPT"),
)
"""Variables that mean something to roost and cannot stand in the file."""


class SettingError(RoostError):
    pass


class _Given(NamedTuple):
    value: object
    origin: str
    """The setting as its user wrote it, for errors."""


class Settings:
    def __init__(self, state_dir: Path, cache_dir: Path, sections: Iterable[msgspec.Struct]) -> None:
        self.state_dir = state_dir
        self.cache_dir = cache_dir
        self._sections: dict[type, Any] = {type(section): section for section in sections}

    def section(self, kind: type[S]) -> S:
        section: S = self._sections[kind]
        return section


def state_dir(environment: Mapping[str, str] = os.environ) -> Path:
    return _folder(environment, "ROOST_STATE_DIR", "XDG_STATE_HOME", ".local/state")


def cache_dir(environment: Mapping[str, str] = os.environ) -> Path:
    return _folder(environment, "ROOST_CACHE_DIR", "XDG_CACHE_HOME", ".cache")


def _folder(environment: Mapping[str, str], own: str, xdg: str, default: str) -> Path:
    if chosen := environment.get(own):
        return Path(chosen).expanduser().absolute()
    return Path(environment.get(xdg) or Path.home() / default) / "roost"


def read_settings(
    kinds: Iterable[type[msgspec.Struct]], flags: Mapping[str, object], environment: Mapping[str, str]
) -> Settings:
    """Check every given setting, or raise `SettingError` naming the first bad one. A flag of None is not given."""
    fields = {kind: msgspec.structs.fields(kind) for kind in kinds}
    names = [field.name for section in fields.values() for field in section]
    folder = state_dir(environment)
    given = dict(_from_file(folder / FILE_NAME, names)) | dict(_from_variables(environment, names))
    for name, value in flags.items():
        if name not in names:
            raise _unknown(name, name, names)
        if value is not None:
            given[name] = _Given(value, f"--{name.replace('_', '-')}")
    sections = []
    for kind, section in fields.items():
        values = {field.name: _convert(given[field.name], field.type) for field in section if field.name in given}
        try:
            sections.append(kind(**values))
        except ValueError as error:
            raise SettingError(str(error)) from None
    return Settings(folder, cache_dir(environment), sections)


def _from_variables(environment: Mapping[str, str], names: list[str]) -> Iterator[tuple[str, _Given]]:
    for variable, name in PLAIN_VARIABLES.items():
        if name in names and (value := environment.get(variable, "").strip()):
            yield name, _Given(value, variable)
    for variable, value in environment.items():
        if not variable.startswith("ROOST_") or variable in OTHER_VARIABLES or variable.startswith("ROOST_TEST_"):
            continue
        name = variable.removeprefix("ROOST_").lower()
        if name not in names:
            raise _unknown(variable, variable, [*(f"ROOST_{name.upper()}" for name in names), *OTHER_VARIABLES])
        if value.strip():
            yield name, _Given(value.strip(), variable)


def _from_file(path: Path, names: list[str]) -> Iterator[tuple[str, _Given]]:
    try:
        text = decode(path.read_bytes(), "utf-8", "strict")
        table = tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except FileNotFoundError:
        return
    except OSError as error:
        raise SettingError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise SettingError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        odd = next((char for char in text if char in "“”‘’\u00a0\u200b"), None)
        hint = f" It has the character U+{ord(odd):04X}; use plain quotes and spaces." if odd else ""
        hint = " Remove the ``` lines." if "```" in text else hint
        raise SettingError(f"{path} is not valid TOML: {error}.{hint}") from None
    for name, value in table.items():
        if name not in names:
            raise _unknown(name.lower().removeprefix("roost_"), f"{name} in {path}", names)
        yield name, _Given(value, f"{name} in {path}")


def _unknown(name: str, origin: str, names: list[str]) -> SettingError:
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0)[0]
    return SettingError(f"{origin} is not a setting. The nearest one is {nearest}.")


def _convert(given: _Given, kind: Any) -> object:
    """Text may also be JSON, a list with commas or lines, or yes and no."""
    readings = [given.value]
    if isinstance(text := given.value, str):
        if text.startswith(("[", "{")):
            with contextlib.suppress(msgspec.DecodeError):
                readings.insert(0, msgspec.json.decode(text))
        else:
            readings.append([item.strip() for item in re.split(r"[,\r\n]", text) if item.strip()])
            readings.append({"yes": "true", "on": "true", "no": "false", "off": "false"}.get(text.lower(), text))
    errors = []
    for reading in readings:
        try:
            return msgspec.convert(reading, kind, strict=False, dec_hook=_path)
        except msgspec.ValidationError as error:
            errors.append(str(error))
    raise SettingError(f"{given.origin} is not valid: {errors[0]}.{_choices(kind)}")


def _choices(kind: Any) -> str:
    info = msgspec.inspect.type_info(kind)
    options = info.types if isinstance(info, msgspec.inspect.UnionType) else (info,)
    values = [str(value) for each in options if isinstance(each, msgspec.inspect.LiteralType) for value in each.values]
    return f" Choose from {', '.join(values)}." if values else ""


def _path(kind: type, value: object) -> Path:
    if kind is Path and isinstance(value, str):
        return Path(value).expanduser()
    raise TypeError(f"Expected a path, got `{type(value).__name__}`")
