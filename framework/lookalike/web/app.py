"""The routes. A handler reads a request, calls the service, and writes the answer."""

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
from lookalike.web import previews, responses, uploads
from lookalike.web.collection import Entry, UnknownPictureError
from lookalike.web.comparisons import compared
from lookalike.web.discovery import DiscoveryService
from lookalike.web.labelling import LabelService
from lookalike.web.requests import (
    HitReference,
    LabelChange,
    SearchRequest,
    read_body,
    read_parameters,
)
from lookalike.web.service import SearchService
from lookalike.web.snapping import SnapQueue
from lookalike.web.workers import WorkerPool, outcome

_MOST_JSON = 8_000_000

# Not left to `mimetypes`, which on Windows may take scripts for plain text.
_STATIC = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_FOR_EVER = {"cache-control": "private, max-age=86400, immutable"}  # an id names its pixels


def create_app(service: SearchService, snaps: SnapQueue) -> Starlette:
    """Return the page and its API. It trusts every request, so it needs an `AccessGuard`."""
    api = _Api(service, snaps)
    routes = [
        Route("/api/search", api.search, methods=["POST"]),
        Route("/api/pictures/{id}/region", api.region),
        Route("/api/pictures/{id}/expect", api.expect, methods=["POST"]),
        Route("/api/pictures/{id}/{kind}", api.preview),
        Route("/api/pictures/{id}", api.picture),
        Route("/api/pictures", api.pictures),
        Route("/api/collection", api.collection),
        Route("/api/filters", api.filters),
        Route("/api/choices", api.choices),
        Route("/api/progress/{ticket}", api.progress),
        Route("/api/uploads", api.upload, methods=["POST"]),
        Route("/api/explain", api.explain, methods=["POST"]),
        Route("/api/compare", api.compare, methods=["POST"]),
        Route("/api/export/{format}", api.export, methods=["POST"]),
        Route("/api/snap", api.snap, methods=["POST"]),
        Route("/api/groups", api.groups, methods=["GET", "POST", "DELETE"]),
        Route("/api/groups/{name}", api.group),
        Route("/api/groups/export/{format}", api.export_groups, methods=["POST"]),
        Route("/api/labels", api.labels),
        Route("/api/labels", api.change_labels, methods=["POST"]),
        Route("/api/labels/revision", api.revision),
        Route("/api/labels/export/{format}", api.export_labels, methods=["POST"]),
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

    def __init__(self, service: SearchService, snaps: SnapQueue) -> None:
        self._service, self._snaps, self._labels = service, snaps, LabelService(service, snaps)
        self._discovery = DiscoveryService(service)
        # Apart, so that a search never queues behind pictures, nor either behind a long export.
        self._searches, self._decoders, self._exports = WorkerPool(3), WorkerPool(3), WorkerPool(2)

    def collection(self, request: Request) -> Response:
        return JSONResponse(responses.collection(self._service.collection()))

    def filters(self, request: Request) -> Response:
        return JSONResponse(responses.filters(self._service.collection()))

    def choices(self, request: Request) -> Response:
        return JSONResponse(responses.choices(self._service) | {"snap": self._snaps.is_available})

    def pictures(self, request: Request) -> Response:
        url = read_parameters(request.query_params)
        total, entries = self._service.collection().listing(url.filter, url.start, url.count)
        return JSONResponse({"total": total, "pictures": list(map(responses.picture, entries))})

    def picture(self, request: Request) -> Response:
        url = read_parameters(request.query_params)
        entry = self._service.entry(request.path_params["id"], url.page)
        previous, following = self._service.neighbours(entry, url.filter)
        return JSONResponse(responses.picture(entry) | {"previous": previous, "next": following})

    async def preview(self, request: Request) -> Response:
        service, kind = self._service, request.path_params["kind"]
        if kind not in previews.SIDES:
            raise HTTPException(404)

        def look() -> tuple[Entry, bytes | None]:
            entry = service.entry(request.path_params["id"])
            return entry, service.previews.kept(entry, kind)

        entry, data = await run_in_threadpool(look)
        data = data or await self._decoders.run(
            request, lambda _: service.previews.make(entry, kind)
        )
        return _jpeg(entry, data)

    async def region(self, request: Request) -> Response:
        service, url = self._service, read_parameters(request.query_params)
        box = None if url.box is None else Box.of(url.box)

        def cut(_: object) -> Response:
            entry = service.entry(request.path_params["id"])
            image = service.originals.region(entry, box, url.side)
            return _jpeg(entry, encoded(image, "JPEG", quality=88))

        return await self._decoders.run(request, cut)

    async def expect(self, request: Request) -> Response:
        await self._decoders.run(request, lambda _: self._service.expect(request.path_params["id"]))
        return JSONResponse({})

    async def upload(self, request: Request) -> Response:
        name = read_parameters(request.query_params).name[:255] or "picture"
        data = await _body(request, uploads.MOST_BYTES)
        entry = await self._decoders.run(request, lambda _: self._service.upload(name, data))
        return JSONResponse(responses.picture(entry))

    async def search(self, request: Request) -> Response:
        service, search = self._service, await _search(request)
        sent = read_parameters(request.query_params).previews

        def find(progress: Progress) -> Response:
            found, notes, token = service.search(search, progress)
            kept = {entry.id: service.previews.kept(entry, "preview") for entry, *_ in found[:sent]}
            return JSONResponse(responses.results(found, notes, kept) | {"search": token})

        return await self._searches.run(request, find)

    async def progress(self, request: Request) -> Response:
        report = self._searches.progress.get(request.path_params["ticket"], (None, 0, 0))
        return JSONResponse(responses.progress(report))

    async def explain(self, request: Request) -> Response:
        search = await _search(request)
        cells, extent = await self._exports.run(request, lambda _: self._service.explain(search))
        return JSONResponse({"cells": cells.tolist(), "extent": extent})

    async def compare(self, request: Request) -> Response:
        search, url = await _search(request), read_parameters(request.query_params)
        region = None if url.box is None else Box.of(url.box)
        return await self._decoders.run(
            request, lambda _: JSONResponse(compared(self._service, search, region, url.side))
        )

    async def export(self, request: Request) -> Response:
        format = formats.format_for(None, request.path_params["format"])
        search = await _search(request)
        data, notes = await self._exports.run(
            request, lambda _: self._service.export(search, format)
        )
        return _attachment(_file_name("lookalike", format), data, notes)

    def groups(self, request: Request) -> Response:
        if request.method == "POST":
            self._discovery.start()
        elif request.method == "DELETE":
            self._discovery.stop()
        return JSONResponse(self._discovery.listing(read_parameters(request.query_params)))

    def group(self, request: Request) -> Response:
        return JSONResponse(self._discovery.group(request.path_params["name"]))

    async def export_groups(self, request: Request) -> Response:
        format = formats.format_for(None, request.path_params["format"])
        data, notes = await self._exports.run(
            request, lambda _: formats.render_with_notes(self._discovery.found(), format)
        )
        return _attachment(_file_name("groups", format), data, notes)

    async def snap(self, request: Request) -> Response:
        reference = read_body(await _body(request, _MOST_JSON), HitReference)
        hit = await run_in_threadpool(self._service.hit, reference, "")
        return JSONResponse(responses.outline(await outcome(request, self._snaps.ahead(hit))))

    def labels(self, request: Request) -> Response:
        return JSONResponse(self._labels.view(read_parameters(request.query_params)))

    def revision(self, request: Request) -> Response:
        return JSONResponse({"revision": self._labels.revision(), "snapping": len(self._snaps)})

    async def change_labels(self, request: Request) -> Response:
        url = read_parameters(request.query_params)
        change = read_body(await _body(request, _MOST_JSON), LabelChange)

        def save() -> Response:
            label = self._labels.change(change, url.author)
            url.label = label if url.label == change.label else url.label
            return JSONResponse(self._labels.view(url))

        return await run_in_threadpool(save)  # to the end, even if the client hangs up

    async def export_labels(self, request: Request) -> Response:
        format, url = request.path_params["format"], read_parameters(request.query_params)
        if format not in ("zip", "csv"):
            raise HTTPException(404)
        data, notes = await self._exports.run(
            request, lambda _: self._labels.export(format, url.incomplete)
        )
        return _attachment(f"labels.{format}", data, notes)


async def _search(request: Request) -> SearchRequest:
    return read_body(await _body(request, _MOST_JSON), SearchRequest)


def _file_name(stem: str, format: str) -> str:
    suffix = formats.suffix_for(format)
    return stem + suffix if suffix == f".{format}" else f"{stem}-{format}{suffix}"


def _attachment(name: str, data: bytes, notes: list[str]) -> Response:
    headers = {
        "content-disposition": f'attachment; filename="{name}"',
        "lookalike-notes": responses.first_notes(notes),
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
        status = 404 if isinstance(error, UnknownPictureError) else 400
        return JSONResponse({"error": printable(str(error))}, status)
    return JSONResponse({"error": responses.BUG}, 500)
