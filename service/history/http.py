"""Asking another server: credentials, bounded retries, and errors that hold no secret."""

import ssl
import time
from collections.abc import Callable, Mapping
from typing import Any

import httpx

from alertscore.core.errors import InputError
from alertscore.core.times import SECOND
from alertscore.service.config import Server
from alertscore.service.errors import SourceError, UnreachableError
from alertscore.service.formats.text import MIB

MAX_REPLY = 512 * MIB

_WAITS = (0.25, 1.0)  # seconds before each retry
_CONNECT_TIMEOUT = 5  # seconds
_PASSING = frozenset({429, 500, 502, 503, 504})
_ADVICE = {
    401: "check the token, or the user name and password",
    403: "check the credentials and the tenant",
    404: "check the address and its path prefix",
}


class TooLargeError(SourceError):
    """The same question about less time may succeed."""


class ForbiddenError(UnreachableError):
    """The server, or a proxy before it, does not let us ask this."""


class Remote:
    def __init__(
        self,
        server: Server,
        headers: Mapping[str, str] = {},
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        try:
            url = httpx.URL(server.url or "")
        except httpx.InvalidURL:
            raise InputError("the server's url must be like http://localhost:9090") from None
        self.name = str(url.copy_with(username=None, password=None))
        self._sleep = sleep
        self._timeout = server.timeout / SECOND
        # Servers gzip on one core, which takes longer than sending on any local network.
        headers = {"Accept-Encoding": "identity", "User-Agent": "alertscore", **headers}
        password = server.password.get_secret_value() if server.password else url.password
        username = server.username or url.username
        if server.token:
            headers["Authorization"] = f"Bearer {server.token.get_secret_value()}"
        token = server.token.get_secret_value() if server.token else None
        self._secrets = [secret for secret in (password, token) if secret]
        self._client = httpx.Client(
            base_url=self.name,
            headers=headers,
            auth=(username, password) if username and not server.token else None,
            timeout=httpx.Timeout(self._timeout, connect=min(self._timeout, _CONNECT_TIMEOUT)),
            verify=_trust(server, url.scheme),
            trust_env=url.host != "127.0.0.1",  # a proxy would take that for itself
        )

    def close(self) -> None:
        """Close the connections to the server."""
        self._client.close()

    def request(
        self,
        path: str,
        params: Mapping[str, Any] | bytes = {},
        headers: Mapping[str, str] = {},
        post: bool = False,
    ) -> tuple[int, bytes]:
        """The status and body of a reply that is worth reading; passing faults are retried."""
        for wait in (*_WAITS, None):
            try:
                status, body = self._send(path, params, headers, post)
            except httpx.HTTPError as error:
                if wait is None or isinstance(error, httpx.ReadTimeout):
                    cause = self.redact(str(error)) or type(error).__name__
                    raise UnreachableError(f"cannot reach {self.name}: {cause}") from None
            else:
                if wait is None or status not in _PASSING:
                    break
            self._sleep(wait or 0)
        if status in (401, 403) or 300 <= status < 400:
            raise self.refusal(status)
        return status, body

    def optional(
        self, path: str, params: Mapping[str, Any] | bytes = {}, headers: Mapping[str, str] = {}
    ) -> tuple[int, bytes]:
        """As `request`, for a route that a proxy may forbid though it lets queries through."""
        try:
            return self.request(path, params, headers)
        except ForbiddenError:
            return 403, b""

    def refusal(self, status: int) -> UnreachableError:
        """The error for an HTTP status, with advice on what to check."""
        advice = _ADVICE.get(
            status, "give the address it redirects to" if status < 400 else "try again"
        )
        kind = ForbiddenError if status in (401, 403) else UnreachableError
        return kind(f"{self.name} answered HTTP {status}; {advice}")

    def redact(self, text: str) -> str:
        """The text with our password and token starred out."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def _send(
        self, path: str, params: Mapping[str, Any] | bytes, headers: Mapping[str, str], post: bool
    ) -> tuple[int, bytes]:
        deadline = time.monotonic() + self._timeout
        if isinstance(params, bytes):
            request = self._client.stream("POST", path, content=params, headers=headers)
        elif post:
            request = self._client.stream("POST", path, data=params, headers=headers)
        else:
            request = self._client.stream("GET", path, params=params, headers=headers)
        with request as response:
            parts = []
            size = 0
            for part in response.iter_bytes():
                parts.append(part)
                size += len(part)
                if size > MAX_REPLY:
                    raise TooLargeError(f"a reply from {self.name} passed {MAX_REPLY // MIB} MiB")
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("the reply took too long")
            return response.status_code, b"".join(parts)


def _trust(server: Server, scheme: str) -> ssl.SSLContext:
    """The TLS settings for a server: its `ca_file`, or the system's authorities."""
    if scheme != "https":  # loading the system's authorities is slow, and nothing would use them
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=server.ca_file)
    except OSError as error:
        raise InputError(
            f"{server.ca_file}: not a readable PEM certificate: {error.strerror}"
        ) from None
