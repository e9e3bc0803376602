"""Asking another server: credentials, bounded retries, and errors that hold no secret."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlencode

from alertscore.core.errors import InputError
from alertscore.core.times import SECOND
from alertscore.service.config import Server
from alertscore.service.errors import SourceError, UnreachableError
from alertscore.service.formats.text import MIB

if TYPE_CHECKING:  # they are imported where they are used, since not every command asks a server
    import ssl

    import urllib3

MAX_REPLY = 512 * MIB

_WAITS = (0.25, 1.0)  # seconds before each retry
_READ_AT_ONCE = MIB
_KEPT_CONNECTIONS = 32
_CONNECT_TIMEOUT = 5  # seconds
_TRANSIENT = frozenset({429, 500, 502, 503, 504})
_ADVICE = {
    401: "check the token, or the user name and password",
    403: "check the credentials and the tenant",
    404: "check the address and its path prefix",
}


class TooLargeError(SourceError):
    """The server refused a query as too large. A shorter range may succeed."""


class ForbiddenError(UnreachableError):
    """The server, or a proxy before it, does not let us ask this."""


class Remote:
    def __init__(
        self,
        server: Server,
        headers: Mapping[str, str] = {},
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        import urllib3

        try:
            url = urllib3.util.parse_url(server.url or "")
        except urllib3.exceptions.LocationParseError:
            raise InputError("the server's url must be like http://localhost:9090") from None
        self.name = url._replace(auth=None).url
        self._sleep = sleep
        self._timeout = server.timeout / SECOND
        # Servers gzip on one core, which takes longer than sending on any local network.
        headers = {"Accept-Encoding": "identity", "User-Agent": "alertscore", **headers}
        username, _, password = map(unquote, (url.auth or "").partition(":"))
        password = server.password.get_secret_value() if server.password else password
        token = server.token.get_secret_value() if server.token else None
        if token:
            headers["Authorization"] = f"Bearer {token}"
        elif username := server.username or username:
            pair = f"{username}:{password}"
            headers |= urllib3.make_headers(basic_auth=pair, basic_auth_encoding="utf-8")
        self._headers = headers
        self._secrets = [secret for secret in (password, token) if secret]
        self._pool = _pool(url, server)

    def close(self) -> None:
        """Close the connections to the server."""
        self._pool.clear()

    def request(
        self,
        path: str,
        params: Mapping[str, Any] | bytes = {},
        headers: Mapping[str, str] = {},
        post: bool = False,
    ) -> tuple[int, bytes]:
        """Return a reply's status and body. Retries transient faults, and raises if refused."""
        import urllib3

        for wait in (*_WAITS, None):
            try:
                status, body = self._send(path, params, headers, post)
            except urllib3.exceptions.HTTPError as error:
                if wait is None or isinstance(error, urllib3.exceptions.ReadTimeoutError):
                    cause = self.redact(_cause(error))
                    raise UnreachableError(f"cannot reach {self.name}: {cause}") from None
            else:
                if wait is None or status not in _TRANSIENT:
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
        address, headers = self.name.rstrip("/") + path, {**self._headers, **headers}
        body = params if isinstance(params, bytes) else None
        if not isinstance(params, bytes) and post:
            body = urlencode(params, doseq=True).encode()
            headers["Content-Type"] = "application/x-www-form-urlencoded"
        elif not isinstance(params, bytes) and params:
            address += "?" + urlencode(params, doseq=True)
        method = "GET" if body is None else "POST"
        response = self._pool.urlopen(
            method, address, body=body, headers=headers, redirect=False, preload_content=False
        )
        with closing(response):
            parts = []
            size = 0
            for part in response.stream(_READ_AT_ONCE):
                parts.append(part)
                size += len(part)
                if size > MAX_REPLY:
                    raise TooLargeError(f"a reply from {self.name} passed {MAX_REPLY // MIB} MiB")
                if time.monotonic() > deadline:
                    raise UnreachableError(f"cannot reach {self.name}: the reply took too long")
            return response.status, b"".join(parts)


def _pool(url: "urllib3.util.Url", server: Server) -> "urllib3.PoolManager":
    """Connections to a server, through the proxy that the environment names, if any."""
    import urllib3

    timeout = server.timeout / SECOND
    options: dict[str, Any] = {
        "timeout": urllib3.Timeout(connect=min(timeout, _CONNECT_TIMEOUT), read=timeout),
        "retries": False,
        "maxsize": _KEPT_CONNECTIONS,
    }
    if url.scheme == "https":
        options["ssl_context"] = _tls_context(server)
    proxy = _proxy_for(url)
    if not proxy:
        return urllib3.PoolManager(**options)
    through = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=unquote(through.auth) if through.auth else None)
    return urllib3.ProxyManager(through._replace(auth=None).url, proxy_headers=login, **options)


def _proxy_for(url: "urllib3.util.Url") -> str | None:
    if url.host == "127.0.0.1":  # to a proxy, that address means its own machine
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get(url.scheme or "") or proxies.get("all")
    return proxy if proxy and not proxy_bypass(url.netloc or "") else None


def _cause(error: BaseException) -> str:
    """The system's own words for why a request failed, without its error number."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _tls_context(server: Server) -> "ssl.SSLContext":
    """The TLS settings for a server: its `ca_file`, or the system's authorities."""
    import ssl

    try:
        return ssl.create_default_context(cafile=server.ca_file)
    except OSError as error:
        raise InputError(
            f"{server.ca_file}: not a readable PEM certificate: {error.strerror}"
        ) from None
