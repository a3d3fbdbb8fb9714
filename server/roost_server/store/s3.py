"""Objects in S3. Where there is STS, each prefix is reached with short-lived credentials good for it alone."""

import contextlib
import io
import json
import secrets
import shutil
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from roost_server.store.objects import Entry, Objects
from roost_server.store.settings import StoreSettings
from roost_vm.errors import NotFoundError, RoostError, UnavailableError
from roost_vm.link.messages.fleet import ChunkAccess

try:
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.parsers import ResponseParserError
    from urllib3.exceptions import HTTPError
except ImportError:
    raise RoostError("The setting s3_bucket needs roost's `s3` extra: pip install '.[s3]'.") from None

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

CREDENTIAL_SECONDS = 3600
RENEW_BEFORE_SECONDS = 600
MAX_CLIENTS = 32
RETRY_SECONDS = (0.2, 1)
"""Before each repeat of what botocore does not repeat: a download that broke off, and a write that met a conflict."""
ANY_ROLE = "arn:aws:iam::000000000000:role/roost"
"""STS demands one, and MinIO ignores it."""
NO_CONDITIONS = "This S3 service lacks conditional writes, which roost needs. Use one with them, such as AWS or MinIO."


class RefusedError(UnavailableError):
    """The service is there, and will give the same answer again."""


class ScopedCredentials(NamedTuple):
    access_key: str
    secret_key: str
    session_token: str
    expires_at: float


def session_policy(partition: str, sts_host: str, bucket: str, root: str, may_delete: bool) -> list[object]:
    arn = f"arn:{partition}:s3:::{bucket}"
    actions = ["s3:GetObject", "s3:PutObject", *(["s3:DeleteObject"] if may_delete else [])]
    below_root = {"StringLike": {"s3:prefix": f"{root}*"}}
    statements: list[object] = [
        {"Effect": "Allow", "Action": actions, "Resource": f"{arn}/{root}*"},
        {"Effect": "Allow", "Action": "s3:ListBucket", "Resource": arn, "Condition": below_root},
    ]
    if ".amazonaws." in sts_host:  # The bucket may have a KMS key. Other stores refuse actions that they do not know.
        use_key, through_s3 = ["kms:Decrypt", "kms:GenerateDataKey"], {"StringLike": {"kms:ViaService": "s3.*"}}
        statements.append({"Effect": "Allow", "Action": use_key, "Resource": "*", "Condition": through_s3})
    return statements


class S3Store:
    def __init__(self, settings: StoreSettings, clock: Callable[[], float] = time.time) -> None:
        self.uses_own_key = False
        """Whether STS refused while no role was set. Such a key stays in this process, and is never lent."""
        self._settings = settings
        self._clock = clock
        self._lock = threading.Lock()  # boto3's sessions are not thread-safe; its clients are
        self._clients: OrderedDict[str, tuple[S3Client, float]] = OrderedDict()
        self._config = Config(connect_timeout=5, read_timeout=30, retries={"total_max_attempts": 2})
        self._session = boto3.Session(settings.s3_access_key, settings.s3_secret_key, region_name=settings.s3_region)
        try:
            self._sts = self._session.client("sts", endpoint_url=settings.s3_endpoint, config=self._config)
        except ValueError:
            raise RoostError("The setting s3_endpoint must be a URL, such as https://s3.example.com.") from None

    def under(self, prefix: str) -> Objects:
        root = self.root_of(prefix)
        return _S3Objects(lambda: self._client(root), self._settings.s3_bucket or "", root)

    def root_of(self, prefix: str) -> str:
        return f"{self._settings.s3_prefix.strip('/')}/{prefix}/".lstrip("/")

    def credentials(self, root: str, may_delete: bool = True) -> ScopedCredentials:
        sts, bucket = self._sts.meta, self._settings.s3_bucket or ""
        statements = session_policy(sts.partition, urlsplit(sts.endpoint_url).netloc, bucket, root, may_delete)
        asked_at = self._clock()
        with _failures():
            given = self._sts.assume_role(
                RoleArn=self._settings.s3_role_arn or ANY_ROLE,
                RoleSessionName="roost",
                DurationSeconds=CREDENTIAL_SECONDS,
                Policy=json.dumps({"Version": "2012-10-17", "Statement": statements}),
            )["Credentials"]
        expires_at = asked_at + CREDENTIAL_SECONDS
        return ScopedCredentials(given["AccessKeyId"], given["SecretAccessKey"], given["SessionToken"], expires_at)

    def check(self, prefix: str) -> None:
        """Do once, below `prefix`, all that roost does in the bucket, or raise what is wrong."""
        objects, key = self.under(prefix), f"check-{secrets.token_hex(8)}"
        objects.put(key, io.BytesIO(b"roost"), replace=False)
        try:
            objects.get(key, io.BytesIO())
            objects.entries()
        finally:
            objects.delete(key)

    def _keys(self, root: str) -> ScopedCredentials | None:
        try:
            keys = self.credentials(root)
        except RefusedError:
            if self._settings.s3_role_arn:
                raise
            keys = None
        self.uses_own_key = keys is None
        return keys

    def _client(self, root: str) -> "S3Client":
        with self._lock:
            client, expires_at = self._clients.get(root, (None, 0.0))
        if client is None or expires_at - self._clock() < RENEW_BEFORE_SECONDS:
            keys = self._keys(root)
            with self._lock:
                client = self._session.client(
                    "s3",
                    endpoint_url=self._settings.s3_endpoint,
                    config=self._config,
                    aws_access_key_id=keys and keys.access_key,
                    aws_secret_access_key=keys and keys.secret_key,
                    aws_session_token=keys and keys.session_token,
                )
                self._clients[root] = (client, keys.expires_at if keys else self._clock() + CREDENTIAL_SECONDS)
                if len(self._clients) > MAX_CLIENTS:
                    self._clients.popitem(last=False)
        return client


def lent_objects(access: ChunkAccess) -> Objects:
    """The objects that another process's `S3Store.credentials` are good for."""
    session = boto3.Session(access.access_key, access.secret_key, access.session_token, access.region)
    config = Config(connect_timeout=5, read_timeout=60, retries={"total_max_attempts": 4})
    client = session.client("s3", endpoint_url=access.endpoint, config=config)
    return _S3Objects(lambda: client, access.bucket, access.root)


class _S3Objects:
    def __init__(self, client: Callable[[], "S3Client"], bucket: str, root: str) -> None:
        self._client = client
        self._bucket = bucket
        self._root = root

    def entries(self, prefix: str = "") -> list[Entry]:
        with _failures():
            pages = (
                self._client()
                .get_paginator("list_objects_v2")
                .paginate(Bucket=self._bucket, Prefix=self._root + prefix)
            )
            found = (item for page in pages for item in page.get("Contents", ()))
            return [Entry(item["Key"].removeprefix(self._root), item["LastModified"].timestamp()) for item in found]

    def get(self, key: str, into: IO[bytes]) -> None:
        for _ in _attempts(into):
            with _failures():
                body = self._client().get_object(Bucket=self._bucket, Key=self._root + key)["Body"]
            # Entering `body` itself would give the raw stream, whose length and checksum nothing checks.
            with contextlib.closing(body), contextlib.suppress(BotoCoreError, HTTPError):
                shutil.copyfileobj(body, into)
                into.truncate()
                return
        raise UnavailableError("A download from S3 did not arrive whole, several times over. Try again.")

    def put(self, key: str, source: IO[bytes], *, replace: bool = True) -> bool:
        with _failures():
            client = self._client()
            for _ in _attempts(source):
                try:
                    if replace:
                        client.put_object(Bucket=self._bucket, Key=self._root + key, Body=source)
                    else:
                        client.put_object(Bucket=self._bucket, Key=self._root + key, Body=source, IfNoneMatch="*")
                    return True
                except ClientError as error:
                    if _status(error) == 412:
                        return False
                    if _status(error) == 501 and not replace:
                        raise RefusedError(NO_CONDITIONS) from None
                    if _status(error) != 409:  # Another request got in the way, and may have stored nothing.
                        raise
                    conflict = _code(error)
        raise UnavailableError(f"S3 did not store an object ({conflict}). Try again.")

    def delete(self, key: str) -> None:
        with _failures():
            self._client().delete_object(Bucket=self._bucket, Key=self._root + key)

    def clear(self, prefix: str = "") -> None:
        for entry in self.entries(prefix):
            self.delete(entry.key)


def _attempts(file: IO[bytes]) -> Iterator[None]:
    """Each starts where `file` stood at first."""
    start = file.tell()
    yield
    for seconds in RETRY_SECONDS:
        time.sleep(seconds)
        file.seek(start)
        yield


def _code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code") or str(_status(error))


def _status(error: ClientError) -> int:
    return error.response["ResponseMetadata"]["HTTPStatusCode"]


@contextlib.contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        code, status = _code(error), _status(error)
        if code == "NoSuchKey":
            raise NotFoundError("S3 has no such object.") from None
        passing = (status >= 500 and status != 501) or status == 429 or code == "Throttling"
        kind, advice = (UnavailableError, "Try again.") if passing else (RefusedError, "Check the s3_* settings.")
        raise kind(f"S3 refused {error.operation_name} ({code}). {advice}") from None
    except ResponseParserError:
        raise RefusedError("What answers at s3_endpoint is neither S3 nor STS. Check the s3_* settings.") from None
    except BotoCoreError as error:
        raise UnavailableError(f"S3 cannot be reached ({type(error).__name__}). Check the s3_* settings.") from None
