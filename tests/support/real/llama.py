"""A real provider: llama-server on loopback, with a small instruction-tuned model."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import aiohttp
import pytest

from roost_server.settings import cache_dir
from tests.support.common.programs import conda_program
from tests.support.common.server import free_port
from tests.support.common.waiting import eventually

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT_TOKENS = 8192
TEMPLATE = """\
{%- for message in messages -%}
<|im_start|>{{ 'user' if message.role == 'tool' else message.role }}
{% if message.role == 'tool' %}<tool_response>{{ message.content }}</tool_response>
{%- else %}{{ message.content or '' }}{% endif -%}
{%- if loop.first and tools %}
Tools:{% for tool in tools %} {{ tool.function.name }}{% endfor %}{% endif -%}
{%- for call in message.tool_calls or [] -%}
<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>
{%- endfor -%}
<|im_end|>
{% endfor -%}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif -%}
"""


def _tensors(path):
    """Read a safetensors file of bfloat16, which is the upper half of a float32."""
    import numpy

    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            first, last = (start + offset for offset in entry["data_offsets"])
            halves = numpy.frombuffer(data[first:last], numpy.uint16)
            yield name, (halves.astype(numpy.uint32) << 16).view(numpy.float32).reshape(entry["shape"])


def _describe(writer, config, tokenizer):
    writer.add_context_length(CONTEXT_TOKENS)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([3 if token in special else 1 for token in tokens])
    writer.add_token_merges(
        [each if isinstance(each, str) else " ".join(each) for each in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def weights():
    """The model in llama.cpp's format, downloaded and converted on first use."""
    target = cache_dir() / "test-programs" / "smollm2-135m-instruct.gguf"
    if target.exists():
        return target
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    gguf, hub = pytest.importorskip("gguf"), pytest.importorskip("huggingface_hub")
    folder = Path(hub.snapshot_download(MODEL, allow_patterns=["config.json", "tokenizer.json", "model.safetensors"]))
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(draft := target.with_suffix(f".{os.getpid()}"), "llama")
    _describe(writer, config, json.loads((folder / "tokenizer.json").read_text()))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in _tensors(folder / "model.safetensors"):
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp pairs neighbouring rows for the rotary embedding, where the original pairs a head's halves.
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        writer.add_tensor(names.get_name(name, (".weight",)), tensor.astype("float16") if tensor.ndim > 1 else tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return draft.replace(target)


@pytest.fixture
async def llama_url(tmp_path):
    program, port = conda_program("llama.cpp=*=cpu*", "llama-server"), free_port()
    (template := tmp_path / "template.jinja").write_text(TEMPLATE)
    argv = [program, "--offline", "--host", "127.0.0.1", "--port", port, "--model", weights(), "--jinja"]
    argv += [
        "--chat-template-file",
        template,
        "--ctx-size",
        CONTEXT_TOKENS,
        "--parallel",
        1,
        "--temp",
        0,
        "--threads",
        1,
    ]
    with (tmp_path / "llama.log").open("wb") as log:
        process = await asyncio.create_subprocess_exec(
            *map(str, argv), stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )

    async def ready():
        assert process.returncode is None, (tmp_path / "llama.log").read_text()
        try:
            async with aiohttp.request("GET", f"http://127.0.0.1:{port}/health") as response:
                return response.status == 200
        except aiohttp.ClientError:
            return False

    try:
        await eventually(ready, 300)
        yield f"http://127.0.0.1:{port}"
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()
