"""Helpers for tests of memory."""

import subprocess

from roost_harness.memory.notes import compose


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@roost.invalid", "-c", "core.hooksPath=/dev/null"]
    return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def write_note(root, path, body="", kind="fact", aliases=(), **fields):
    file = root / path
    file.parent.mkdir(parents=True, exist_ok=True)
    note_id = fields.pop("id", file.parent.name if file.stem == "index" else file.stem)
    file.write_text(compose(note_id, kind, body, list(aliases), **fields))
    return file


async def saved_copy(server, user, folder):
    """Clone the user's saved memory from the bundle that the app offers."""
    link = await user.post("/api/v1/memory/downloads", {"format": "bundle"})
    folder.mkdir(parents=True)
    (folder / "bundle").write_bytes(await server.anonymous.get(link["url"]))
    git(folder, "clone", "--quiet", "--branch=main", "bundle", "memory")
    return folder / "memory"
