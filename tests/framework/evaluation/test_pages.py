"""A label on a later page stays on that page, and our own exports are sets."""

import json
import shutil

import pytest

from lookalike import Index, LookalikeError, formats
from lookalike.detection import Detector
from lookalike.evaluation import Method, evaluate, read_set
from lookalike.formats.queries import read_queries
from lookalike.pictures.reader import read_picture
from support import FACE, QUERY, plant, scene

HEADER = "query,image,x,y,width,height,score,page\n"
SIZE = (240, 180)
NAMES = ["val/a.png", "val_a.png", "-b;=1.png", "c.jpg", "c.png", "scan_page2.png"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A face on each later page of a scan, and in files whose names an export must change."""
    root, truth = tmp_path_factory.mktemp("pages"), {}
    (root / "gallery/val").mkdir(parents=True)
    places = [*(("scan.tif", page) for page in (2, 3, 4)), *((name, 1) for name in NAMES)]
    pictures = [scene(number, SIZE) for number in range(len(places))]
    for number, place in enumerate(places):
        truth[place] = plant(pictures[number], 14 * number, 20, 110 + 3 * number)
    scene(50, SIZE).save(root / "gallery/scan.tif", save_all=True, append_images=pictures[:3])
    for name, picture in zip(NAMES, pictures[3:], strict=True):
        picture.save(root / "gallery" / name)
    rows = "".join(f"{image},{box},face,{page}\n" for (image, page), box in truth.items())
    (root / "truth.csv").write_text(f"image,x,y,width,height,label,page\n{rows}")
    shutil.copy(QUERY, root / "q.png")
    (root / "queries.csv").write_text(f"query,image,x,y,width,height,label\né,q.png,{FACE},face\n")
    index = Index.build(root / "gallery", tmp_path_factory.mktemp("index") / "pages.zarr")
    return root, truth, index


@pytest.fixture(scope="module")
def hits(project):
    _, truth, index = project
    found = index.search(read_queries(project[0] / "queries.csv").queries(), top=9)
    assert {(hit.image, hit.page) for hit in found} == truth.keys()
    return found


@pytest.fixture(autouse=True)
def _apart(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("LOOKALIKE_INDEX", raising=False)
    monkeypatch.chdir(tmp_path)


def every_box(path, images=None):
    parts = [read_set(path, split, images) for split in read_set(path, images=images).splits]
    assert not any(part.gaps for part in parts)
    return [(part.folder, each) for part in parts for each in part.boxes]


def test_a_search_and_its_results_find_later_pages(project, hits):
    root, _, index = project
    formats.save(hits, "hits.csv")
    report = evaluate(root, Method(), results="hits.csv", index=index.path)
    assert len(report.protocol.gallery.pictures) == 10
    assert [result.figures["box_ap100"] for result in report.results] == [1, 1]


@pytest.mark.parametrize(("page", "right"), [("2", 1), ("", 0), ("1", 0), ("9", 0)])
def test_a_hit_is_right_only_on_its_page(project, tmp_path, page, right):
    root, truth, _ = project
    row = f"e\u0301,scan.tif,{truth['scan.tif', 2]},12.345,{page}\n"
    (tmp_path / "a.csv").write_text((HEADER + row).replace(",", "\t"))
    report = evaluate(root, results="a.csv")
    assert report.figures["box_p10"] == report.figures["image_p10"] == right / 10
    assert any("scan.tif#9" in note for note in report.notes) == (page == "9")


@pytest.mark.parametrize("row", ['"é,c.jpg,1,1,9,9,1,1', "é,,1,1,9,9,1,1", "é,c.jpg,1,1,9,9,1,0"])
def test_no_row_of_results_is_lost_in_silence(project, tmp_path, row):
    (tmp_path / "a.csv").write_text(f"{HEADER}é,c.png,1,1,9,9,1,1\n{row}\n")
    with pytest.raises(LookalikeError, match=r"a\.csv, line 3"):
        evaluate(project[0], results="a.csv")


def test_no_hits_score_zero(project, tmp_path):
    (tmp_path / "a.csv").write_text(HEADER)
    report = evaluate(project[0], results="a.csv")
    assert set(report.figures.values()) == {0}
    assert report.notes == ("a.csv: 1 of 1 queries have no hit and score 0, such as 'é'.",)


def test_a_label_on_a_page_that_is_not_there(project, tmp_path):
    root = shutil.copytree(project[0], tmp_path / "copy")
    with (root / "truth.csv").open("a") as file:
        file.write("scan.tif,1,1,50,50,face,5\n")
    with pytest.raises(LookalikeError, match=r"line 11: scan\.tif has no page 5"):
        read_set(root)


@pytest.mark.parametrize("format", ["voc", "coco", "yolo"])
def test_an_export_is_read_onto_its_originals(project, hits, format):
    formats.save(hits, output := "out.json" if format == "coco" else "out", format)
    boxes = every_box(output, project[0] / "gallery")
    assert sorted((each.image, each.page, each.box, each.label) for _, each in boxes) == sorted(
        (hit.image, hit.page, hit.box, "é") for hit in hits
    )


@pytest.mark.parametrize("format", ["voc", "yolo"])
def test_an_export_is_a_set_as_it_stands(hits, format):
    formats.save(hits, "out", format)
    shown = {
        each.box: read_picture(folder / each.image, each.page).pixels
        for folder, each in every_box("out")
    }
    assert len(shown) == len(hits)
    for hit in hits:
        assert (shown[hit.box] == read_picture(hit.path, hit.page).pixels).all()
    assert evaluate("out", sample=1).figures["box_p10"] > 0


def test_an_export_without_copies_names_pages_in_its_key(project, tmp_path):
    (tmp_path / "out/labels").mkdir(parents=True)
    (tmp_path / "out/images").symlink_to(project[0] / "gallery")
    (tmp_path / "out/labels/scan_page2.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    (tmp_path / "out/files.csv").write_text("file,image,page\nlabels/scan_page2.txt,scan.tif,2\n")
    assert read_set("out").boxes == (("scan.tif", (60, 45, 120, 90), "0", False, 2),)


def test_voc_gives_the_page_in_an_element(project, tmp_path):
    corners = "<xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax>"
    for name, page in (("scan", 1), ("later", 3)):
        (tmp_path / f"{name}.xml").write_text(
            f"<annotation><filename>scan.tif</filename><page>{page}</page>"
            f"<object><name>{name}</name><bndbox>{corners}</bndbox></object></annotation>"
        )
    labelled = read_set(".", images=project[0] / "gallery")
    assert {each.label: each.page for each in labelled.boxes} == {"scan": 1, "later": 3}
    assert list(labelled.pictures) == ["scan.tif", "scan.tif#3"]


def one_document(project, tmp_path, **more):
    root, truth, index = project
    pages = [page for image, page in truth if image == "scan.tif"]
    content = {
        "images": [{"id": n, "file_name": "scan.tif", "page": n, **more} for n in pages],
        "categories": [{"id": 1, "name": "face"}],
        "annotations": [
            {"image_id": n, "category_id": 1, "bbox": truth["scan.tif", n]} for n in pages
        ],
    }
    (tmp_path / "a.json").write_text(json.dumps(content))
    return {"path": "a.json", "images": root / "gallery", "index": index.path}


def test_a_query_finds_the_other_pages_of_its_own_file(project, tmp_path):
    report = evaluate(**one_document(project, tmp_path, width=240, height=180))
    assert [trial.withheld for trial in report.protocol.trials] == [
        {f"scan.tif#{page}"} for page in (2, 3, 4)
    ]
    assert (report.figures["ap"], report.gaps, report.notes) == (1, (), ())


def test_a_later_pages_size_is_checked(project, tmp_path):
    with pytest.raises(LookalikeError, match=r"scan\.tif#2 is 240×180"):
        evaluate(**one_document(project, tmp_path, width=480, height=360))


def test_a_detector_learns_from_later_pages(project, tmp_path):
    root, truth, index = project
    one_document(project, tmp_path)
    Detector.build(read_set("a.json", images=root / "gallery"), index).save("faces.npz")
    detector = Detector.load("faces.npz")
    best = detector.detect(index, min_score=0)[: len(truth)]
    assert {(each.image, each.page) for each in best} == truth.keys()
    assert {each.exemplar.page for each in best} <= {2, 3, 4}
    assert detector.score(read_set(root), index).mean == pytest.approx(1)


def test_training_pages_may_share_a_file_with_the_gallery(project, tmp_path):
    options = one_document(project, tmp_path)
    content = json.loads((tmp_path / "a.json").read_text())
    (tmp_path / "a.json").unlink()
    for split, part in (("Train", slice(1)), ("Test", slice(1, 3))):
        own = {key: content[key][part] for key in ("images", "annotations")}
        (tmp_path / f"{split}.json").write_text(json.dumps(content | own))
    report = evaluate(**options | {"path": "."})
    assert (report.protocol.training.split, report.figures["ap"]) == ("Train", 1)
