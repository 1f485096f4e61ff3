import csv
import html
import io
import json
import shutil
import tracemalloc
import zipfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from globox import AnnotationSet
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from lookalike import Box, Hit, Hits, LookalikeError
from lookalike.formats import (
    FOLDER_FORMATS,
    HIT_FORMATS,
    datasets,
    originals,
    records,
    render,
    render_with_notes,
    save,
    sheet,
)
from lookalike.formats.originals import views
from lookalike.output.names import distinct
from lookalike.pictures.identity import content_id, digest_of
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
    return Hits(map(identified, found), ["seal", "nothing", "a/stamp"])


def identified(hit):
    return replace(hit, content=content_id(digest_of(hit.path), hit.path.stat().st_size))


def rows_of(data):
    return list(csv.DictReader(io.StringIO(data.decode())))


def unzipped(hits, format):
    with zipfile.ZipFile(io.BytesIO(render(hits, format))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_csv_and_json_hold_the_same_records(hits):
    hit = replace(hits[3], score=np.float32(0.1), mirrored=True, angle=90, duplicates=("c", "d"))
    hit = replace(hit, confidence=0.25)
    assert render(Hits([hit]), "csv").decode().splitlines() == [
        "query,image,x,y,width,height,score,page,path,mirrored,angle,duplicates,"
        "verified,corners,content,confidence",
        f"seal,b/x.tif,89,59,1,1,0.1,2,{hit.path},true,90.0,c|d,"
        f'false,"[[89.0, 59.0], [90.0, 59.0], [90.0, 60.0], [89.0, 60.0]]",{hit.content},0.25',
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


def test_the_first_page_of_a_pdf_is_named_like_the_others(hits):
    assert b"a.PDF  (page 1)" in render(Hits([replace(hits[0], image="a.PDF")]), "table")


def test_pycocotools_reads_and_scores_coco(hits, tmp_path):
    save(hits, tmp_path / "coco.json", "coco")
    truth = COCO(tmp_path / "coco.json")
    found = [
        (truth.cats[a["category_id"]]["name"], image["source"], image["page"], *a["bbox"])
        for image in truth.imgs.values()
        for a in truth.imgToAnns[image["id"]]
    ]
    assert sorted(found) == sorted((hit.query, hit.image, hit.page, *hit.box) for hit in hits)
    names = [image["file_name"] for image in truth.imgs.values()]
    assert names == ["a/x.png", "b/x.png", "b/x.tif", "b/x.tif_page2.png"]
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


def boxes_in(annotations, labels):
    """Return what globox read: the picture's name, the label, and the corners."""
    return sorted(
        (each.image_id, labels.get(box.label, box.label), *np.round(box.ltrb, 3).tolist())
        for each in annotations
        for box in each.boxes
    )


def test_another_tool_reads_the_yolo_set_wherever_it_is_moved(hits, tmp_path):
    save(hits, tmp_path / "out", "yolo")
    root = (tmp_path / "out").rename(tmp_path / "moved")
    data = yaml.safe_load((root / "data.yaml").read_text())
    assert data == {"train": "images/train", "val": "images/val", "nc": 3, "names": [*hits.queries]}
    assert (root / "classes.txt").read_bytes() == b"seal\nnothing\na/stamp\n"
    read = [
        each
        for side in ("train", "val")
        for each in AnnotationSet.from_yolo_v5(
            root / "labels" / side, image_folder=root / data[side], image_extension=".png"
        )
    ]
    stems = ["a_x", "b_x", "b_x_2", "b_x_page2", "b_x"]
    assert boxes_in(read, {"0": "seal", "2": "a/stamp"}) == sorted(
        (f"{stem}.png", hit.query, *hit.box.corners) for stem, hit in zip(stems, hits, strict=True)
    )
    for stem, hit in zip(stems, hits, strict=True):
        (copy,) = root.glob(f"images/*/{stem}.png")
        assert np.array_equal(Image.open(copy), read_picture(hit.path, hit.page).pixels)


def test_another_tool_reads_voc_and_coco(hits, tmp_path):
    save(hits, tmp_path / "voc", "voc")
    save(hits, tmp_path / "coco.json", "coco")
    stems = ["a/x", "b/x", "b/x_2", "b/x_page2", "b/x"]
    assert (tmp_path / "voc/ImageSets/Main/default.txt").read_text().split() == stems[:4]
    assert (tmp_path / "voc/labelmap.txt").read_text() == "seal:::\nnothing:::\na/stamp:::\n"
    voc = AnnotationSet.from_pascal_voc(tmp_path / "voc/Annotations", recursive=True)
    assert boxes_in(voc, {}) == sorted(
        (f"{stem}.png", hit.query, hit.box.x + 1, hit.box.y + 1, *hit.box.corners[2:])
        for stem, hit in zip(stems, hits, strict=True)
    )
    assert all((tmp_path / "voc/JPEGImages" / each.image_id).is_file() for each in voc)
    coco = boxes_in(AnnotationSet.from_coco(tmp_path / "coco.json"), {})
    assert sorted(box[1:] for box in coco) == sorted((h.query, *h.box.corners) for h in hits)


def hit_on(path, query="q", box=(2, 2, 9, 9)):
    return identified(Hit(query, path.name, Box(*box), 1, path, read_picture(path).size))


def test_a_picture_is_copied_if_a_trainer_reads_it_as_we_do_and_else_converted(tmp_path):
    ramp = Image.linear_gradient("L").resize((64, 32))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for name in ("plain1.jpg", "plain2.png", "other.bmp", "video.jpg"):
        ramp.save(tmp_path / name)
    shutil.copy(tmp_path / "plain2.png", tmp_path / "plain3.jpg")
    with (tmp_path / "video.jpg").open("ab") as file:
        file.write(b"a film")
    ramp.save(tmp_path / "turned1.jpg", exif=exif)
    ramp.save(tmp_path / "turned2.png", exif=exif)
    ramp.convert("CMYK").save(tmp_path / "print.jpg")
    Image.merge("LA", (ramp, ramp)).save(tmp_path / "clear.png")
    Image.fromarray(np.asarray(ramp, np.uint16) * 4).save(tmp_path / "deep.png")
    paths = list(tmp_path.iterdir())
    assert save(Hits(map(hit_on, paths)), tmp_path / "out", "yolo") == []
    for path in paths:
        (copy,) = tmp_path.glob(f"out/images/*/{path.stem}.*")
        assert (copy.read_bytes() == path.read_bytes()) == path.name.startswith("plain")
        assert not copy.samefile(path)
        with Image.open(copy) as image:
            assert {"JPEG": ".jpg", "PNG": ".png"}[image.format] == copy.suffix
            assert ExifTags.Base.Orientation not in image.getexif()
            seen = np.asarray(image.convert("RGB"), int)
        assert np.abs(seen - read_picture(path).pixels).max() < 4


def sides_of(hits):
    return {
        r["image"]: r["file"].split("/")[1] for r in rows_of(unzipped(hits, "yolo")["files.csv"])
    }


def test_the_split_is_repeatable_by_class_and_keeps_identical_pictures_together(tmp_path):
    found = []
    for number in range(22):
        for suffix in ("png", "bmp"):
            Image.new("L", (20, 20), number).save(tmp_path / f"{number}.{suffix}")
            query = {0: "lone", 1: "pair", 2: "pair"}.get(number, "many")
            found.append(hit_on(tmp_path / f"{number}.{suffix}", query))
    sides = sides_of(Hits(found))
    assert sides == sides_of(Hits(found[::-1]))
    assert all(sides[f"{number}.png"] == sides[f"{number}.bmp"] for number in range(22))
    assert (sides["0.png"], {sides["1.png"], sides["2.png"]}) == ("train", {"train", "val"})
    assert sum(sides[f"{number}.png"] == "val" for number in range(3, 22)) == 4
    assert set(sides_of(Hits(found[:3])).values()) == {"train", "val"}
    assert "only one different picture" in save(Hits(found[:2]), tmp_path / "out", "yolo")[0]
    assert yaml.safe_load((tmp_path / "out/data.yaml").read_text())["val"] == "images/train"


@given(st.integers(16, 30_000), st.floats(0, 1), st.booleans(), st.sampled_from(["f4", "f8"]))
def test_yolo_edges_stay_inside_the_picture(side, share, at_end, precision):
    width = max(1, round(side * share))
    hit = Hit("q", "a", Box(at_end * (side - width), 0, width, side), 1, Path("a"), (side, side))
    centre, size = np.array(datasets._shares(hit).split(), precision).reshape(2, 2)
    edges = np.concatenate([centre - size / 2, centre + size / 2])
    assert 0 <= edges.min() <= edges.max() <= 1
    np.testing.assert_allclose(edges * side, hit.box.corners, atol=0.02)


@pytest.mark.parametrize(("name", "format"), [("a", "yolo"), ("a.zip", "voc"), ("a", "crops")])
def test_memory_does_not_grow_with_the_pictures(name, format, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "0.png")
    hit = hit_on(tmp_path / "0.png", box=(0, 0, 200, 200))
    save(Hits([hit]), tmp_path / name, format)  # imports
    tracemalloc.start()
    save(Hits(replace(hit, image=f"{n}.png") for n in range(100)), tmp_path / name, format)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 40 * noise.nbytes


@pytest.mark.parametrize("format", ["crops", "sheet", "html", "coco", "voc", "yolo"])
def test_files_that_swap_names_keep_their_own_hits(hits, format):
    first, second = hits[0], hits[1]
    pixels = first.path.read_bytes()
    shutil.copy(second.path, first.path)
    second.path.write_bytes(pixels)
    now = Hits([replace(first, image=second.image, path=second.path)])
    read = unzipped if format in FOLDER_FORMATS else render
    assert read(Hits([first]), format) == read(now, format)
    second.path.unlink()
    _, notes = render_with_notes(Hits([first]), format)
    assert "changed since it was indexed" in notes[0]


def test_a_turned_hit_is_outlined_and_the_same_thing_is_labelled(tmp_path):
    Image.new("L", (256, 192), 200).save(tmp_path / "a.png")
    diamond = (128, 16), (208, 96), (128, 176), (48, 96)
    plain = hit_on(tmp_path / "a.png", box=(48, 16, 160, 160))
    turned = replace(plain, corners=diamond, angle=315.04321, verified=True)
    assert "(same, turned 315°)" in render(Hits([turned]), "table").decode()
    page, plain_page = (render(Hits([hit]), "html").decode() for hit in (turned, plain))
    assert 'points="50.00,8.33 81.25,50.00 50.00,91.67 18.75,50.00"' in page
    assert ">same<" in page
    assert ">same<" not in plain_page
    assert "<polygon" not in plain_page
    for hit, corner, badge in ((plain, 200, (144, 144, 144)), (turned, 144, (255, 198, 26))):
        tile = read_picture(render(Hits([hit]), "sheet")).pixels[76:, 36:]
        assert (tile[96, 128, 0], tile[160, 60, 0], tuple(tile[15, 9])) == (200, corner, badge)


def test_crops_are_the_exact_pixels(hits):
    files = unzipped(hits, "crops")
    for hit, row in zip(hits, rows_of(files["hits.csv"]), strict=True):
        expected = Image.fromarray(read_picture(hit.path, hit.page).pixels).crop(hit.box.corners)
        assert np.array_equal(Image.open(io.BytesIO(files[row["crop"]])), expected)


@pytest.mark.parametrize("format", HIT_FORMATS)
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
    monkeypatch.setattr(
        originals, "read_picture", lambda *a, **k: reads.append(a) or read_picture(*a, **k)
    )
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
    blobs = {format: render(named, format) for format in HIT_FORMATS}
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
    image, drawn, _ = originals.views([hit], (200, 150), lambda view: view, [])[hit]
    bright = image.point(lambda level: level > 127).getbbox()
    np.testing.assert_allclose(bright, drawn.corners, atol=1.5)
    assert drawn.width > 45


@settings(derandomize=True)
@given(st.lists(st.sampled_from(["a", "A", "a_2", "A_3", "a_2_2", "b"])))
def test_file_names_never_collide(names):
    assert len({name.casefold() for name in distinct(names)}) == len(names)


def test_a_fax_is_shown_in_square_pixels(tmp_path):
    fax = Image.new("L", (400, 100))
    fax.paste(255, (100, 20, 180, 60))
    fax.save(tmp_path / "fax.tif", dpi=(200, 100))
    hit = hit_on(tmp_path / "fax.tif", box=(100, 20, 80, 40))
    crop = read_picture(unzipped(Hits([hit]), "crops")["q/001_fax.png"])
    assert (crop.size, crop.pixels.min() > 200) == ((80, 80), True)
    image, box, _ = originals.views([hit], (200, 150), lambda view: view, [])[hit]
    assert box.width == pytest.approx(box.height, abs=1)
    np.testing.assert_allclose(image.point(lambda v: v > 127).getbbox(), box.corners, atol=1.5)


def test_earlier_results_outlast_a_run_without_the_originals(hits, tmp_path):
    save(hits, tmp_path / "crops", "crops")
    before = sorted((tmp_path / "crops").rglob("*"))
    for hit in hits:
        hit.path.unlink(missing_ok=True)
    with pytest.raises(LookalikeError, match="left as it is"):
        save(hits, tmp_path / "crops", "crops")
    assert sorted((tmp_path / "crops").rglob("*")) == before


def test_a_hit_in_oblong_pixels_fills_its_tile(tmp_path):
    Image.new("L", (700, 475)).save(path := tmp_path / "fax.tif", dpi=(200, 100))
    hit = Hit("stamp", path.name, Box(300, 200, 150, 75), 1.0, path, (700, 475))
    assert views([hit], (256, 192), lambda view: view.image.size, []) == {hit: (256, 192)}
