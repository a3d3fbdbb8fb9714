"""Summarising a conversation that has grown too long for the model."""

from collections.abc import Awaitable, Callable, Iterator

import msgspec

from roost_harness import prompts
from roost_harness.contract import ModelError, Prompt, Said
from roost_harness.history import text_block
from roost_harness.text import clip, text_of
from roost_vm.link.messages.agent_events import Block, Compacted, Reply

DIGEST_CHARS = (300_000, 60_000, 8_000)
"""The sizes to try in turn when the history itself cannot be sent."""
DIGEST_BLOCK_CHARS = 4_000


async def compact(prompt: Prompt, request: Callable[[Prompt], Awaitable[Reply]], sendable: bool) -> Compacted:
    """`sendable` is false when the model has just refused `prompt` as it stands."""
    failure = ModelError("The conversation is too long, and the model gave no summary of it. Start a new one.")
    for candidate in _candidates(prompt, sendable):
        try:
            reply = await request(candidate)
            if reply.stop_reason == "tool_use" and candidate.tools:
                # Only now, since forbidding tools makes the provider read the whole history anew.
                reply = await request(msgspec.structs.replace(candidate, may_call_tools=False))
        except ModelError as error:
            if error.remedy != "compact":
                raise
            failure = error
            continue
        if reply.stop_reason in ("end_turn", "max_tokens") and (summary := text_of(reply.content)):
            return Compacted(summary, reply.usage)
    raise failure


def _candidates(prompt: Prompt, sendable: bool) -> Iterator[Prompt]:
    instruction = text_block(prompts.SUMMARIZE)
    if sendable:
        # The same start as the request before, so that it is read from the prompt cache.
        *earlier, last = prompt.messages
        ending = (
            [Said("user", [*last.content, instruction])] if last.role == "user" else [last, Said("user", [instruction])]
        )
        yield msgspec.structs.replace(prompt, messages=earlier + ending)
    digest = "\n\n".join(
        f"{said.role}: {line}" for said in prompt.messages for line in map(_plain, said.content) if line
    )
    for size in DIGEST_CHARS:
        messages = [Said("user", [text_block(clip(digest, size)), instruction])]
        yield msgspec.structs.replace(
            prompt, messages=messages, tools=[], thinking=None if prompt.thinking else prompt.thinking
        )


def _plain(block: Block) -> str:
    match block.get("type"):
        case "text":
            return str(block["text"])
        case "tool_use":
            return clip(f"[{block['name']}] {msgspec.json.encode(block['input']).decode()}", DIGEST_BLOCK_CHARS)
        case "tool_result":
            return clip(f"[result] {text_of(block['content'])}", DIGEST_BLOCK_CHARS)
        case "image":
            return "[an image]"
    return ""
