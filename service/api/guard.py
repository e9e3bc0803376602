"""Who may ask what: the token, other origins, and the size of a body."""

import asyncio
import base64
import hmac
import ipaddress
from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from alertscore.service.config import Config
from alertscore.service.errors import BusyError

_HEALTH = ("/-/healthy", "/-/ready")
# Nobody can point a name under these at us from the public DNS.
_PRIVATE_SUFFIXES = (".localhost", ".local", ".lan", ".internal", ".home.arpa", ".svc")
_BODY_TIMEOUT = 20  # seconds, for each next part of a body
_BODIES_AT_ONCE = 8  # of the largest size
_SMALL_BODY = 2**18  # bytes; such a body is taken however many others are arriving
_CONTENT_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
# The page for a refusal. Its style is inline, since the stylesheet needs the token too.
_PAGE = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><title>alertscore</title>'
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    '<main style="font:17px system-ui;max-width:32em;margin:15vh auto;padding:1em">'
    '<h1>That did not work</h1><p role="alert">{}</p></main></html>'
)
_SIGN_IN = "Reload, and give alertscore's token as the password. Any user name will do."
_HEADERS = [
    (b"content-security-policy", _CONTENT_POLICY.encode()),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]

Refusal = tuple[int, str]


def is_loopback(host: str) -> bool:
    """Whether a host can be reached only from this machine."""
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


class Guard:
    """Middleware that refuses a request, or reads its whole body and passes it on."""

    def __init__(self, app: ASGIApp, config: Config, on_refusal: Callable[[str], None]) -> None:
        self._app = app
        self._config = config
        self._on_refusal = on_refusal
        self._token = config.token.get_secret_value().encode() if config.token else None
        self._allowed = {host.lower() for host in config.allowed_hosts}
        self._public = not is_loopback(config.address[0])
        self._arriving = 0  # bytes of unfinished bodies

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", []), *_HEADERS]
                if message["status"] >= 400 and scope["method"] == "POST":
                    self._on_refusal(scope["path"])
            await send(message)

        headers = Headers(scope=scope)
        refusal = None if scope["path"] in _HEALTH else self._refusal(scope, headers)
        # Routes that need no token take no body, so strangers cannot fill the memory with one.
        is_open = scope["path"] in (*_HEALTH, "/metrics")
        body = b""
        if refusal is None and not is_open:
            body, refusal = await self._body_or_refusal(receive, headers)
        if refusal is not None:
            return await _reply(refusal, headers)(scope, receive, send_guarded)
        messages: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return messages.pop() if messages else await receive()

        return await self._app(scope, replay, send_guarded)

    async def _body_or_refusal(
        self, receive: Receive, headers: Headers
    ) -> tuple[bytes, Refusal | None]:
        try:
            body = await self._read(receive, headers)
        except TimeoutError:
            return b"", (408, "the body stopped arriving; send it again")
        except BusyError as error:
            return b"", (503, str(error))
        if body is None:
            limit = self._config.limits.body_bytes
            return b"", (413, f"the body passes the limit of {limit:,} bytes; send less at a time")
        return body, None

    def _refusal(self, scope: Scope, headers: Headers) -> Refusal | None:
        """Why a request's token, host name or origin is refused; None if they pass."""
        open_metrics = scope["path"] == "/metrics" and not self._config.protect_metrics
        if not self._has_token(headers.get("authorization", "")):
            if self._token and not open_metrics:
                return 401, "send the token as a bearer token, or as basic auth's password"
            # DNS rebinding: a page can point its name at this address, and is then the same origin.
            if not (open_metrics and self._public) and not self._is_ours(headers.get("host", "")):
                return 403, "this host name is not known; add it to allowed_hosts, or set a token"
        site = headers.get("sec-fetch-site")
        origin = headers.get("origin")
        if site is not None:
            follows_link = (
                scope["method"] in ("GET", "HEAD") and headers.get("sec-fetch-mode") == "navigate"
            )
            foreign = site not in ("same-origin", "none") and not follows_link
        else:
            foreign = origin is not None and not (
                origin.partition("://")[2] == headers.get("host")
                or _host(origin.partition("://")[2]) in self._allowed
            )
        return (403, "requests from pages on other origins are refused") if foreign else None

    def _has_token(self, authorization: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        offered = given.strip().encode()
        if scheme.lower() == "basic":
            try:
                offered = base64.b64decode(offered).partition(b":")[2]
            except ValueError:
                return False
        is_supported = scheme.lower() in ("basic", "bearer")
        return (
            self._token is not None and is_supported and hmac.compare_digest(offered, self._token)
        )

    def _is_ours(self, header: str) -> bool:
        """Whether a Host header is safe from DNS rebinding: private, an address, or allowed."""
        host = _host(header)
        private = "." not in host or host.endswith(_PRIVATE_SUFFIXES) or _address(host) is not None
        return private or host in self._allowed or host == self._config.address[0]

    async def _read(self, receive: Receive, headers: Headers) -> bytes | None:
        """Read a whole body. None if it is too large, or was cut off."""
        limit = self._config.limits.body_bytes
        declared = headers.get("content-length", "0")
        if declared.isdecimal() and int(declared) > limit:
            return None
        parts = []
        size = 0
        try:
            while True:
                async with asyncio.timeout(_BODY_TIMEOUT):
                    message = await receive()
                parts.append(message.get("body", b""))
                size += len(parts[-1])
                self._arriving += len(parts[-1])
                # A body cut off half way must not be taken for a shorter batch.
                if size > limit or message["type"] == "http.disconnect":
                    return None
                if not message.get("more_body"):
                    return b"".join(parts)
                if size > _SMALL_BODY and self._arriving > _BODIES_AT_ONCE * limit:
                    raise BusyError("too many large requests are arriving; try again")
        finally:
            self._arriving -= size


def _reply(refusal: Refusal, headers: Headers) -> Response:
    """A refusal as a page for a browser, and otherwise as JSON."""
    status, text = refusal
    challenge = {"WWW-Authenticate": 'Basic realm="alertscore"'} if status == 401 else None
    if "text/html" in headers.get("accept", ""):
        return HTMLResponse(_PAGE.format(_SIGN_IN if challenge else text), status, challenge)
    return JSONResponse({"error": text}, status, challenge)


def _host(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return "unreadable.invalid"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
