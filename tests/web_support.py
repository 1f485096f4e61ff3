"""Real servers on loopback, and a folder of the awkward files that people have."""

import os
import shutil
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import ClassVar

import httpx
import pytest
from PIL import Image

from lookalike import Box, Index, Model, Registry, Searcher
from lookalike.web.server import Server
from support import Planted, plant, scene

MARKUP = "<img src=x onerror=alert(1)> & 'more'.jpg" if os.name == "posix" else "&lt;b&gt;.jpg"
NOT_UTF8 = sys.platform == "linux"


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@dataclass(frozen=True)
class Borrowed(Model):
    """A stranger's model."""

    name = "borrowed"

    def fit(self, query, background):
        return Registry().resolve(Model, "whitening:luck=0").fit(query, background)


@dataclass(frozen=True)
class Uncalibrated(Borrowed):
    """A model whose scores say nothing of chance."""

    name = "uncalibrated"

    def fit(self, query, background):
        return replace(super().fit(query, background), luck=None)


@dataclass(frozen=True)
class Gated(type(Registry().resolve(Searcher, "cascade"))):
    """A stranger's searcher, which waits to be let through."""

    name = "gated"
    gate: ClassVar = threading.Event()
    parts: ClassVar = []

    def shortlist(self, plan, segment, pictures):
        self.parts.extend(pictures)
        assert self.gate.wait(60)
        return super().shortlist(plan, segment, pictures)


def swap(first, second):
    spare = first.with_name("spare")
    first.rename(spare)
    second.rename(first)
    spare.rename(second)


def make_archive(folder):
    """Return a `Planted` that also holds a turned photograph, a document and odd names."""
    archive = Planted.make(folder, plain=6)
    pictures = [scene(20 + seed) for seed in range(3)]
    for name, picture in zip((MARKUP, "turned.jpg", "book.tif"), pictures, strict=True):
        archive.truth[name] = plant(picture, 210, 30, 150)
    pictures[0].save(folder / MARKUP, quality=90)
    exif = Image.Exif()
    exif[0x0112] = 6
    pictures[1].transpose(Image.Transpose.ROTATE_90).save(folder / "turned.jpg", exif=exif)
    scene(30).save(folder / "book.tif", save_all=True, append_images=[pictures[2]])
    large = scene(31, (2400, 1600))
    archive.truth["large.jpg"] = plant(large, 1300, 500, 800)
    large.save(folder / "large.jpg")
    if NOT_UTF8:
        scene(32).save(folder / os.fsdecode(b"caf\xe9.jpg"))
    return archive


@dataclass
class Site:
    """A running server, and a client of it."""

    server: Server
    http: httpx.Client

    @property
    def index(self):
        return self.server.service.index

    @property
    def labels(self):
        return self.server.service.labels

    def id(self, name, page=1):
        return self.server.service.collection().named(name, page).id

    def search(self, name, box, **more):
        return self.http.post("/api/search", json={"id": self.id(name), "box": Box.of(box), **more})

    def update(self):
        Index.build(self.index.info().folder, self.index.path)


@contextmanager
def serving(folder, host="127.0.0.1", **options):
    """Index a folder and serve it, with the previews beside it."""
    registry = Registry([Borrowed, Uncalibrated, Gated])
    index = Index.build(folder, folder.with_name("index.zarr"), registry=registry, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder.with_name("cache")))
        server = Server(index, host, 0)
    server.snaps.is_available = False  # or any labelling would run the network
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        with httpx.Client(base_url=server.origin, timeout=120, trust_env=False) as http:
            yield Site(server, http)
    finally:
        server.stop()
        thread.join()


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return make_archive(tmp_path_factory.mktemp("archive") / "pictures")


@pytest.fixture(scope="module")
def site(archive):
    """Shared by a module's tests, so never changed."""
    with serving(archive.folder) as running:
        yield running


@pytest.fixture
def few_pictures(archive, tmp_path):
    """Four pictures in `tmp_path / "pictures"`, which a test may change."""
    (tmp_path / "pictures").mkdir()
    for name in ("face0.jpg", "face2.jpg", "face3.jpg", "plain0.jpg"):
        shutil.copy(archive.folder / name, tmp_path / "pictures")
    return tmp_path / "pictures"


@pytest.fixture
def own_site(few_pictures):
    with serving(few_pictures) as running:
        yield running


@pytest.fixture
def gated():
    Gated.gate.clear()
    Gated.parts.clear()
    yield Gated
    Gated.gate.set()
