"""Listen on a port, and serve the page until stopped."""

import secrets
import socket
import threading

import uvicorn

from lookalike.api import Index
from lookalike.core.errors import LookalikeError
from lookalike.web import previews
from lookalike.web.app import create_app
from lookalike.web.guard import LOOPBACK, AccessGuard
from lookalike.web.service import SearchService
from lookalike.web.snapping import SnapQueue
from lookalike.web.warmup import warm_up

USUAL_PORT = 8765
_EVERY_ADDRESS = ("", "0.0.0.0", "::")


class Server:
    """The page for one index. It listens from the start, and answers once `run` is called.

    host : anything but 127.0.0.1, ::1 and localhost makes a token, which every request must bear
    port : by default the usual one or, if that is taken, any; 0 is any
    """

    def __init__(
        self,
        index: Index,
        host: str = "127.0.0.1",
        port: int | None = None,
        preview_bytes: int = previews.LIMIT,
    ) -> None:
        host = host.lower().strip("[]")
        self.service = SearchService(index, preview_bytes)
        self.snaps = SnapQueue(self.service)
        self.token = None if host in LOOPBACK else secrets.token_urlsafe(24)
        self._socket = _listen(host, port)
        name = socket.gethostname().lower() if host in _EVERY_ADDRESS else host
        self.origin = (
            f"http://{f'[{name}]' if ':' in name else name}:{self._socket.getsockname()[1]}"
        )
        self._server = uvicorn.Server(
            uvicorn.Config(
                AccessGuard(create_app(self.service, self.snaps), {name}, self.token),
                log_level="warning",  # an access log would hold the token
                lifespan="off",
                ws="none",
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=120,
                timeout_graceful_shutdown=1,
            )
        )

    @property
    def url(self) -> str:
        """What to open in a browser."""
        return f"{self.origin}/?token={self.token}" if self.token else f"{self.origin}/"

    def run(self) -> None:
        """Serve until interrupted, or until another thread calls `stop`."""
        stop = threading.Event()
        warmup = threading.Thread(target=warm_up, args=(self.service, stop), daemon=True)
        warmup.start()
        try:
            self._server.run([self._socket])
        finally:
            stop.set()
            self.snaps.close()
            warmup.join(2)

    def stop(self) -> None:
        """Make `run` return."""
        self._server.should_exit = True


def _listen(host: str, port: int | None) -> socket.socket:
    if port is not None and not 0 <= port <= 65535:
        raise LookalikeError(f"`port=` is 0 to 65535; got {port}.")
    number = USUAL_PORT if port is None else port
    try:
        listener = socket.create_server(
            (host, number), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        if port is None:  # taken, or on Windows reserved
            return _listen(host, 0)
        cause = str(error.strerror).partition(" (")[0]
        raise LookalikeError(
            f"Cannot listen on {host!r}{f', port {port}' if port else ''}: {cause}. Change"
            " `port=` or `host=`."
        ) from error
    # Connections inherit this. Without it, a body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
