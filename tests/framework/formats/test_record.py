"""Citing a search, and running it again."""

import base64
import io
import json
import shutil
from dataclasses import dataclass, replace

import numpy as np
import pytest
from lxml import html
from PIL import Image

from index_support import Shades, build, fill, pattern, put
from lookalike import (
    Box,
    Example,
    Hits,
    Index,
    LookalikeError,
    Query,
    Registry,
    option,
    read_picture,
    repeat,
)
from lookalike.formats.accepted import cited_marks
from lookalike.formats.excerpts import excerpt_of
from lookalike.formats.record import read_record
from lookalike.store.scope import Exactly
from lookalike_plugins.models.whitening import Whitening
from support import scene

pytestmark = pytest.mark.filterwarnings("ignore::lookalike.LookalikeWarning")
BOX = 8, 8, 40, 32


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(fill(tmp_path_factory.mktemp("record") / "pictures", range(6)), feature="shades")


@pytest.fixture
def index(built, tmp_path):
    shutil.copytree(built.path.parent, tmp_path / "own")
    return build(tmp_path / "own/pictures")


def search(index, query, box=None, **options):
    return index.search(query, box, **{"searcher": "exact", "top": 4} | options)


def private_picture():
    """A pattern in the corner of a larger picture, whose far side is red."""
    picture, file = Image.new("RGB", (400, 300), "red"), io.BytesIO()
    picture.paste(pattern(2), (0, 0))
    picture.save(file, "PNG")
    return file.getvalue()


@pytest.mark.parametrize(("name", "format"), [("report.html", None), ("record.json", "record")])
def test_any_query_is_repeated(built, tmp_path, name, format):
    outside = tmp_path / "elsewhere" / "seal.ppm"
    put(outside, 20)
    first = search(built, built.folder / "1.ppm", BOX)
    queries = [
        Query([Example(built.folder / "1.ppm", BOX)], name='</title>\udce9"').with_feedback(
            first[1:2], first[2:3]
        ),
        Query([Example(outside, BOX)]),
        Query([Example(private_picture(), BOX)], name="bytes"),
        Query([Example(np.asarray(pattern(3)))], name="array"),
    ]
    options = {"model": Whitening(ridge=0.5), "angles": np.array([0, 90]), "per_image": 2}
    hits = search(built, queries, exclude=[Exactly("4.ppm"), "5.*"], **options)[1:]
    hits.save(tmp_path / name, format)
    assert str(tmp_path.parent) not in (tmp_path / name).read_text()
    outside.unlink()
    files = sorted(tmp_path.parent.rglob("*"))
    again = repeat(tmp_path / name, built)
    assert (again.same_collection, again.same_hits, again.hits) == (True, True, hits)
    assert sorted(tmp_path.parent.rglob("*")) == files


def test_a_report_cites_and_gives_away_no_more_than_the_surroundings(built, tmp_path):
    search(built, private_picture(), BOX)[:2].save(tmp_path / "report.html")
    footer = html.parse(tmp_path / "report.html").xpath("//footer")[0].text_content()
    record = read_record(tmp_path / "report.html")
    for fact in (built.info().fingerprint, "box 8,8,40,32", "top=4", record.date, record.version):
        assert fact in footer
    assert [bool(hit.image) for hit in record.hits] == [True, True, False, False]
    assert Image.open(io.BytesIO(record.queries[0].positives[0].excerpt.parts[0].png)).size == (
        59,
        51,
    )
    assert "pixels in the record" in repeat(tmp_path / "report.html", built).report[2]
    (tmp_path / "scan.png").write_bytes(private_picture())
    assert len(repeat(tmp_path / "report.html", built, pictures=[tmp_path]).report) == 3


def test_a_record_holds_only_the_surroundings_of_a_strip(built, tmp_path):
    search(built, private_picture(), (0, 8, 300, 20)).save(tmp_path / "record.json", "record")
    assert (
        base64.b64encode(private_picture()).decode() not in (tmp_path / "record.json").read_text()
    )
    (part,) = read_record(tmp_path / "record.json").queries[0].positives[0].excerpt.parts
    assert Image.open(io.BytesIO(part.png)).size == (330, 58)


def test_marked_hits_are_cited_and_looked_up(index, tmp_path):
    query, path = Query([Example(index.folder / "1.ppm", BOX)]), tmp_path / "report.html"
    found = search(index, query)
    right = [replace(found[1], box=Box(1, 2, 30, 20), corners=(), verified=True), found[3]]
    cited_marks(index, [query], right).save(path)
    again = repeat(path, index)
    assert again.same_hits
    assert [(h.image, h.box, h.corners, h.verified) for h in again.hits] == [
        (h.image, h.box, h.corners, h.verified) for h in right
    ]
    right[1].path.unlink()
    assert "1 of 2 found again, 1 gone" in repeat(path, build(index.folder)).report[-1]


@pytest.mark.parametrize("orientation", [1, 6])
def test_an_excerpt_of_a_jpeg_is_decoded_as_the_original_is(orientation):
    exif, file = Image.Exif(), io.BytesIO()
    exif[274] = orientation
    scene(1, (810, 610)).save(file, "JPEG", quality=85, exif=exif)
    box = Box(200, 150, 200, 220)
    restored = excerpt_of(Example(file.getvalue(), box), turned=False).restored()
    first, second = (
        read_picture(each, 1, lambda *_: 0.1, region=box).pixels
        for each in (file.getvalue(), restored)
    )
    assert np.array_equal(first, second)


def test_changes_are_told(index, tmp_path):
    folder, path = index.folder, tmp_path / "record.json"
    hits = search(index, folder / "1.ppm", BOX, top=9)
    hits.save(path, "record")
    (folder / "1.ppm").rename(folder / "renamed.ppm")
    assert repeat(path, index).same_hits  # even before an update
    again = repeat(path, build(folder, rebuild=True))
    assert again.same_collection
    assert "other names" in again.report[1]
    (folder / "2.ppm").unlink()
    again = repeat(path, build(folder))
    assert (again.same_collection, again.same_hits) == (False, False)
    assert again.report[1] == "The collection has changed: 6 pictures then, and 5 now."
    assert "1 gone" in again.report[-1]
    put(folder / "renamed.ppm", 9)
    with pytest.raises(LookalikeError, match="is not as it was"):
        repeat(path, build(folder))
    fill(folder, [7])
    build(folder)
    hits.save(path, "record")  # hits are cited by the collection that gave them
    assert read_record(path).collection.pictures == 6


@dataclass(frozen=True)
class Loading(Whitening):
    name = "loading"
    weights: str = option("", "a file to load")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scheduler": "anywhere"}, "unknown setting"),
        ({"on_error": "print"}, "unknown setting"),
        ({"model": "os.system"}, "No model named"),
        ({"model": "loading:weights=theirs.pkl"}, "`trust=True`"),
        ({"include": 7}, "damaged"),
        ({"top": 0}, "at least 1"),
    ],
)
def test_a_record_is_only_data(built, tmp_path, change, message):
    search(built, built.folder / "1.ppm", BOX).save(path := tmp_path / "record.json", "record")
    record = json.loads(path.read_text())
    record["settings"] |= change
    path.write_text(json.dumps(record))
    with pytest.raises(LookalikeError, match=message):
        repeat(path, Index(built.path, registry=Registry([Shades, Loading])))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "holds no record"),
        ("<html></html>", "holds no record"),
        ('{"lookalike-record": 2}', "Upgrade"),
        ('{"lookalike-record": 1}', "damaged"),
    ],
)
def test_other_files_are_refused(built, tmp_path, text, message):
    (tmp_path / "file").write_text(text)
    with pytest.raises(LookalikeError, match=message):
        repeat(tmp_path / "file", built)
    with pytest.raises(LookalikeError, match="Only the hits of a search"):
        Hits().save(tmp_path / "none.json", "record")
