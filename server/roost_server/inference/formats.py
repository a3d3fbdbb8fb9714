"""The wire formats, each as a row of data: its endpoints, what may pass on a shared key, and how it is metered."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from roost_server.inference import readings
from roost_server.inference.readings import Reading
from roost_vm.link.messages.providers import Api

Json = dict[str, Any]
_MODEL_IN_PATH = re.compile(r"(?<=^/v1beta/models/)[A-Za-z0-9][\w.-]{0,99}(?=:)", re.ASCII)
_COMMON_HEADERS = ("accept", "content-type", "user-agent", "x-stainless-")


@dataclass(frozen=True)
class Format:
    billed_paths: tuple[str, ...]
    """`MODEL` in one stands for a model's name."""
    free_paths: tuple[str, ...]
    """Screened like the billed ones, but not metered."""
    key_headers: tuple[str, ...]
    """The first is the usual one."""
    shared_headers: tuple[str, ...]
    """How the names begin of the headers that pass on a shared key."""
    limit_fields: tuple[str, ...]
    """Those that bound the answer."""
    fields: frozenset[str]
    """What passes, so that a field which a provider adds later is refused until someone has looked at it."""
    unsafe_fields: frozenset[str]
    """Of the request itself, and known to reach past one user."""
    references: frozenset[str]
    """Fields that name a stored object, at any depth."""
    storing_types: tuple[str, ...]
    fetching_types: tuple[str, ...]
    address_fields: frozenset[str]
    """They may hold only data. A server at home would fetch an address from inside its own network."""
    opaque: frozenset[str]
    """These hold the user's own JSON, in which any name may appear and none means anything to the provider."""
    amend: Callable[[str, Json], None]
    """Changes a request for a shared key, given its path, in ways that leave the answer the same."""
    read_event: Callable[[bytes], Reading | None]
    read_document: Callable[[bytes], Reading]
    version: str = "/v1"
    """How every path begins."""
    fetching_fields: frozenset[str] = frozenset()
    """As `fetching_types`, where a tool is named by its field."""

    def is_billed(self, path: str) -> bool:
        return _generic(path) in self.billed_paths

    def is_inference(self, method: str, path: str) -> bool:
        if method == "POST":
            return _generic(path) in (*self.billed_paths, *self.free_paths)
        listing = rf"{self.version}/models(/[A-Za-z0-9][\w.:@-]{{0,99}})?"
        return method == "GET" and bool(re.fullmatch(listing, path, re.ASCII))


def model_in(path: str) -> str:
    """Only Gemini's format names it there."""
    return found[0] if (found := _MODEL_IN_PATH.search(path)) else ""


def _generic(path: str) -> str:
    return _MODEL_IN_PATH.sub("MODEL", path)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _in_both_cases(text: str) -> frozenset[str]:
    """Google reads `fileData` and `file_data` alike."""
    return _names(text) | _names(re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", text))


def _amend_messages(_: str, request: Json) -> None:
    # Claude Code names its last message here to learn why a cache was missed.
    request.pop("diagnostics", None)


def _amend_chat(_: str, request: Json) -> None:
    request.pop("store", None)
    if request.get("stream"):  # Without this the stream has no count, and reasoning would not show in an estimate.
        options = request.get("stream_options")
        request["stream_options"] = (options if isinstance(options, dict) else {}) | {"include_usage": True}


def _amend_responses(path: str, request: Json) -> None:
    if path == "/v1/responses":
        request["store"] = False  # The default is to store.
    if request.get("background") is False:
        del request["background"]
    for item in items if isinstance(items := request.get("input"), list) else ():
        if not isinstance(item, dict):
            continue
        if item.get("id") and not (item.get("type") or item.get("role")):
            item["type"] = "item_reference"  # What the provider takes it for.
        elif item.get("type") == "reasoning" and not (item.get("encrypted_content") or item.get("content")):
            item.pop("id", None)  # The provider would look its content up by that.


MESSAGES = Format(
    billed_paths=("/v1/messages",),
    free_paths=("/v1/messages/count_tokens",),
    key_headers=("x-api-key", "authorization"),
    shared_headers=(*_COMMON_HEADERS, "anthropic-", "x-app", "x-claude-"),
    limit_fields=("max_tokens",),
    fields=_names("""
        cache_control compaction context_management fallbacks inference_geo max_tokens messages metadata model
        output_config output_format safeguards server_timeout_minutes service_tier speed stop_sequences stream system
        temperature thinking tool_choice tools top_k top_p"""),
    unsafe_fields=_names("mcp_servers resumption"),
    references=_names("container container_id file_id file_ids memory_store_id previous_message_id skill_id thread"),
    storing_types=("code_execution", "container_upload"),
    fetching_types=("web_fetch_", "mcp_toolset", "url"),
    address_fields=frozenset(),
    opaque=_names("input input_examples input_schema schema"),
    amend=_amend_messages,
    read_event=readings.messages_event,
    read_document=readings.messages_document,
)

CHAT_COMPLETIONS = Format(
    billed_paths=("/v1/chat/completions",),
    free_paths=(),
    key_headers=("authorization",),
    shared_headers=(*_COMMON_HEADERS, "http-referer", "x-title"),
    limit_fields=("max_completion_tokens", "max_tokens"),
    # The last two lines are not OpenAI's: Ollama, vLLM, llama.cpp and OpenRouter take them.
    fields=_names("""
        frequency_penalty function_call functions logit_bias logprobs max_completion_tokens max_tokens messages metadata
        model moderation n parallel_tool_calls prediction presence_penalty prompt_cache_key prompt_cache_options
        prompt_cache_retention reasoning_effort response_format safety_identifier seed service_tier stop stream
        stream_options temperature tool_choice tools top_logprobs top_p user verbosity
        cache_control chat_template_kwargs enable_thinking include_reasoning min_p reasoning repeat_penalty
        repetition_penalty thinking top_k usage"""),
    unsafe_fields=_names("id_slot"),
    # A template is a program for the server to run, and vLLM has also taken one from among `chat_template_kwargs`.
    references=_names("audio chat_template file_id"),
    storing_types=(),
    fetching_types=("web_search", "web_fetch", "openrouter:", "mcp"),
    address_fields=_names("audio_url file_data image_url video_url"),
    opaque=_names("logit_bias metadata parameters schema"),
    amend=_amend_chat,
    read_event=readings.chat_event,
    read_document=readings.openai_document,
)

RESPONSES = Format(
    billed_paths=("/v1/responses", "/v1/responses/compact"),
    free_paths=("/v1/responses/input_tokens",),
    key_headers=("authorization",),
    shared_headers=(*_COMMON_HEADERS, "openai-beta", "originator", "session-id", "session_id", "x-codex-turn-state"),
    limit_fields=("max_output_tokens",),
    fields=_names("""
        client_metadata context_management image include input instructions max_output_tokens max_tool_calls metadata
        model moderation parallel_tool_calls personality prompt_cache_key prompt_cache_options prompt_cache_retention
        reasoning safety_identifier service_tier store stream stream_options temperature text tool_choice tools
        top_logprobs top_p truncation user"""),
    unsafe_fields=_names("background background_options conversation prompt"),
    references=_names("""
        comparison_response_id connector_id container container_id file_id file_ids previous_response_id server_url
        skill_id tunnel_id vector_store_ids"""),
    storing_types=("code_interpreter", "container_", "file_search", "item_reference"),
    fetching_types=("web_search",),
    address_fields=_names("file_url image_url video_url"),
    opaque=_names("arguments client_metadata metadata output_schema parameters schema"),
    amend=_amend_responses,
    read_event=readings.responses_event,
    read_document=readings.openai_document,
)

GEMINI = Format(
    version="/v1beta",
    billed_paths=("/v1beta/models/MODEL:generateContent", "/v1beta/models/MODEL:streamGenerateContent"),
    free_paths=("/v1beta/models/MODEL:countTokens",),
    key_headers=("x-goog-api-key",),
    shared_headers=(*_COMMON_HEADERS, "x-goog-api-client"),
    limit_fields=("maxOutputTokens", "max_output_tokens"),
    fields=_in_both_cases("""
        contents generateContentRequest generationConfig safetySettings serviceTier systemInstruction toolConfig
        tools"""),
    unsafe_fields=frozenset(),
    references=_in_both_cases("cachedContent fileData fileSearch mcpServers retrieval"),
    storing_types=(),
    fetching_types=(),
    fetching_fields=_in_both_cases("googleMaps googleSearch googleSearchRetrieval urlContext"),
    address_fields=frozenset(),
    opaque=_in_both_cases("args parameters parametersJsonSchema response responseJsonSchema responseSchema"),
    amend=lambda _path, _request: None,
    read_event=readings.gemini_event,
    read_document=readings.gemini_document,
)

FORMATS: dict[Api, Format] = {
    "anthropic": MESSAGES,
    "openai": CHAT_COMPLETIONS,
    "openai-responses": RESPONSES,
    "gemini": GEMINI,
}
UNSAFE_FIELDS = frozenset().union(*(each.unsafe_fields | each.references for each in FORMATS.values()))
