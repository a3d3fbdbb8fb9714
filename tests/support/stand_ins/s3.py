"""S3 and STS on loopback, with the faults that MinIO cannot be made to show."""

import base64
import zlib

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

CREDENTIALS = """<AssumeRoleResponse><AssumeRoleResult><Credentials>
<AccessKeyId>lent</AccessKeyId><SecretAccessKey>lent</SecretAccessKey><SessionToken>lent</SessionToken>
</Credentials></AssumeRoleResult></AssumeRoleResponse>"""


def refuse(status, code):
    return web.Response(status=status, text=f"<Error><Code>{code}</Code></Error>", content_type="application/xml")


class FaultyS3:
    """Each download or conditional write takes the next of `faults`. `refusals` has a status and code by method."""

    def __init__(self):
        self.objects, self.faults, self.refusals = {}, [], {}

    async def handle(self, request):
        body = await request.read()
        if refusal := self.refusals.get(request.method):
            return refuse(*refusal)
        match request.method:
            case "POST":
                return web.Response(text=CREDENTIALS)
            case "PUT":
                return self._put(request, body)
            case "DELETE":
                self.objects.pop(request.path, None)
                return web.Response(status=204)
        if "list-type" in request.query:
            return web.Response(text="<ListBucketResult/>")
        return await self._get(request)

    def _put(self, request, body):
        if "If-None-Match" in request.headers:
            if self.faults:
                return refuse(*self.faults.pop(0))
            if request.path in self.objects:
                return refuse(412, "PreconditionFailed")
        self.objects[request.path] = body
        return web.Response()

    async def _get(self, request):
        data, fault = self.objects[request.path], self.faults.pop(0) if self.faults else None
        checksum = base64.b64encode(zlib.crc32(data).to_bytes(4)).decode()
        response = web.StreamResponse(headers={"x-amz-checksum-crc32": checksum, "Content-Length": str(len(data))})
        await response.prepare(request)
        await response.write({None: data, "garbled": data[::-1], "cut": data[: len(data) // 2]}[fault])
        if fault == "cut":
            request.transport.close()
        return response


@pytest.fixture
async def faulty_s3(monkeypatch):
    pytest.importorskip("boto3")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    service, app = FaultyS3(), web.Application()
    app.router.add_route("*", "/{path:.*}", service.handle)
    async with TestServer(app) as listening:
        keys = {"s3_access_key": "own", "s3_secret_key": "own"}
        service.settings = {"s3_bucket": "bucket", "s3_endpoint": f"http://127.0.0.1:{listening.port}"} | keys
        yield service
