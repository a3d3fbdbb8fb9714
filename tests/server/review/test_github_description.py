"""roost and the stand-in for GitHub, each held to GitHub's own OpenAPI description, which npm has."""

import json
import re
import subprocess
import tarfile

import pytest
from aiohttp import web
from jsonschema import Draft4Validator

from roost_server.settings import cache_dir

pytestmark = pytest.mark.slow

PACKAGE = "@octokit/openapi@23.0.2"
PULLS = "/api/v1/pull-requests"


class Description:
    def __init__(self, whole):
        self.whole = whole

    def resolve(self, node):
        while "$ref" in node:
            _, _, kind, name = node["$ref"].split("/")
            node = self.whole["components"][kind][name]
        return node

    def operation(self, request):
        def fits(template):
            return re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template.replace("{branch}", ".+")), request.path)

        (template,) = filter(fits, self.whole["paths"])
        return self.whole["paths"][template][request.method.lower()]

    def content(self, node):
        return self.resolve(node)["content"]["application/json"]

    def assert_part_of(self, value, schema):
        """Each field that is there is described, and has the described type."""
        schema = self.resolve(schema)
        if value is None:
            assert schema["nullable"]
        elif isinstance(value, dict):
            for name, field in value.items():
                self.assert_part_of(field, schema["properties"][name])
        elif isinstance(value, list):
            for item in value:
                self.assert_part_of(item, schema["items"])
        else:
            Draft4Validator(schema).validate(value)


@pytest.fixture(scope="module")
def description():
    folder = cache_dir() / "test-programs" / re.sub(r"\W+", "-", PACKAGE).strip("-")
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.glob("*.tgz")):
        subprocess.run(["npm", "pack", "--silent", PACKAGE], cwd=folder, check=True)
    with tarfile.open(next(folder.glob("*.tgz"))) as archive:
        member = next(each for each in archive if each.name == "package/generated/api.github.com.json")
        return Description(json.load(archive.extractfile(member)))


async def test_the_requests_and_the_stand_in_s_answers_are_as_described(description, forge, ada, mend):
    forge.check_runs = [{"name": "test", "status": "queued", "conclusion": None, "html_url": "https://ci.test/1"}]
    forge.statuses = [{"context": "lint", "state": "success", "description": None, "target_url": "https://ci.test/2"}]
    await ada.refused("POST", PULLS, mend | {"title": "Mend", "base": "nowhere"})
    await ada.refused("POST", PULLS, mend | {"title": "Mend", "branch": "unpushed"})
    await ada.post(PULLS, mend | {"title": "Mend", "draft": True})
    forge.merged.add(1)
    await ada.get(PULLS, params=mend)
    used = set()
    for request, given, status, answer in forge.exchanges:
        operation = description.operation(request)
        used.add(operation["operationId"])
        parameters = {each["name"]: each["schema"] for each in map(description.resolve, operation["parameters"])}
        for name, value in request.query.items():
            description.assert_part_of(int(value) if value.isdigit() else value, parameters[name])
        if given:
            schema = description.content(operation["requestBody"])["schema"]
            description.assert_part_of(given, schema)
            assert given.keys() >= set(schema["required"])
        description.assert_part_of(answer, description.content(operation["responses"][str(status)])["schema"])
    assert used == {
        *("repos/get", "repos/get-branch", "pulls/list", "pulls/create"),
        *("checks/list-for-ref", "repos/get-combined-status-for-ref"),
    }


async def test_the_description_s_own_examples_are_understood(description, upstreams, server, ada):
    async def example(request):
        responses = description.operation(request)["responses"]
        status = min(responses)
        first = next(iter(description.content(responses[status])["examples"].values()))
        return web.json_response(description.resolve(first)["value"], status=int(status))

    await upstreams.serve(example, "api.acme.ghe.com")
    await server.restart(**upstreams.settings)
    await ada.put("/api/v1/secrets/work", {"value": "token", "kind": "github", "hosts": ["*.acme.ghe.com"]})
    remote = {"remote": "https://acme.ghe.com/octocat/Hello-World"}
    view = await ada.get(PULLS, params=remote | {"branch": "new-topic"})
    assert (view["pull_request"]["number"], view["pull_request"]["base"], view["checks_problem"]) == (
        1347,
        "master",
        "",
    )
    assert {each["name"]: each["state"] for each in view["checks"]} == {
        "continuous-integration/jenkins": "passed",
        "security/brakeman": "passed",
        "mighty_readme": "skipped",
    }
    opened = await ada.post(PULLS, remote | {"branch": "other", "title": "Mend"})
    assert opened["pull_request"]["url"] == "https://github.com/octocat/Hello-World/pull/1347"
