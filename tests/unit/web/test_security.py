"""The middleware is called directly, so that no test opens a socket."""

import asyncio

import pytest

from roundsman.web.security import SecurityMiddleware

TOKEN = "correct-horse-battery"
PUBLIC_HOST = "192.0.2.7:8000"


def get_status(bind_host, token, scope_type="http", query="", **headers):
    """Return the HTTP status of a request. A closed WebSocket counts as 403."""
    messages = []

    async def app(scope, receive, send):
        messages.append({"status": 200})

    async def send(message):
        messages.append(message)

    scope = {
        "type": scope_type,
        "headers": [(name.encode(), value.encode()) for name, value in headers.items()],
        "query_string": query.encode(),
        "path": "/",
        "method": "GET",
    }
    asyncio.run(SecurityMiddleware(app, bind_host, token)(scope, None, send))
    return messages[0].get("status", 403)


@pytest.mark.parametrize("scope_type", ["http", "websocket"])
@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"host": "127.0.0.1:8000"}, 200),
        ({"host": "[::1]:8000", "origin": "http://[::1]:8000"}, 200),
        ({"host": "localhost:8000", "origin": "http://localhost:8001"}, 403),
        ({"host": "localhost:8000", "origin": "null"}, 403),
        ({"host": "other.example:8000", "origin": "http://other.example:8000"}, 403),
        ({"host": "127.0.0.1.other.example"}, 403),
        ({"host": "["}, 403),
        ({}, 403),
    ],
)
def test_loopback_server_rejects_other_origins_and_host_names(scope_type, headers, expected_status):
    assert get_status("127.0.0.1", None, scope_type, **headers) == expected_status


@pytest.mark.parametrize(
    ("request_fields", "expected_status"),
    [
        ({"host": PUBLIC_HOST}, 403),
        ({"host": PUBLIC_HOST, "query": "token=wröng"}, 403),
        ({"host": PUBLIC_HOST, "scope_type": "websocket", "cookie": "roundsman=x"}, 403),
        ({"host": PUBLIC_HOST, "query": f"token={TOKEN}"}, 303),
        ({"host": PUBLIC_HOST, "cookie": f"roundsman={TOKEN}"}, 200),
        ({"host": "other.example", "cookie": f"roundsman={TOKEN}"}, 403),
    ],
)
def test_public_server_requires_token_and_own_host_name(request_fields, expected_status):
    assert get_status("0.0.0.0", TOKEN, **request_fields) == expected_status
