"""The models that are reached through the openai SDK. Importing this takes seconds: see `lazy_model`."""

import re
from collections.abc import Callable
from typing import Any

import httpx2
import msgspec
import openai

from roost_harness.connection import TIMEOUT, broken
from roost_harness.contract import ModelError, Prompt, Show
from roost_harness.estimates import with_usage
from roost_harness.failures import explain
from roost_harness.openai_apis import chat, responses
from roost_vm.link.messages.agent_events import Reply

_LIMIT = r"max_(completion_|output_)?tokens|output tokens|(in|for) the (completion|output)"
_DISPENSABLE = {
    "max_completion_tokens": _LIMIT,
    "max_output_tokens": _LIMIT,
    "stream_options": r"stream_options",
    "include": r"(?i)encrypted.content",
}
"""Fields that a request can do without, and the words with which a server refuses each or its value."""


class _OpenAiModel:
    _path: str
    _body_of: Callable[[Prompt], dict[str, Any]]
    _reader: type[chat.ChatReader | responses.ResponsesReader]

    def __init__(self, base_url: str, api_key: str, http: httpx2.AsyncClient) -> None:
        # The loop retries, so that the user sees it happen and mid-stream failures are covered too.
        self._client = openai.AsyncOpenAI(
            base_url=f"{base_url}/v1", api_key=api_key, max_retries=0, timeout=TIMEOUT, http_client=http
        )
        self._left_out: set[str] = set()

    async def reply(self, prompt: Prompt, show: Show) -> Reply:
        reader = self._reader(prompt.model)
        try:
            async with await self._open(self._body_of(prompt)) as stream:
                async for event in stream:
                    for delta in reader.feed(event):
                        await show(delta)
        except openai.APIStatusError as error:
            raise explain(error.status_code, {"error": error.body}, error.response.headers) from None
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            raise broken(error) from None
        except openai.APIError as error:
            raise explain(200, {"error": error.body}, {}) from None
        except ValueError:
            raise ModelError("The model sent an event that is not JSON.", "retry") from None
        return with_usage(reader.finish(), prompt)

    async def _open(self, body: dict[str, Any]) -> openai.AsyncStream[object]:
        """No list says how long an answer each model allows, or which fields its server knows. Its refusal does."""
        while True:
            body = {name: value for name, value in body.items() if name not in self._left_out}
            try:
                # The typed methods would walk the whole history in Python at every step, and build a model per event.
                return await self._client.post(
                    self._path,
                    cast_to=object,
                    content=msgspec.json.encode(body),
                    options={"headers": {"Content-Type": "application/json"}},
                    stream=True,
                    stream_cls=openai.AsyncStream[object],
                )
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                refused = {name for name, words in _DISPENSABLE.items() if re.search(words, error.message)}
                if refused.isdisjoint(body):
                    raise
                self._left_out |= refused


class ChatModel(_OpenAiModel):
    _path = "/chat/completions"
    _body_of = staticmethod(chat.request_body)
    _reader = chat.ChatReader


class ResponsesModel(_OpenAiModel):
    _path = "/responses"
    _body_of = staticmethod(responses.request_body)
    _reader = responses.ResponsesReader
