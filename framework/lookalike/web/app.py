"""The routes. A handler reads a request, calls the desk, and writes the answer."""

from importlib import resources

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from lookalike import formats
from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError
from lookalike.core.progress import Progress
from lookalike.formats.originals import encoded
from lookalike.output.names import printable
from lookalike.web import answers, previews, uploads
from lookalike.web.asking import MOST_SIDE, read_ask, whole_number
from lookalike.web.collection import Entry, UnknownError
from lookalike.web.desk import Desk
from lookalike.web.workers import Workers

_MOST_JSON = 8_000_000
_MOST_LISTED = 1000
_MOST_SENT = 20

# Not left to `mimetypes`, which on Windows may take scripts for plain text.
_STATIC = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_FOR_EVER = {"cache-control": "private, max-age=86400, immutable"}  # an id names its pixels


def create_app(desk: Desk) -> Starlette:
    """Return the page and its API. It trusts every request, so it belongs behind a `Guard`."""
    api = _Api(desk)
    routes = [
        Route("/api/search", api.search, methods=["POST"]),
        Route("/api/pictures/{id}/region", api.region),
        Route("/api/pictures/{id}/expect", api.expect, methods=["POST"]),
        Route("/api/pictures/{id}/{kind}", api.preview),
        Route("/api/pictures/{id}", api.picture),
        Route("/api/pictures", api.pictures),
        Route("/api/collection", api.collection),
        Route("/api/choices", api.choices),
        Route("/api/progress/{ticket}", api.progress),
        Route("/api/uploads", api.upload, methods=["POST"]),
        Route("/api/explain", api.explain, methods=["POST"]),
        Route("/api/export/{format}", api.export, methods=["POST"]),
    ]
    for file in (resources.files("lookalike.web") / "static").iterdir():
        if kind := _STATIC.get(file.name.rpartition(".")[2]):
            path = "/" if file.name == "index.html" else f"/static/{file.name}"
            routes.append(_constant(path, file.read_bytes(), kind))
    errors = LookalikeError, HTTPException, ClientDisconnect, Exception
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(errors, _failure))


def _constant(path: str, content: bytes, kind: str) -> Route:
    async def send(request: Request) -> Response:
        return Response(content, media_type=kind)

    return Route(path, send)


class _Api:
    """Handlers that are not async are run on Starlette's own threads."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        # Apart, so that a search never queues behind pictures, nor either behind a long export.
        self._searches, self._decoders, self._exports = Workers(3), Workers(3), Workers(2)

    def collection(self, request: Request) -> Response:
        return JSONResponse(answers.collection(self._desk.collection()))

    def choices(self, request: Request) -> Response:
        return JSONResponse(answers.choices(self._desk))

    def pictures(self, request: Request) -> Response:
        asked, collection = request.query_params, self._desk.collection()
        start = whole_number("start", asked.get("start", "0"), 0, 10**12)
        count = whole_number("count", asked.get("count", "100"), 0, _MOST_LISTED)
        found = collection.matching(asked.get("filter", "")[:500])
        pictures = list(map(answers.picture, found[start : start + count]))
        return JSONResponse({"total": len(found), "pictures": pictures})

    def picture(self, request: Request) -> Response:
        entry = self._desk.entry(request.path_params["id"])
        previous, following = self._desk.neighbours(entry)
        return JSONResponse(answers.picture(entry) | {"previous": previous, "next": following})

    async def preview(self, request: Request) -> Response:
        desk, kind = self._desk, request.path_params["kind"]
        if kind not in previews.SIDES:
            raise HTTPException(404)

        def look() -> tuple[Entry, bytes | None]:
            entry = desk.entry(request.path_params["id"])
            return entry, desk.previews.kept(entry, kind)

        entry, data = await run_in_threadpool(look)
        data = data or await self._decoders.run(request, lambda _: desk.previews.make(entry, kind))
        return _jpeg(entry, data)

    async def region(self, request: Request) -> Response:
        desk, asked = self._desk, request.query_params
        box = Box.of(asked["box"]) if "box" in asked else None
        side = whole_number("side", asked.get("side", "1024"), 1, MOST_SIDE)

        def cut(_: object) -> Response:
            entry = desk.entry(request.path_params["id"])
            return _jpeg(
                entry, encoded(desk.originals.region(entry, box, side), "JPEG", quality=88)
            )

        return await self._decoders.run(request, cut)

    async def expect(self, request: Request) -> Response:
        await self._decoders.run(request, lambda _: self._desk.expect(request.path_params["id"]))
        return JSONResponse({})

    async def upload(self, request: Request) -> Response:
        name = request.query_params.get("name", "")[:255] or "picture"
        data = await _body(request, uploads.MOST_BYTES)
        entry = await self._decoders.run(request, lambda _: self._desk.uploads.add(name, data))
        return JSONResponse(answers.picture(entry))

    async def search(self, request: Request) -> Response:
        desk, ask = self._desk, read_ask(await _body(request, _MOST_JSON))
        sent = whole_number("previews", request.query_params.get("previews", "0"), 0, _MOST_SENT)

        def find(progress: Progress) -> Response:
            found, notes = desk.search(ask, progress)
            kept = {entry.id: desk.previews.kept(entry, "preview") for entry, _ in found[:sent]}
            return JSONResponse(answers.results(found, notes, kept))

        return await self._searches.run(request, find)

    async def progress(self, request: Request) -> Response:
        report = self._searches.progress.get(request.path_params["ticket"], (None, 0, 0))
        return JSONResponse(dict(zip(("stage", "done", "total"), report, strict=True)))

    async def explain(self, request: Request) -> Response:
        ask = read_ask(await _body(request, _MOST_JSON))
        cells, extent = await self._exports.run(request, lambda step: self._desk.explain(ask, step))
        return JSONResponse({"cells": cells.tolist(), "extent": extent})

    async def export(self, request: Request) -> Response:
        format = formats.format_for(None, request.path_params["format"])
        ask = read_ask(await _body(request, _MOST_JSON))
        data, notes = await self._exports.run(request, lambda _: self._desk.export(ask, format))
        suffix = formats.suffix_for(format)
        stem = "lookalike" if suffix == f".{format}" else f"lookalike-{format}"
        headers = {
            "content-disposition": f'attachment; filename="{stem}{suffix}"',
            "lookalike-notes": answers.first_notes(notes),
        }
        return Response(data, headers=headers, media_type="application/octet-stream")


def _jpeg(entry: Entry, data: bytes) -> Response:
    headers = None if uploads.is_upload(entry.id) else _FOR_EVER
    return Response(data, headers=headers, media_type="image/jpeg")


async def _body(request: Request, limit: int) -> bytes:
    """Return a request's body, of which no more than the limit is ever read."""
    refusal = HTTPException(413, f"That is over the limit of {limit / 1e6:g} MB. Send less.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    chunks, size = [], 0
    async for chunk in request.stream():
        size += len(chunk)
        if size > limit:
            raise refusal
        chunks.append(chunk)
    return b"".join(chunks)


async def _failure(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, LookalikeError):
        status = 404 if isinstance(error, UnknownError) else 400
        return JSONResponse({"error": printable(str(error))}, status)
    message = "Something went wrong. The terminal that runs `lookalike serve` has the details."
    return JSONResponse({"error": message}, 500)
