"""Token counts for a reply whose server gave none. Without them no turn would reach its limit or be compacted."""

import math

import msgspec

from roost_harness.contract import Prompt
from roost_vm.link.messages.agent_events import Block, Reply, Usage

CHARS_PER_TOKEN = 4
PICTURE_CHARS = 6400


def with_usage(reply: Reply, prompt: Prompt) -> Reply:
    if reply.usage.context_tokens > reply.usage.output_tokens:
        return reply
    blocks = [*prompt.tools, *(block for said in prompt.messages for block in said.content)]
    asked, answered = len(prompt.system) + sum(map(_size, blocks)), sum(map(_size, reply.content))
    output = reply.usage.output_tokens or math.ceil(answered / CHARS_PER_TOKEN)
    return msgspec.structs.replace(reply, usage=Usage(math.ceil(asked / CHARS_PER_TOKEN), output))


def _size(block: Block) -> int:
    if block.get("type") == "tool_result":
        return sum(map(_size, block["content"]))
    return PICTURE_CHARS if block.get("type") == "image" else len(msgspec.json.encode(block))
