"""Memory's folders, and the README that explains them to the agent and the user."""

TYPES = {
    "entities/people": "person",
    "entities/projects": "project",
    "comms/chat": "chat",
    "comms/email": "email",
    "comms/meetings": "meeting",
    "workstreams/active": "workstream",
    "workstreams/completed": "workstream",
    "workstreams/someday": "workstream",
    "knowledge/facts": "fact",
    "knowledge/procedures": "procedure",
    "knowledge/preferences": "preference",
    "knowledge/decisions": "decision",
    "timeline/raw": "turn",
    "timeline/hourly": "summary",
    "timeline/daily": "summary",
    "timeline/weekly": "summary",
    "timeline/monthly": "summary",
}
"""Each folder, and the `type` of its notes."""

TRANSCRIPTS = ("comms/chat/", "comms/email/", "timeline/raw/")
"""These quote what was said, so brackets in them need not be links."""

README = """\
---
id: README
type: guide
aliases: []
format: 1
---
# Memory

This folder, `/memory`, is what the agent knows of its user. It is a git repository of Markdown notes, and it outlives
the machine. Search it (`memory search WORDS`, or grep) before asking what the user may have said already. When you
learn something that will matter again, write it down at once. Changes are committed at the end of each turn.

| Folder | Holds |
|---|---|
| `entities/people`, `entities/projects` | One note for each |
| `knowledge/facts`, `procedures`, `preferences`, `decisions` | One subject to a note |
| `workstreams/active`, `completed`, `someday` | Work that spans conversations. Its `status` is its folder's name |
| `comms/chat`, `email`, `meetings` | One note to a thread. Chats and handled mail are filed for you |
| `timeline/raw`, `hourly`, `daily`, `weekly`, `monthly` | What happened. Recorded and summarised for you |

Entities and knowledge say what is true now: when something changes, rewrite the note. Events belong in the timeline.
Never write down a password or a token.

Every note starts like this. Its `id` is its file's name, and is used once in the whole vault.

```
---
id: ada-lovelace
type: person
aliases: [Ada]
---
```

The types are person, project, fact, procedure, preference, decision, workstream, chat, email and meeting.

Link with `[[id]]` or `[[id|label]]`. A link looks for `id.md`, then `id/index.md`, then an alias. When a note grows
long, `memory promote ID` moves it to `id/index.md`, and its parts can go beside it. `memory backlinks ID` shows what
links to a note, and `memory check` finds broken links, duplicate ids and wrong statuses.
"""
