"""Writing a file that the user's programs may be reading."""

import os
from pathlib import Path


def write_file(path: Path, text: str, mode: int = 0o644) -> Path:
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
        file.write(text)
        os.fchmod(file.fileno(), mode)
    return draft.replace(path)
