"""`roundsman web` on loopback, without a browser."""

import json
import urllib.error
import urllib.request

import pytest
from support.cli_runner import CommandRunner
from support.web_server import run_web_server
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

TOKEN = "correct-horse-battery"
INVALID_MESSAGES = ("{", b"\0", '{"type": "controls", "forward": NaN}', '{"type": "race", "name": " "}')


def test_short_token_is_rejected():
    assert "12 or more" in CommandRunner("web").run_expecting_error("--token", "short")


def test_server_rejects_unauthorized_clients_and_invalid_messages(tmp_path):
    with run_web_server("--out", tmp_path, "--token", TOKEN) as url:
        base_url = url.split("?")[0]
        assert base_url.startswith("http://127.0.0.1:")
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(base_url)
        socket_url = f"{base_url.replace('http', 'ws')}socket?token={TOKEN}"
        with pytest.raises(InvalidStatus):
            connect(socket_url, origin="http://other.example", proxy=None)
        with connect(socket_url, proxy=None) as websocket:
            assert json.loads(websocket.recv())["type"] == "config"
            for message in INVALID_MESSAGES:
                websocket.send(message)
                assert json.loads(websocket.recv())["error"].startswith("Invalid request: ")
            websocket.send(json.dumps({"type": "watch", "track": "../elsewhere"}))
            reply = json.loads(websocket.recv())
            assert reply == {"type": "ended", "error": "Choose one of simple, complex."}
    assert not any(tmp_path.iterdir())
