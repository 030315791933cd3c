"""The page's HTTP and WebSocket server. It listens on the loopback interface and requires the token in its URL.

The server sends JSON objects of changed `JudgeStatus` entries, starting with the whole state. A tab sends JSON arrays
`[query_key, response]`.
"""

import asyncio
import json
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tornado import httpserver, netutil, web, websocket

from ding_trex.errors import TrexError

_LOOPBACK_ADDRESS = "127.0.0.1"
_ALLOWED_HOSTS = (_LOOPBACK_ADDRESS, "localhost")  # on any port, so that `ssh -L` works
_MAX_MESSAGE_BYTES = 1000
_ASSET_DIRECTORY = Path(__file__).parent
_CONTENT_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class PageServer:
    """Serves the page, its clips and its state from a background thread, which starts on construction.

    Args:
        port: The TCP port, or 0 for any free one.
        on_response: Called on the server's thread with each `(query_key, response)`, as unvalidated JSON values.
        get_clip_path: Maps a clip's index to its file, or to None if there is none. It is called on a worker thread.

    Attributes:
        token: The random first path segment that every request must have.
        url: The page's URL, which includes the token.
        state: All published entries, which a new tab receives.
        connections: The open WebSocket connections, one for each tab.

    Raises:
        TrexError: The port is unavailable.
    """

    def __init__(
        self, port: int, on_response: Callable[[tuple[Any, Any]], None], get_clip_path: Callable[[int], Path | None]
    ) -> None:
        try:
            self._sockets = netutil.bind_sockets(port, _LOOPBACK_ADDRESS)
        except OSError as error:
            raise TrexError(
                f"cannot listen on port {port} ({error.strerror}). Choose another port, or 0 for any free one."
            ) from None
        self.on_response = on_response
        self.get_clip_path = get_clip_path
        self.token = secrets.token_urlsafe(16)
        bound_port = self._sockets[0].getsockname()[1]
        self.url = f"http://{_LOOPBACK_ADDRESS}:{bound_port}/{self.token}/"
        self.state: dict[str, Any] = {}
        self.connections: set[_StateSocketHandler] = set()
        self._started = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve_until_closed()), daemon=True)
        self._thread.start()
        self._started.wait()

    def publish_changes(self, changes: dict[str, Any]) -> None:
        """Merge entries into the state and send them to every tab. This is thread-safe, and a no-op after `close`.

        Args:
            changes: JSON values by key.
        """
        with suppress(RuntimeError):  # a background fit may finish after the event loop has closed
            self._loop.call_soon_threadsafe(self._broadcast_changes, changes)

    def close(self) -> None:
        """Close all connections, and wait for the server's thread to end."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._close_requested.set)
            self._thread.join()

    async def _serve_until_closed(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._close_requested = asyncio.Event()
        routes: list[Any] = [
            (r"/[^/]+/(|page\.js|player\.js|reward_panels\.js|page\.css)", _AssetHandler),
            (r"/[^/]+/clips/(\d{1,9})", _ClipHandler, {"path": ""}),
            (r"/[^/]+/socket", _StateSocketHandler),
            (r".*", _FallbackHandler),
        ]
        application = web.Application(
            routes, page_server=self, log_function=lambda _: None, websocket_max_message_size=_MAX_MESSAGE_BYTES
        )
        http_server = httpserver.HTTPServer(application, max_body_size=_MAX_MESSAGE_BYTES)
        http_server.add_sockets(self._sockets)
        self._started.set()
        await self._close_requested.wait()
        http_server.stop()
        for connection in list(self.connections):
            connection.close()
        await http_server.close_all_connections()

    def _broadcast_changes(self, changes: dict[str, Any]) -> None:
        self.state |= changes
        for connection in self.connections:
            with suppress(websocket.WebSocketClosedError):
                connection.write_message(changes)


class _AuthenticatedHandler(web.RequestHandler):
    """Responds with 403 unless the request has an allowed host, the same origin and the token."""

    @property
    def page_server(self) -> PageServer:
        """The server that owns this handler."""
        return self.settings["page_server"]

    def set_default_headers(self) -> None:
        """Add the security headers to every response."""
        for name, value in _SECURITY_HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        """Check the host, the origin and the token."""
        request = self.request
        expected_origin = f"http://{request.host}"
        token = request.path.removeprefix("/").partition("/")[0]
        if (
            request.host_name not in _ALLOWED_HOSTS
            or request.headers.get("Origin", expected_origin) != expected_origin
            or not secrets.compare_digest(token.encode(), self.page_server.token.encode())
        ):
            self.set_status(403)
            raise web.Finish(
                "Open the full URL that ding-trex printed. Its token changes each time the command starts."
            )


class _FallbackHandler(_AuthenticatedHandler):
    def get(self) -> None:
        """Redirect the page's URL without its trailing slash, and respond with 404 to any other."""
        if self.request.path.count("/") > 1:
            raise web.HTTPError(404)
        self.redirect(f"/{self.page_server.token}/")


class _AssetHandler(_AuthenticatedHandler):
    """Not a `StaticFileHandler`, which rejects the symbolic links that an installer may put in place of the files."""

    def get(self, file_name: str) -> None:
        """Serve one of the page's files. The empty name selects the HTML file."""
        path = _ASSET_DIRECTORY / (file_name or "page.html")
        self.set_header("Content-Type", f"{_CONTENT_TYPES[path.suffix]}; charset=utf-8")
        self.write(path.read_bytes())


class _ClipHandler(_AuthenticatedHandler, web.StaticFileHandler):
    async def get(self, path: str, include_body: bool = True) -> None:
        """Serve the clip whose index is `path`."""
        clip_path = await asyncio.to_thread(self.page_server.get_clip_path, int(path))
        if clip_path is None:
            raise web.HTTPError(404)
        self.root = str(clip_path.parent)
        await super().get(clip_path.name, include_body)

    def compute_etag(self) -> None:
        """Send no ETag, because hashing a long video would delay its first frame."""


class _StateSocketHandler(_AuthenticatedHandler, websocket.WebSocketHandler):
    def open(self, *_: str, **__: str) -> None:
        """Register the connection and send the whole state."""
        self.set_nodelay(True)
        self.page_server.connections.add(self)
        self.write_message(self.page_server.state)

    def on_message(self, message: str | bytes) -> None:
        """Forward a response, and ignore a malformed message."""
        with suppress(ValueError, TypeError):
            query_key, response = json.loads(message)
            self.page_server.on_response((query_key, response))

    def on_close(self) -> None:
        """Unregister the connection."""
        self.page_server.connections.discard(self)
