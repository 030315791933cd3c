import http.client
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from ding_trex import TrexError
from ding_trex.feedback.page import server as page_server
from ding_trex.feedback.page.server import PageServer

WEBSOCKET_HEADERS = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Key": "a2V5",
    "Sec-WebSocket-Version": "13",
}


@pytest.fixture
def server(tmp_path):
    clip_path = tmp_path / "clip.webm"
    clip_path.write_bytes(b"0123456789")
    with closing(PageServer(0, print, {0: clip_path}.get)) as server:
        yield server


def send_request(server, path, **headers):
    """Return the status and body of a GET request to `server`."""
    with closing(http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=30)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


def test_server_binds_loopback_address(server):
    assert urlsplit(server.url).hostname == "127.0.0.1" == server._sockets[0].getsockname()[0]


@pytest.mark.parametrize(
    ("resource", "headers", "expected_status"),
    [("", {}, 200), ("page.js", {}, 200), ("clips/0", {}, 200), ("socket", WEBSOCKET_HEADERS, 101)],
)
def test_server_requires_token_host_and_origin(server, resource, headers, expected_status):
    path = urlsplit(server.url).path + resource
    assert send_request(server, path, **headers)[0] == expected_status
    assert send_request(server, f"/wrong/{resource}", **headers)[0] == 403
    assert send_request(server, path, **headers, Host="other.test")[0] == 403
    assert send_request(server, path, **headers, Origin="http://127.0.0.1:1")[0] == 403


@pytest.mark.parametrize("resource", ["", "page.js", "page.css"])
def test_server_serves_assets_installed_as_symbolic_links(server, resource, tmp_path, monkeypatch):
    file_name = resource or "page.html"
    asset_path = page_server._ASSET_DIRECTORY / file_name
    (tmp_path / file_name).symlink_to(asset_path)
    monkeypatch.setattr(page_server, "_ASSET_DIRECTORY", tmp_path)
    assert send_request(server, f"/{server.token}/{resource}") == (200, asset_path.read_bytes())


def test_server_rejects_root_path(server):
    assert send_request(server, "/")[0] == 403


def test_server_supports_range_requests(server):
    assert send_request(server, f"/{server.token}/clips/0", Range="bytes=2-4") == (206, b"234")


@pytest.mark.parametrize("resource", ["server.py", "clips/1", "clips/../server.py", "../rank.py", "%2e%2e/rank.py"])
def test_server_responds_404_to_other_files(server, resource):
    assert send_request(server, f"/{server.token}/{resource}")[0] == 404


def test_server_port_in_use_error(server):
    port = urlsplit(server.url).port
    with pytest.raises(TrexError, match=f"cannot listen on port {port}"):
        PageServer(port, print, print)
