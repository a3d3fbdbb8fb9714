"""Memory inside a machine: Markdown notes in git, and the `memory` command."""
