"""What one event of a stream, or one whole answer, says about tokens, in each wire format.

Each function raises what msgspec does for data of the wrong shape. An event of another format gives None.
"""

from typing import Annotated, Any

import msgspec
from msgspec import Struct

_Count = Annotated[int, msgspec.Meta(ge=0, le=10**10)] | None


class Usage(Struct):
    """As Messages has it: the three kinds of input do not overlap."""

    type: str | None = None
    input_tokens: _Count = None
    output_tokens: _Count = None
    cache_creation_input_tokens: _Count = None
    cache_read_input_tokens: _Count = None
    iterations: "list[Usage] | None" = None


class Reading(Struct):
    model: str | None = None
    usage: Usage | None = None
    characters: int = 0
    """Of output."""
    final: bool = True
    """The count of output, if there is one, covers all that came before."""


class _Message(Struct):
    model: str | None = None
    usage: Usage | None = None


class _Delta(Struct):
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None


class _MessagesEvent(Struct):
    type: str = ""
    message: _Message | None = None
    delta: _Delta | None = None
    usage: Usage | None = None


def messages_event(data: bytes) -> Reading | None:
    event = msgspec.json.decode(data, type=_MessagesEvent)
    if event.type == "content_block_delta" and (delta := event.delta):
        return Reading(characters=len(delta.text or delta.thinking or delta.partial_json or ""))
    if event.type == "message_start" and event.message:
        return Reading(event.message.model, event.message.usage, final=False)
    if event.type == "message_delta":
        return Reading(usage=event.usage)
    return Reading() if event.type else None


def messages_document(data: bytes) -> Reading:
    message = msgspec.json.decode(data, type=_Message)
    return Reading(message.model, message.usage)


class _InputDetails(Struct):
    cached_tokens: _Count = None
    cache_write_tokens: _Count = None


class _OpenAiUsage(Struct):
    """Chat Completions says prompt and completion where Responses says input and output."""

    prompt_tokens: _Count = None
    prompt_tokens_details: _InputDetails | None = None
    completion_tokens: _Count = None
    input_tokens: _Count = None
    input_tokens_details: _InputDetails | None = None
    output_tokens: _Count = None
    total_tokens: _Count = None

    def apart(self) -> Usage:
        """Here the input includes what was cached. Some servers count reasoning only in the total."""
        whole = self.prompt_tokens or self.input_tokens
        output = self.completion_tokens or self.output_tokens
        if not whole:
            return Usage(output_tokens=output)
        details = self.prompt_tokens_details or self.input_tokens_details or _InputDetails()
        read = min(details.cached_tokens or 0, whole)
        written = min(details.cache_write_tokens or 0, whole - read)
        output = max(output or 0, (self.total_tokens or 0) - whole)
        return Usage(None, whole - read - written, output, written, read)


class _Answer(Struct):
    model: str | None = None
    usage: _OpenAiUsage | None = None

    def reading(self, characters: int = 0, final: bool = True) -> Reading:
        return Reading(self.model, self.usage.apart() if self.usage else None, characters, final)


class _Function(Struct):
    arguments: Any = None


class _Call(Struct):
    function: _Function | None = None


class _ChatDelta(Struct):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None

    def characters(self) -> int:
        calls = (str(call.function.arguments or "") for call in self.tool_calls or () if call.function)
        texts = (self.content, self.reasoning_content or self.reasoning, self.refusal, *calls)
        return sum(len(text) for text in texts if text)


class _Choice(Struct):
    delta: _ChatDelta | None = None
    finish_reason: str | None = None


class _Chunk(_Answer):
    choices: list[_Choice] | None = None


def chat_event(data: bytes) -> Reading | None:
    chunk = msgspec.json.decode(data, type=_Chunk)
    if chunk.choices is None and chunk.usage is None:
        return None
    choices = chunk.choices or []
    characters = sum(choice.delta.characters() for choice in choices if choice.delta)
    return chunk.reading(characters, final=not characters or any(choice.finish_reason for choice in choices))


def openai_document(data: bytes) -> Reading:
    return msgspec.json.decode(data, type=_Answer).reading()


class _ResponsesEvent(Struct):
    type: str = ""
    delta: str | None = None
    response: _Answer | None = None


def responses_event(data: bytes) -> Reading | None:
    event = msgspec.json.decode(data, type=_ResponsesEvent)
    if event.response:
        return event.response.reading(final=event.type not in ("response.created", "response.in_progress"))
    return Reading(characters=len(event.delta or "")) if event.type.startswith("response.") else None


class _GeminiUsage(Struct, rename="camel"):
    prompt_token_count: _Count = None
    cached_content_token_count: _Count = None
    tool_use_prompt_token_count: _Count = None
    candidates_token_count: _Count = None
    thoughts_token_count: _Count = None

    def apart(self) -> Usage:
        """The prompt includes what was cached, and the candidates leave out the thoughts."""
        whole = (self.prompt_token_count or 0) + (self.tool_use_prompt_token_count or 0)
        read = min(self.cached_content_token_count or 0, whole)
        return Usage(None, whole - read, (self.candidates_token_count or 0) + (self.thoughts_token_count or 0), 0, read)


class _Part(Struct, rename="camel"):
    text: str | None = None
    function_call: Any = None


class _Content(Struct):
    parts: list[_Part] = []


class _Candidate(Struct, rename="camel"):
    content: _Content | None = None
    finish_reason: str | None = None


class _Generated(Struct, rename="camel"):
    candidates: list[_Candidate] = []
    usage_metadata: _GeminiUsage | None = None
    model_version: str | None = None


def gemini_event(data: bytes) -> Reading | None:
    chunk = msgspec.json.decode(data, type=_Generated)
    if not (chunk.candidates or chunk.usage_metadata):
        return None
    parts = (part for each in chunk.candidates if each.content for part in each.content.parts)
    characters = sum(len(part.text or str(part.function_call or "")) for part in parts)
    usage = chunk.usage_metadata.apart() if chunk.usage_metadata else None
    return Reading(chunk.model_version, usage, characters, final=all(each.finish_reason for each in chunk.candidates))


def gemini_document(data: bytes) -> Reading:
    return gemini_event(data) or Reading()
