"""Decide who is answered. Every request passes through here, and every response."""

import hmac
import re
from collections.abc import Set

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK = frozenset({"127.0.0.1", "::1", "localhost"})

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?", re.ASCII)
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:;"
        " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
        " require-trusted-types-for 'script'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
_REFUSAL_PAGE = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>lookalike</title>
<h1>These pictures are private</h1>
<p>{}</p>
"""


class AccessGuard:
    """Middleware that refuses other sites' requests and, given a token, all that lack it.

    names : what this server is called, besides loopback and the address that was reached
    """

    def __init__(self, app: ASGIApp, names: Set[str], token: str | None) -> None:
        self._app, self._names, self._token = app, LOOPBACK | names, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("cache-control", "no-store")
            await send(message)

        request = Request(scope)
        answer = self._foreign(request) or self._locked(request) or self._app
        await answer(scope, receive, send_guarded)

    def _foreign(self, request: Request) -> Response | None:
        headers, (address, _) = request.headers, request.scope["server"]
        host = headers.get("host", "").lower()
        parts = _HOST.fullmatch(host)
        # Any port will do, since a tunnel changes it. It is the name that DNS rebinding forges.
        if not parts or (parts[1] or parts[2]) not in {*self._names, address}:
            return _refusal(
                request, 403, "This server does not go by that name. Use the address it printed."
            )
        ours = f"http://{host}"
        # Images carry no Origin. A link from elsewhere may open the page, and nothing else.
        site = headers.get("sec-fetch-site", "none")
        linked = request.scope["path"] == "/" and headers.get("sec-fetch-dest") == "document"
        if headers.get("origin", ours) != ours or not (site in ("none", "same-origin") or linked):
            return _refusal(request, 403, "This server answers only its own page.")
        return None

    def _locked(self, request: Request) -> Response | None:
        if self._token is None:
            return None
        cookie = f"lookalike-{request.scope['server'][1]}"  # a host's ports share their cookies
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if request.scope["path"] == "/" and self._is_token(request.query_params.get("token", "")):
            response = RedirectResponse("/", 303)  # takes the token out of the address bar
            response.set_cookie(cookie, self._token, httponly=True, samesite="lax")
            return response
        if self._is_token(bearer) or self._is_token(request.cookies.get(cookie, "")):
            return None
        return _refusal(
            request,
            401,
            "Open the whole address that `lookalike serve` printed, token and all."
            " The token is new at each start.",
        )

    def _is_token(self, text: str) -> bool:
        return text.isascii() and self._token is not None and hmac.compare_digest(text, self._token)


def _refusal(request: Request, status: int, message: str) -> Response:
    if "text/html" in request.headers.get("accept", ""):  # a person, at the address bar
        return HTMLResponse(
            _REFUSAL_PAGE.format(re.sub("`(.*?)`", r"<code>\1</code>", message)), status
        )
    return JSONResponse({"error": message}, status)
