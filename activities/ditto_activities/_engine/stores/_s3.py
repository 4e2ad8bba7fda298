"""Artifacts in an S3 bucket. The endpoint, region and credentials come from the AWS_* variables."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from obstore import exceptions
from obstore.store import S3Store

from ditto_runtime import DittoError

from ._artifacts import CHUNK_BYTES, MARKER, unavailable
from ._outages import watchdog

# S3 takes 10,000 parts, so an artifact can have 78 GiB.
PART_BYTES = 8 << 20

_PASSING_STATUSES = ("408", "409", "429")

# Without one of these sets, obstore would ask the EC2 metadata address, which nobody configured.
_CREDENTIALS = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    ("AWS_METADATA_ENDPOINT",),
)


class Bucket:
    """Errors never quote the server's reply, which can hold the access key and the signature."""

    def __init__(self, url: str) -> None:
        parts = re.fullmatch(r"s3://([A-Za-z0-9][\w.-]*)(?:/([^?#]*))?", url, re.ASCII)
        if parts is None:
            raise DittoError(
                "INVALID_INPUT",
                "An S3 URL is s3://BUCKET or s3://BUCKET/PREFIX. Keys and the endpoint go in AWS_* variables.",
            )
        self._name = parts[1]
        _require_credentials()
        endpoint = _endpoint()
        try:
            self._store = S3Store(
                self._name,
                prefix=(parts[2] or "").strip("/") or None,
                config={"endpoint": endpoint} if endpoint else None,
                client_options={
                    # An operator who wrote an http:// endpoint has chosen to do without TLS.
                    "allow_http": endpoint.startswith("http://"),
                    "connect_timeout": "5s",
                    "read_timeout": "60s",
                    # This spans a whole download, and the default of 30 s would cut a large one short.
                    "timeout": "6h",
                },
                # Temporal retries the activity. One more try here covers a pooled connection gone stale.
                retry_config={"max_retries": 1},
            )
        except (exceptions.BaseError, ValueError):
            raise DittoError(
                "INVALID_INPUT",
                "The S3 settings are invalid. Check the URL's prefix and the AWS_* variables.",
            ) from None

    async def write(self, name: str, data: bytes | Iterator[bytes]) -> None:
        body = data if isinstance(data, bytes) else _off_the_loop(data)
        async with self._request():
            await self._store.put_async(name, body, chunk_size=PART_BYTES, max_concurrency=2)

    async def create(self, name: str, data: bytes) -> None:
        async with self._request():
            with suppress(exceptions.AlreadyExistsError):
                await self._store.put_async(name, data, mode="create")

    async def read(self, name: str, sink: Callable[[bytes], object]) -> bool:
        async with self._request():
            with _unless_missing():
                response = await self._store.get_async(name)
                async for chunk in response.stream(min_chunk_size=CHUNK_BYTES):
                    await asyncio.to_thread(sink, bytes(chunk))
                return True
        return False

    async def modified(self, name: str) -> float | None:
        async with self._request():
            with _unless_missing():
                return (await self._store.head_async(name))["last_modified"].timestamp()
        return None

    async def list(self, folder: str) -> AsyncIterator[tuple[str, int, float]]:
        pages = aiter(self._store.list(folder))
        while True:
            async with self._request():
                page = await anext(pages, None)
            if page is None:
                return
            for found in page:
                yield found["path"].rpartition("/")[2], found["size"], found["last_modified"].timestamp()

    async def delete(self, name: str) -> None:
        async with self._request():
            with _unless_missing():
                await self._store.delete_async(name)

    @asynccontextmanager
    async def _request(self) -> AsyncIterator[None]:
        """A large transfer may take hours, so it is given up only when the server no longer answers a probe."""
        try:
            async with asyncio.timeout(None) as deadline:
                with watchdog(self._is_alive, lambda: deadline.reschedule(0)):
                    yield
        except (exceptions.BaseError, OSError) as error:
            cause, retryable = _diagnose(error)
            raise unavailable(f"The S3 bucket {self._name} {cause}.", retryable=retryable) from None

    async def _is_alive(self) -> bool:
        try:
            with _unless_missing():
                await self._store.head_async(MARKER)
        except (exceptions.BaseError, OSError):
            return False
        return True


def _diagnose(error: Exception) -> tuple[str, bool]:
    text = str(error)
    if "NoSuchBucket" in text:
        return "does not exist. Create it, or check the artifacts URL", False
    if re.search("without LOCATION|PermanentRedirect|AuthorizationHeaderMalformed", text):
        return "is in another region. Set AWS_REGION", False
    denied = (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError)
    if isinstance(error, denied) or "403 Forbidden" in text:
        return "refused access. Check the AWS_* keys, and that they may get, put, list and delete", False
    if status := re.search(r"status code: (\d{3})", text):
        passes = status[1] in _PASSING_STATUSES or (status[1] >= "500" and status[1] != "501")
        if passes or "RequestTimeout" in text:
            return f"answered with HTTP {status[1]}. Check the server", True
        return (
            f"refused a request with HTTP {status[1]}. Check the artifacts URL and the AWS_* variables",
            False,
        )
    if "invalid peer certificate" in text:
        return "failed the TLS check. Check AWS_ENDPOINT_URL and the trusted certificates", False
    return "cannot be reached. Check the network, AWS_ENDPOINT_URL and the source of the credentials", True


@contextmanager
def _unless_missing() -> Iterator[None]:
    """Pass over a missing object. A missing bucket is also a 404, but is a fault."""
    try:
        yield
    except (FileNotFoundError, exceptions.NotFoundError) as error:
        if "NoSuchBucket" in str(error):
            raise


async def _off_the_loop(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    while chunk := await asyncio.to_thread(next, chunks, b""):
        yield chunk


def _require_credentials() -> None:
    anonymous = os.environ.get("AWS_SKIP_SIGNATURE", "").lower() in ("true", "1")
    if not anonymous and not any(all(map(os.environ.get, names)) for names in _CREDENTIALS):
        raise unavailable(
            "S3 needs credentials, and ~/.aws is not read. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            "or use an ECS or EKS role. For an EC2 instance role, set AWS_METADATA_ENDPOINT.",
            retryable=False,
        )


def _endpoint() -> str:
    """Return the configured endpoint, or nothing for AWS's own."""
    for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"):
        if (endpoint := os.environ.get(name)) is not None:
            if not re.fullmatch(r"https?://[^\s/]+\S*", endpoint):
                raise DittoError("INVALID_INPUT", f"{name} must be an http:// or https:// URL, or be unset.")
            return endpoint
    return ""
