"""Egress settings, the operator's authority file, and the model endpoint for the host's own code."""

import ssl

import pytest

from roost_server.egress.trust import read_certificates
from roost_server.sections import load_settings
from roost_vm.errors import RoostError
from tests.support.clients.egress import MESSAGE
from tests.support.stand_ins.model import say


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("egress_policy", "closed", "allowlist"),
        ("egress_allow", "https://example.org", "no scheme"),
        ("upstreams", "git.corp=10.0.0.1:99999", "not a port"),
        ("inference_url", "localhost:8080", "https://"),
        ("inference_url", "http://localhost:8080/v1", "leave out /v1"),
        ("budget_tokens", "-1", "BUDGET_TOKENS"),
    ],
)
def test_a_bad_setting_is_named_with_its_fix(tmp_path, name, value, words):
    with pytest.raises(RoostError, match=words):
        load_settings({"ROOST_STATE_DIR": str(tmp_path), f"ROOST_{name.upper()}": value})


async def test_an_authority_file_is_read_however_it_was_saved_and_its_key_is_left_out(upstreams, tmp_path):
    pem, path = upstreams.ca_file.read_text(), tmp_path / "saved"
    for saved in (pem.replace("\n", " \r\n").encode("utf-8-sig"), pem.encode("utf-16"), ssl.PEM_cert_to_DER_cert(pem)):
        path.write_bytes(saved)
        assert read_certificates(path) == pem
    assert "PRIVATE" not in read_certificates(upstreams.certificate_file("a.test"))
    path.write_text(pem[:200])
    with pytest.raises(RoostError, match="no whole"):
        read_certificates(path)


@pytest.mark.e2e
async def test_the_sdk_on_the_host_is_screened_metered_and_held_to_the_budget(start_server, model):
    import anthropic  # Here, since the import takes seconds.

    server = await start_server(inference_url=model.url, anthropic_api_key=model.key, budget_tokens=10)
    ada = await server.user("ada")
    endpoint = await server.parts.inference.loopback.endpoint(ada.id)
    model.script(say("hello there"))
    async with anthropic.AsyncAnthropic(base_url=endpoint.base_url, api_key=endpoint.api_key) as client:
        with pytest.raises(anthropic.PermissionDeniedError):
            await client.messages.create(**MESSAGE, extra_body={"container": "c"})
        async with client.messages.stream(**MESSAGE) as stream:
            assert await stream.get_final_text() == "hello there"
        assert model.key in str(model.requests[0].headers)
        assert (await ada.get("/api/v1/usage"))["spent_tokens"] == 15
        with pytest.raises(anthropic.APIStatusError, match="budget") as spent:
            await client.messages.create(**MESSAGE)
        assert spent.value.status_code == 402

        await server.parts.remove_user(ada.id)
        with pytest.raises(anthropic.AuthenticationError):
            await client.messages.create(**MESSAGE)
