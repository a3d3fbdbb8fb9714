"""HTML as Markdown for a model to read.

Each page is converted in a process of its own, with limits: a small one can spell a table of a billion cells.
"""

import json
import re
import resource
import subprocess
import sys
from typing import NamedTuple

MAX_TEXT_CHARS = 4_000_000
MAX_MEMORY_BYTES = 512 * 1024 * 1024
MAX_CPU_SECONDS = 10


class Document(NamedTuple):
    title: str
    text: str


def read_html(html: str, base_url: str | None = None) -> Document:
    """This blocks."""
    given = json.dumps([html, base_url]).encode()
    done = subprocess.run([sys.executable, "-P", __file__], input=given, stdout=subprocess.PIPE)
    if done.returncode:
        return Document("", "[This HTML could not be turned into text. It may be too complex.]")
    return Document(*json.loads(done.stdout))


def _convert(html: str, base_url: str | None) -> Document:
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    options = ConversionOptions(
        base_url=base_url,
        compact_tables=True,
        hidden_content="reachable",
        inline_data_media="alt_text_only",
        strip_tags=["b", "strong", "i", "em"],  # Their marks would split a code or a secret that is to be masked.
        exclude_selectors=["svg", "iframe"],
        preprocessing=PreprocessingOptions(enabled=False),
    )
    result = convert(html, options)
    text = re.sub(r"\A---\n(.+\n)+?---\n", "", result.content or "").strip()  # The head's fields.
    cut = "\n\n[Part of this HTML is left out.]" if result.warnings or len(text) > MAX_TEXT_CHARS else ""
    return Document(result.metadata.document.title or "", text[:MAX_TEXT_CHARS] + cut)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))
    json.dump(_convert(*json.load(sys.stdin)), sys.stdout)
