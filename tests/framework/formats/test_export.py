import csv
import html
import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from lookalike import Box, Hit, Hits
from lookalike.formats import FORMATS, originals, records, render, save, sheet
from lookalike.output.names import distinct
from lookalike.pictures.reader import is_our_output, read_picture

SIZE = (90, 60)


@pytest.fixture
def hits(tmp_path):
    """Two files of one name, two of one stem, two pages of one file, and boxes on the edge."""
    random = np.random.default_rng(0)
    found = []
    for query, name, page, box in [
        ("seal", "a/x.png", 1, Box(0, 0, 90, 60)),
        ("seal", "b/x.png", 1, Box(70, 40, 20, 20)),
        ("seal", "b/x.tif", 1, Box(0, 10, 30, 20)),
        ("seal", "b/x.tif", 2, Box(89, 59, 1, 1)),
        ("a/stamp", "b/x.png", 1, Box(5, 6, 7, 8)),
    ]:
        path = tmp_path / "photos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        first, second = map(Image.fromarray, random.integers(0, 256, (2, 60, 90, 3), np.uint8))
        first.save(path, append_images=[second] if path.suffix == ".tif" else [])
        found.append(Hit(query, name, box, 1 - len(found) / 8, path, SIZE, page))
    return Hits(found, ["seal", "nothing", "a/stamp"])


def rows_of(data):
    return list(csv.DictReader(io.StringIO(data.decode())))


def unzipped(hits, format):
    with zipfile.ZipFile(io.BytesIO(render(hits, format))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_csv_and_json_hold_the_same_records(hits):
    hit = replace(hits[3], score=np.float32(0.1), mirrored=True, angle=90, duplicates=("c", "d"))
    assert render(Hits([hit]), "csv").decode().splitlines() == [
        "query,image,x,y,width,height,score,page,path,mirrored,angle,duplicates",
        f"seal,b/x.tif,89,59,1,1,0.1,2,{hit.path},true,90.0,c|d",
    ]
    assert json.loads(render(hits, "json")) == records(hits)
    assert list(records(hits)[0]) == list(rows_of(render(hits, "csv"))[0])


def test_table(hits):
    assert render(hits[3:4], "table").decode().split("\n\n")[:2] == [
        "seal: 1 match\n"
        "rank  score  x,y,width,height  image\n"
        "   1  0.625  89,59,1,1         b/x.tif  (page 2)",
        "nothing: no match",
    ]


def test_pycocotools_reads_and_scores_coco(hits, tmp_path):
    save(hits, tmp_path / "coco.json", "coco")
    truth = COCO(tmp_path / "coco.json")
    found = [
        (truth.cats[a["category_id"]]["name"], image["file_name"], image["page"], *a["bbox"])
        for image in truth.imgs.values()
        for a in truth.imgToAnns[image["id"]]
    ]
    assert sorted(found) == sorted((hit.query, hit.image, hit.page, *hit.box) for hit in hits)
    results = truth.loadRes(json.loads(render(hits, "coco"))["annotations"])
    evaluation = COCOeval(truth, results, "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert evaluation.stats[0] == pytest.approx(1)


def test_voc_counts_from_one_and_includes_both_ends(hits):
    files = unzipped(hits, "voc")
    found = [
        (item.findtext("name"), row["image"], int(row["page"]), left - 1, top - 1, right, bottom)
        for row in rows_of(files["files.csv"])
        for item in ElementTree.fromstring(files[row["file"]]).iter("object")
        for left, top, right, bottom in [[int(side.text) for side in item.find("bndbox")]]
    ]
    assert sorted(found) == sorted((h.query, h.image, h.page, *h.box.corners) for h in hits)


def test_yolo_labels_mirror_the_collection(hits):
    files = unzipped(hits, "yolo")
    assert [row["file"] for row in rows_of(files["files.csv"])] == [
        f"labels/{stem}.txt" for stem in ("a/x", "b/x", "b/x_2", "b/x_page2")
    ]
    assert files["classes.txt"] == b"seal\nnothing\na/stamp\n"
    labels = np.loadtxt(io.BytesIO(files["labels/b/x.txt"])) * [1, *SIZE, *SIZE]
    np.testing.assert_allclose(labels, [[0, 80, 50, 20, 20], [2, 8.5, 10, 7, 8]], atol=1e-4)


def test_crops_are_the_exact_pixels(hits):
    files = unzipped(hits, "crops")
    for hit, row in zip(hits, rows_of(files["hits.csv"]), strict=True):
        expected = Image.fromarray(read_picture(hit.path, hit.page).pixels).crop(hit.box.corners)
        assert np.array_equal(Image.open(io.BytesIO(files[row["crop"]])), expected)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("queries", [[], ["seal"]])
def test_no_hits(format, queries, tmp_path):
    output = tmp_path / ("out.png" if format == "sheet" else "out")
    assert save(Hits([], queries), output, format) == []
    if format == "coco":
        assert not COCO(output).anns
    elif format == "json":
        assert json.loads(output.read_bytes()) == []
    elif format == "sheet":
        assert read_picture(output).pixels.min() < 100
    elif format in ("table", "html"):
        assert b"no match" in output.read_bytes()
    else:
        table = next(output.glob("*.csv")) if output.is_dir() else output
        assert table.read_text().count("\n") == 1


@pytest.mark.parametrize("name", ["crops", "sheet.jpg", "html.html"])
def test_missing_and_changed_originals_are_noted(hits, name, tmp_path, monkeypatch):
    hits[0].path.unlink()
    Image.new("RGB", (50, 50)).save(hits[1].path)
    reads = []
    monkeypatch.setattr(originals, "read_picture", lambda *a: reads.append(a) or read_picture(*a))
    gone, changed = save(hits, tmp_path / name, Path(name).stem)
    assert str(hits[0].path) in gone
    assert "changed since it was indexed" in changed
    assert len(reads) == 4


@pytest.mark.parametrize(
    "name",
    ["=1+1", "-01", '<b>a & "b"', "caf\udce9", "\x1b[31m[red]\r\n", "{{ 7*7 }}", "../東" * 80],
    ids=range(7),
)
def test_names_stay_text(hits, name):
    named = Hits([replace(hits[0], query=name, image=f"{name}.png", duplicates=(name,))])
    blobs = {format: render(named, format) for format in FORMATS}
    assert json.loads(blobs["json"])[0]["image"] == f"{name}.png"
    (row,) = rows_of(blobs["csv"])
    assert not any(cell.startswith(("=", "-")) for cell in row.values())
    assert all(line.isprintable() for line in blobs["table"].decode().split("\n"))
    page = blobs["html"].decode()
    shown = page.split('<span class="name">')[1].split("<")[0]
    assert html.unescape(shown) == row["image"].removeprefix("./")
    (xml,) = (data for file, data in unzipped(named, "voc").items() if file.endswith(".xml"))
    assert ElementTree.fromstring(xml).findtext("object/name") == row["query"].removeprefix("'")
    assert not any(".." in file.split("/") for f in ("voc", "crops") for file in unzipped(named, f))


def test_the_page_is_self_contained(hits, tmp_path):
    page = render(hits, "html", {"seal": Image.new("RGBA", (9, 400))}).decode()
    assert page.count("src=") == page.count('src="data:image/jpeg') == len(hits) + 1
    assert str(tmp_path) not in page


@pytest.mark.parametrize("name", ["sheet.png", "sheet.JPG"])
def test_the_sheet_shows_the_example_and_is_never_indexed(hits, name, tmp_path):
    save(hits, tmp_path / name, examples={"seal": Image.new("RGB", (40, 40), "blue")})
    blue = (np.abs(read_picture(tmp_path / name).pixels - [0, 0, 255]) < 9).all(axis=2)
    assert blue.sum() > 150**2
    assert is_our_output(tmp_path / name)


def test_a_full_sheet_says_so(hits, tmp_path, monkeypatch):
    monkeypatch.setattr(sheet, "MAX_ROWS", 2)
    assert "4 of 5 hits" in save(hits, tmp_path / "sheet.png")[0]


@pytest.mark.parametrize("box", [Box(1000, 700, 40, 30), Box(0, 0, 300, 900), Box(1500, 0, 99, 50)])
def test_a_view_has_its_box_on_the_object(box, tmp_path):
    scan = Image.new("L", (1599, 900))
    scan.paste(255, tuple(box.corners))
    scan.save(tmp_path / "scan.png")
    hit = Hit("q", "scan.png", box, 1, tmp_path / "scan.png", scan.size)
    image, drawn = originals.views([hit], (200, 150), lambda *view: view)[0][hit]
    bright = image.point(lambda level: level > 127).getbbox()
    np.testing.assert_allclose(bright, drawn.corners, atol=1.5)
    assert drawn.width > 45


@settings(derandomize=True)
@given(st.lists(st.sampled_from(["a", "A", "a_2", "A_3", "a_2_2", "b"])))
def test_file_names_never_collide(names):
    assert len({name.casefold() for name in distinct(names)}) == len(names)
