"""The model, reached through the anthropic SDK. Importing this takes seconds: see `lazy_model`."""

import json
from collections.abc import AsyncIterator, Mapping
from typing import Any

import anthropic
import httpx2
import msgspec

from roost_harness.connection import TIMEOUT, broken
from roost_harness.contract import ModelError, Prompt, Show
from roost_harness.estimates import with_usage
from roost_harness.failures import explain
from roost_harness.replies import ReplyBuilder
from roost_harness.thinking import thinking_fields
from roost_vm.link.messages.agent_events import Reply

_CACHED = {"type": "ephemeral"}


class AnthropicModel:
    def __init__(self, base_url: str, api_key: str, http: httpx2.AsyncClient) -> None:
        self._client = anthropic.AsyncAnthropic(
            base_url=base_url,
            api_key=api_key,
            # The loop retries, so that the user sees it happen and mid-stream failures are covered too.
            max_retries=0,
            timeout=TIMEOUT,
            http_client=http,
            open_telemetry=False,
        )

    async def reply(self, prompt: Prompt, show: Show) -> Reply:
        builder = ReplyBuilder(prompt.model)
        try:
            # `messages.create` would walk the whole history in Python at every step, and build a model per event.
            stream = await self._client.post(
                "/v1/messages",
                cast_to=object,
                content=msgspec.json.encode(request_body(prompt)),
                options={"headers": {"Content-Type": "application/json"}},
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            )
            async with stream:
                async for event in _events(stream.response):
                    if delta := builder.feed(event):
                        await show(delta)
        except anthropic.APIStatusError as error:
            raise explain(error.status_code, error.body, error.response.headers) from None
        except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
            raise broken(error) from None
        except ValueError:
            raise ModelError("The model sent an event that is not JSON.", "retry") from None
        return with_usage(builder.finish(), prompt)


async def _events(response: httpx2.Response) -> AsyncIterator[object]:
    """An event's kind is in its `event:` line, its data or both. The SDK's own reader drops one that lacks the line."""
    async for sent in anthropic.AsyncStream.raw_events(response):
        if sent.event == "ping" or sent.data.strip() in ("", "[DONE]"):
            continue
        try:
            data = json.loads(sent.data)
        except ValueError:
            if sent.event != "error":
                raise
            data = sent.data
        if sent.event == "error" or (isinstance(data, dict) and data.get("error")):
            raise explain(200, data, response.headers)
        yield {"type": sent.event} | data if isinstance(data, dict) else data


def request_body(prompt: Prompt) -> Mapping[str, Any]:
    body: dict[str, Any] = {
        "model": prompt.model,
        "max_tokens": prompt.reply_tokens,
        "stream": True,
        # One cache point after the system prompt, and one that follows the end of the history.
        "system": [{"type": "text", "text": prompt.system, "cache_control": _CACHED}],
        "cache_control": _CACHED,
        "messages": prompt.messages,
    }
    if prompt.tools:
        body["tools"] = prompt.tools
        if not prompt.may_call_tools:
            body["tool_choice"] = {"type": "none"}
    return body | thinking_fields(prompt.model, prompt.thinking, prompt.reply_tokens)
