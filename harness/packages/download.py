"""HTTP downloads, with retries, progress reports and checksum verification."""

import hashlib
import math
import os
import time
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any
lazy import ssl
lazy from email.utils import mktime_tz, parsedate_tz

lazy import requests
lazy import tenacity
lazy import truststore
lazy from urllib3.exceptions import HTTPError

from harness.cache.store import get_store
from harness.core import progress
from harness.core.concurrency import call_with_timeout
from harness.core.redaction import redact_secrets
from harness.errors import InvalidInputError, PackageNotFoundError, UnavailableError
from harness.settings import get_ca_bundle, get_setting

MAX_ATTEMPTS = 4
MAX_SIZE = 4 << 30
MAX_RETRY_AFTER_SECONDS = 120
MIN_BYTES_PER_SECOND = 1024
PARALLEL_DOWNLOADS = 8
_CHUNK_SIZE = 1 << 20


class TransientDownloadError(Exception):
    """A failure that may not recur on the next attempt."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def get_timeout() -> float:
    text = get_setting("XREPRO_TIMEOUT") or "20"
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise InvalidInputError(
        f"Invalid value '{text}' for XREPRO_TIMEOUT: must be a positive number of seconds."
    )


def create_tls_context() -> ssl.SSLContext:
    """Return a context that trusts the system's CA certificates and those of the configured bundle."""
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if bundle := get_ca_bundle():
        try:
            context.load_verify_locations(*((None, bundle) if os.path.isdir(bundle) else (bundle,)))
        except OSError as error:
            raise UnavailableError(
                f"Cannot load the CA bundle {bundle}: {error.strerror}.",
                "Set XREPRO_CA_BUNDLE to a PEM file.",
            ) from None
    return context


def compute_file_sha256(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def download_cached(name: str, sha256: str, size: int, list_urls: Callable[[], Iterable[str]]) -> Path:
    """Return the file with checksum `sha256`, from the cache or else from the first URL that serves it."""
    cached = get_store().lease_entry("downloads", sha256)
    if cached.exists() and compute_file_sha256(cached) != sha256:
        progress.report_notice(f"The cached copy of {name} is corrupt; downloading it again.")
        cached.unlink(missing_ok=True)
    return get_store().get_or_build(
        "downloads", sha256, lambda path: download_from_mirrors(list_urls(), path, name, sha256, size)
    )


def download_from_mirrors(urls: Iterable[str], destination: Path, name: str, sha256: str, size: int) -> None:
    messages = []
    for url in urls:
        try:
            return download_file(url, destination, name, sha256, size)
        except UnavailableError as error:
            messages.append(error.message)
    raise UnavailableError(
        "\n".join(messages), "Check the network, or set a mirror: `xrepro doctor` lists them."
    )


def download_file(url: str, destination: Path, name: str, sha256: str | None = None, size: int = 0) -> None:
    """Download `url` to `destination`. HTTP 404 and 410 raise PackageNotFoundError."""

    def compute_delay(state: tenacity.RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        return float(max(getattr(error, "retry_after", 0), 0.125 * 2**state.attempt_number))

    retry = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientDownloadError),
        stop=tenacity.stop_after_attempt(MAX_ATTEMPTS),
        wait=compute_delay,
        reraise=True,
    )
    try:
        # One repetition tells corruption in transit from a file that differs on the server.
        for _ in range(2):
            actual_sha256 = retry(_transfer_file, url, destination, name, size)
            if sha256 in (None, actual_sha256):
                return
        raise UnavailableError(f"its sha256 is {actual_sha256}, not the pinned {sha256}")
    except TransientDownloadError as error:
        error_type, cause = UnavailableError, f"{error} ({MAX_ATTEMPTS} attempts)"
    except UnavailableError as error:
        error_type, cause = type(error), error.message.rstrip(".")
    raise error_type(redact_secrets(f"Cannot download {name} from {url}: {cause}."))


def parse_retry_after(header: str, now: float) -> float:
    """Return the delay in seconds of a Retry-After header, which is a number or an HTTP date."""
    if header.strip().isdecimal():
        return float(header)
    try:
        date = parsedate_tz(header)
        return max(0.0, mktime_tz(date) - now) if date else 0.0
    except ValueError, OverflowError:
        return 0.0


@cache
def _open_session(ca_bundle: str | None) -> requests.Session:
    """`ca_bundle` is only the cache key."""
    context = create_tls_context()

    class TlsAdapter(requests.adapters.HTTPAdapter):
        def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
            host, _ = super().build_connection_pool_key_attributes(*arguments, **options)
            return host, {"ssl_context": context}

        def cert_verify(self, *arguments: Any, **options: Any) -> None:
            """`context` verifies; the base class would load certifi's bundle for every connection."""

    session = requests.Session()
    session.mount("https://", TlsAdapter())
    # Checksums refer to the file as stored, so the transfer must not be re-encoded.
    session.headers.update({"Accept-Encoding": "identity", "User-Agent": "xrepro"})
    return session


def _check_status(response: requests.Response) -> None:
    status = response.status_code
    if status in (408, 429) or status >= 500:
        delay = parse_retry_after(response.headers.get("Retry-After", ""), time.time())
        if delay > MAX_RETRY_AFTER_SECONDS:
            raise UnavailableError(f"HTTP {status}, with a Retry-After of {delay:.0f} s")
        raise TransientDownloadError(f"HTTP {status}", delay)
    if status != 200:
        raise (PackageNotFoundError if status in (404, 410) else UnavailableError)(f"HTTP {status}")


def _transfer_file(url: str, destination: Path, name: str, size: int) -> str:
    """Make one download attempt, and return the sha256 of the received bytes."""
    timeout, session = get_timeout(), _open_session(get_ca_bundle())
    try:
        # The socket timeout applies to each read, so it does not stop a server that trickles headers.
        with call_with_timeout(
            3 * timeout, lambda: session.get(url, stream=True, timeout=timeout)
        ) as response:
            _check_status(response)
            return _save_body(response, destination, name, size or response.raw.length_remaining or 0)
    except requests.exceptions.SSLError:
        raise TransientDownloadError(
            "TLS verification failed; XREPRO_CA_BUNDLE names the CA bundle"
        ) from None
    except requests.Timeout, TimeoutError:
        raise TransientDownloadError(f"no response within {timeout:g} s") from None
    except requests.RequestException:
        raise TransientDownloadError("the connection failed") from None
    except HTTPError:
        raise TransientDownloadError("the transfer stalled or was truncated") from None


def _save_body(response: requests.Response, destination: Path, name: str, size: int) -> str:
    """A chunk is one TLS record. Hashing or writing each separately would triple the waits for the GIL."""
    timeout, received_size = get_timeout(), 0
    window_start, window_size = time.monotonic(), 0
    with open(destination, "wb", _CHUNK_SIZE) as file, progress.track_task(name, size, "bytes") as advance:
        while chunk := response.raw.read1(_CHUNK_SIZE, decode_content=False):
            received_size += file.write(chunk)
            advance(len(chunk))
            if max(size, received_size) > MAX_SIZE:
                raise UnavailableError(f"it is larger than the limit of {MAX_SIZE >> 30} GiB")
            window_size += len(chunk)
            if time.monotonic() - window_start >= timeout:
                if window_size < MIN_BYTES_PER_SECOND * timeout:
                    raise TransientDownloadError(f"the transfer stayed below 1 KiB/s for {timeout:g} s")
                window_start, window_size = time.monotonic(), 0
    return compute_file_sha256(destination)
