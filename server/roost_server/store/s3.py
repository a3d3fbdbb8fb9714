"""Objects in S3. Each prefix is reached with short-lived credentials that are good for that prefix alone."""

import contextlib
import json
import shutil
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, NamedTuple

from roost_server.store.objects import Entry, Objects
from roost_server.store.settings import StoreSettings
from roost_vm.errors import NotFoundError, RoostError, UnavailableError
from roost_vm.link.messages.fleet import ChunkAccess

try:
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError
except ImportError:
    raise RoostError("The setting s3_bucket needs roost's `s3` extra: pip install '.[s3]'.") from None

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

CREDENTIAL_SECONDS = 3600
RENEW_BEFORE_SECONDS = 600
MAX_CLIENTS = 32


class ScopedCredentials(NamedTuple):
    access_key: str
    secret_key: str
    session_token: str
    expires_at: float


class S3Store:
    def __init__(self, settings: StoreSettings, clock: Callable[[], float] = time.time) -> None:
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
        bucket = f"arn:{self._sts.meta.partition}:s3:::{self._settings.s3_bucket}"
        statements = [
            {
                "Effect": "Allow",
                "Action": ["s3:GetObject", "s3:PutObject", *(["s3:DeleteObject"] if may_delete else [])],
                "Resource": f"{bucket}/{root}*",
            },
            {
                "Effect": "Allow",
                "Action": "s3:ListBucket",
                "Resource": bucket,
                "Condition": {"StringLike": {"s3:prefix": f"{root}*"}},
            },
        ]
        asked_at = self._clock()
        with _failures():
            given = self._sts.assume_role(
                RoleArn=self._settings.s3_role_arn,
                RoleSessionName="roost",
                DurationSeconds=CREDENTIAL_SECONDS,
                Policy=json.dumps({"Version": "2012-10-17", "Statement": statements}),
            )["Credentials"]
        expires_at = asked_at + CREDENTIAL_SECONDS
        return ScopedCredentials(given["AccessKeyId"], given["SecretAccessKey"], given["SessionToken"], expires_at)

    def _client(self, root: str) -> "S3Client":
        with self._lock:
            client, expires_at = self._clients.get(root, (None, 0.0))
        if client is None or expires_at - self._clock() < RENEW_BEFORE_SECONDS:
            scoped = self.credentials(root)
            with self._lock:
                client = self._session.client(
                    "s3",
                    endpoint_url=self._settings.s3_endpoint,
                    config=self._config,
                    aws_access_key_id=scoped.access_key,
                    aws_secret_access_key=scoped.secret_key,
                    aws_session_token=scoped.session_token,
                )
                self._clients[root] = (client, scoped.expires_at)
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
        with _failures(), self._client().get_object(Bucket=self._bucket, Key=self._root + key)["Body"] as body:
            shutil.copyfileobj(body, into)

    def put(self, key: str, source: IO[bytes], *, replace: bool = True) -> bool:
        with _failures():
            client = self._client()
            try:
                if replace:
                    client.put_object(Bucket=self._bucket, Key=self._root + key, Body=source)
                else:
                    client.put_object(Bucket=self._bucket, Key=self._root + key, Body=source, IfNoneMatch="*")
            except ClientError as error:
                if _code(error) in ("PreconditionFailed", "ConditionalRequestConflict"):
                    return False
                raise
        return True

    def delete(self, key: str) -> None:
        with _failures():
            self._client().delete_object(Bucket=self._bucket, Key=self._root + key)

    def clear(self, prefix: str = "") -> None:
        for entry in self.entries(prefix):
            self.delete(entry.key)


def _code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


@contextlib.contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if _code(error) == "NoSuchKey":
            raise NotFoundError("S3 has no such object.") from None
        raise UnavailableError(
            f"S3 refused {error.operation_name} ({_code(error)}). Check the s3_* settings."
        ) from None
    except BotoCoreError as error:
        raise UnavailableError(f"S3 cannot be reached ({type(error).__name__}). Check the s3_* settings.") from None
