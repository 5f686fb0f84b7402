"""Host, origin and token checks. The page can move a real vehicle, and any open website can send requests."""

import ipaddress
import secrets
import socket
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send

TOKEN_COOKIE = "roundsman"
SECURITY_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "frame-ancestors 'self'",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


class SecurityMiddleware:
    """Rejects foreign host names, cross-origin requests and, if `token` is set, requests without it.

    `bind_host` is the address on which the server listens.
    """

    def __init__(self, app: ASGIApp, bind_host: str, token: str | None) -> None:
        self._app = app
        self._token = token
        self._is_loopback_only = is_loopback(bind_host)
        machine_name = socket.gethostname().lower()
        self._allowed_names = {bind_host.lower(), machine_name, f"{machine_name}.local"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        response = self._intercept_request(HTTPConnection(scope))
        if response is None:
            await self._app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": WS_1008_POLICY_VIOLATION})
        else:
            await response(scope, receive, send_with_headers)

    def _intercept_request(self, request: HTTPConnection) -> Response | None:
        """Return a rejection or a redirect, or None if `request` may reach the application."""
        host = request.headers.get("host", "")
        origin = request.headers.get("origin")
        if not self._is_allowed_host(host):
            return PlainTextResponse("This page is not served under that host name.", HTTPStatus.FORBIDDEN)
        if origin is not None and origin.lower() != f"http://{host.lower()}":
            return PlainTextResponse("Other sites may not use this page.", HTTPStatus.FORBIDDEN)
        if not self._token or _is_same_token(request.cookies.get(TOKEN_COOKIE, ""), self._token):
            return None
        if not _is_same_token(request.query_params.get("token", ""), self._token):
            return PlainTextResponse(
                "Open the full address that the command printed, with its token.", HTTPStatus.FORBIDDEN
            )
        if request.scope["type"] == "websocket":
            return None
        # Move the token from the address bar into a cookie.
        redirect = RedirectResponse("/", HTTPStatus.SEE_OTHER)
        redirect.set_cookie(TOKEN_COOKIE, self._token, httponly=True, samesite="lax")
        return redirect

    def _is_allowed_host(self, host_header: str) -> bool:
        """Prevent DNS rebinding: scripts of a foreign name that resolves here would be same-origin."""
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
        except ValueError:
            return False
        if is_loopback(name):
            return True
        if self._is_loopback_only:
            return False
        return name in self._allowed_names or _parse_ip_address(name) is not None


def is_loopback(host: str) -> bool:
    """Return whether `host` is `localhost` or a loopback IP address."""
    address = _parse_ip_address(host)
    return host == "localhost" or (address is not None and address.is_loopback)


def _parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_same_token(received: str, expected: str) -> bool:
    return secrets.compare_digest(received.encode(errors="replace"), expected.encode())
