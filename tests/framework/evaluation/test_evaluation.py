"""Every layout and protocol, on a tiny generated set."""

import json
import shutil
from dataclasses import dataclass
from typing import ClassVar

import pytest

from lookalike import Box, Index, LookalikeError, Model, Registry, formats
from lookalike.evaluation import Method, as_json, as_table, evaluate, read_set, save_report
from lookalike.evaluation.indexes import Indexed
from lookalike.formats.queries import read_queries
from lookalike.pictures.reader import is_our_output
from support import FACE, QUERY, photo, plant, run, scene

SPLITS = {"test": [f"t{n}" for n in range(14)], "trainval": [f"v{n}" for n in range(6)]}
SPOON = Box(220, 60, 120, 120)


def xml(boxes):
    objects = "".join(
        f"<object><name>{label}</name><bndbox><xmin>{x + 1}</xmin><ymin>{y + 1}</ymin>"
        f"<xmax>{x + width}</xmax><ymax>{y + height}</ymax></bndbox></object>"
        for label, (x, y, width, height) in boxes
    )
    return f"<annotation>{objects}</annotation>"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """The same pictures in four layouts. Even ones show a face, and odd ones a medal."""
    root, truth = tmp_path_factory.mktemp("sets"), {}
    for split, names in SPLITS.items():
        (root / "pictures" / split).mkdir(parents=True)
        for number, name in enumerate(names):
            picture = scene(len(truth), (240, 180))
            if number % 2:
                picture.paste(photo("coins.png").crop((150, 20, 250, 160)), (8 * number, 20))
                truth[name] = "medal", Box(8 * number, 20, 100, 140)
            else:
                truth[name] = "face", plant(picture, 8 * number, 20, 110 + 3 * number)
            picture.save(root / "pictures" / split / f"{name}.jpg", quality=90)
            write(root / f"voc/Annotations/{name}.xml", xml([truth[name]]))
        write(root / f"voc/ImageSets/Main/{split}.txt", "\r\n".join(names))
        write(root / f"voc/ImageSets/Main/face_{split}.txt", f"{names[0]} 1")
        shutil.copytree(root / "pictures" / split, root / "voc/JPEGImages", dirs_exist_ok=True)
        coco = {
            "images": [{"id": name, "file_name": f"{name}.jpg"} for name in names],
            "categories": [{"id": label, "name": label} for label in ("face", "medal")],
            "annotations": [
                {"image_id": name, "category_id": truth[name][0], "bbox": truth[name][1]}
                for name in names
            ],
        }
        write(root / f"coco/annotations/instances_{split}.json", json.dumps(coco))
        shutil.copytree(root / "pictures" / split, root / "coco" / split)

    names = SPLITS["test"]
    shutil.copytree(root / "pictures/test", root / "objects/gallery")
    shutil.copy(QUERY, root / "objects/query.png")
    rows = "".join(f"{name}.jpg,{truth[name][1]},{truth[name][0]},0\n" for name in names)
    write(root / "objects/truth.csv", f"image,x,y,width,height,label,difficult\n{rows}")
    write(
        root / "objects/queries.csv",
        f"query,image,x,y,width,height,label\n-q,query.png,{FACE},face\n"
        f"wrong,query.png,{SPOON},medal\n",
    )
    shutil.copytree(root / "pictures/test", root / "oxford/images")
    for first, label in enumerate(["face", "medal"]):
        own, *others, junk = names[first::2]
        corners = " ".join(map(str, truth[own][1].corners))
        files = {"query": f"{own} {corners}", "good": own, "ok": "\n".join(others)}
        for kind, text in (files | {"junk": junk}).items():
            write(root / f"oxford/gt/{label}_1_{kind}.txt", f"{text}\n")
    return root


@pytest.fixture(autouse=True)
def _apart(sets, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(sets.parent / "cache"))
    monkeypatch.delenv("LOOKALIKE_INDEX", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def copy(sets, tmp_path):
    return lambda layout: shutil.copytree(sets / layout, tmp_path / layout)


def test_layouts_agree(sets):
    voc = read_set(sets / "voc")
    assert (voc.split, voc.splits, voc.labels) == ("test", ("test", "trainval"), ["face", "medal"])
    for other in (
        read_set(sets / "coco"),
        read_set(sets / "coco/annotations/instances_test.json"),
        read_set(sets / "objects"),
        read_set(sets / "voc", images=sets / "pictures"),
    ):
        assert (other.boxes, sorted(other.images), other.gaps) == (
            voc.boxes,
            sorted(voc.images),
            (),
        )


def test_voc_as_tools_write_it(sets, tmp_path):
    shutil.copy(sets / "pictures/test/t0.jpg", tmp_path / "café 1.JPG")
    corners = "<xmin> 1.5 </xmin><ymin>1</ymin><xmax>10.5</xmax><ymax>20</ymax>"
    part = xml([("hand", (1, 1, 3, 3))]).replace("object", "part")[12:-13]
    text = (
        '<?xml version="1.0" encoding="ISO-8859-1"?><annotation><filename>old.jpg</filename>'
        f"<object>{part}<name>é</name><difficult>1</difficult><bndbox>{corners}</bndbox></object>"
        "</annotation>"
    )
    (tmp_path / "café 1.xml").write_text(text, encoding="latin-1")
    assert read_set(tmp_path).boxes == (("café 1.JPG", (0.5, 0, 10, 20), "é", True, 1),)


@pytest.mark.parametrize(
    ("file", "folder", "name"),
    [
        ("valid/_annotations.coco.json", "valid", "t0.jpg"),
        ("annotations/instances_default.json", "images/default", "t0.jpg"),
        ("result.json", "images", "C:\\upload\\1\\t0.jpg"),
        ("labels.json", "data", "t0.jpg"),
    ],
)
def test_coco_as_tools_write_it(sets, tmp_path, file, folder, name):
    one = {"image_id": 0, "category_id": 7}
    content = {
        "images": [{"id": 0, "file_name": name}],
        "categories": [{"id": 7, "name": "face"}],
        "annotations": [one | {"bbox": [1, 2, 3.5, 4], "iscrowd": 1}, one | {"bbox": [1, 2, 3, 0]}],
    }
    write(tmp_path / file, "\ufeff" + json.dumps(content))
    shutil.copytree(sets / "pictures/test", tmp_path / folder, dirs_exist_ok=True)
    assert read_set(tmp_path).boxes == (("t0.jpg", (1, 2, 3.5, 4), "face", True, 1),)


@pytest.mark.parametrize("format", ["voc", "coco"])
def test_our_own_exports_are_sets(index, planted, tmp_path, format):
    hits = index.search(QUERY, FACE, top=3)
    formats.save(hits, output := tmp_path / {"voc": "voc", "coco": "hits.json"}[format], format)
    boxes = read_set(output, images=planted.folder).boxes
    assert {each[:2] for each in boxes} == {(hit.image, hit.box) for hit in hits}


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("voc/Annotations/t3.xml", "</annotation>", ""),
        ("voc/Annotations/t3.xml", "xmin", "left"),
        ("voc/Annotations/t3.xml", "<xmin>", "<xmin>999"),
        ("voc/Annotations/t3.xml", "<name>", "<difficult>maybe</difficult><name>"),
        ("coco/annotations/instances_test.json", "}]}", ""),
        ("coco/annotations/instances_test.json", '"bbox"', '"box"'),
        ("coco/annotations/instances_test.json", '"category_id": "face"', '"category_id": 3'),
        ("coco/annotations/instances_test.json", '"id": "t1"', '"id": "t0"'),
        ("coco/annotations/instances_test.json", '"t1.jpg"', '"elsewhere/t0.jpg"'),
        ("coco/annotations/instances_test.json", '"name": "face"', '"name": null'),
        ("objects/queries.csv", ",face", ",Face"),
        ("oxford/gt/face_1_query.txt", " 20 ", " "),
        ("oxford/gt/face_1_query.txt", " 20 ", " x "),
        ("objects/truth.csv", ",20,", ",x,"),
        ("objects/queries.csv", ",face", ","),
        ("objects/queries.csv", "query.png", "gone.png"),
    ],
)
def test_a_malformed_annotation_is_named(copy, tmp_path, file, old, new):
    folder, path = copy(file.split("/")[0]), tmp_path / file
    write(path, path.read_text().replace(old, new))
    with pytest.raises(LookalikeError, match=f"Malformed.*{path.name}"):
        read_set(folder)


@pytest.mark.parametrize(
    "file",
    ["voc/JPEGImages/t0.jpg", "coco/test/t0.jpg", "oxford/images/t0.jpg", "objects/gallery/t0.jpg"],
)
@pytest.mark.parametrize("damaged", [False, True])
def test_a_partial_set_says_so(copy, tmp_path, file, damaged):
    folder, path = copy(file.split("/")[0]), tmp_path / file
    path.write_bytes(b"no picture") if damaged else path.unlink()
    report = evaluate(folder, Method(negatives="gallery"), sample=2)
    assert "(partial)" in as_table(report).splitlines()[0]
    assert json.loads(as_json(report))["partial"] is True
    assert "t0" in " ".join(report.gaps)


def test_some_of_oxfords_published_queries_are_a_partial_set(copy):
    file = copy("oxford") / "gt/face_1_query.txt"
    write(file, f"oxc1_{file.read_text()}")
    labelled = read_set(file.parents[1])
    assert labelled.queries[0].image == "t0.jpg"
    assert labelled.gaps == (
        "14 of the 5,062 published pictures are here.",
        "2 of the 55 published queries are here.",
    )


def test_a_missing_pictures_boxes_do_not_go_to_the_one_in_a_stale_filename(copy):
    file = copy("voc") / "Annotations/t0.xml"
    write(file, file.read_text().replace("<object>", "<filename>t1.jpg</filename><object>"))
    (picture := file.parents[1] / "JPEGImages/t0.jpg").rename(picture.with_name("new.jpg"))
    labelled = read_set(file.parents[1])
    assert [each.label for each in labelled.boxes if each.image == "t1.jpg"] == ["medal"]
    assert "such as t0" in labelled.gaps[0]
    write(file, file.read_text().replace("t1.jpg", "new.jpg"))
    assert read_set(file.parents[1]).boxes[0].image == "new.jpg"


def test_a_label_is_one_class_however_its_accents_are_encoded(copy):
    file = copy("objects") / "truth.csv"
    write(file, file.read_text().replace("face", "cafe\u0301", 2).replace("face", "caf\xe9"))
    write(queries := file.with_name("queries.csv"), queries.read_text().replace("face", "caf\xe9"))
    assert read_set(file.parent).labels == ["caf\xe9", "medal"]


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("voc/Annotations/t3.xml", "<object>", "<size><width>{}</width><height>{}</height></size>"),
        ("coco/annotations/instances_test.json", '"id": "t3"', '"width": {}, "height": {}, '),
    ],
)
def test_boxes_that_were_drawn_at_another_size_are_refused(sets, copy, tmp_path, file, old, new):
    folder, path = copy(file.split("/")[0]), tmp_path / file
    text, index = path.read_text(), Index.build(sets / "pictures", "all.zarr")

    def gaps(*size):
        write(path, text.replace(old, new.format(*size) + old))
        return Indexed(index, read_set(folder)).gaps()

    assert gaps(240, 180) == gaps(0, 0) == ()
    for size in ((180, 240), (480, 360)):
        with pytest.raises(LookalikeError, match=rf"{path.name}.* t3\.jpg is 240×180"):
            gaps(*size)


def test_the_command_scores_a_search_as_it_scores_that_searchs_results(sets, tmp_path):
    before = contents(sets)
    done = run("evaluate", sets / "objects", "--format", "json", "--output", "out")
    assert done.returncode == 0, done.stderr
    printed = json.loads(done.stdout)
    assert contents(sets) == before
    assert printed["methods"][0]["labels"]["face"]["box_ap100"] == 1
    assert printed["image_success10"] == 1
    assert printed["box_p10"] > printed["chance"]["box_p10"]
    assert is_our_output(tmp_path / "out/precision-recall.png")

    index = Index.build(sets / "objects/gallery", "mine.zarr")
    formats.save(index.search(read_queries("out/queries.csv").queries(), top=100), "hits.csv")
    report = evaluate(sets / "objects", results="hits.csv")
    assert {key: printed[key] for key in report.figures} == pytest.approx(report.figures, abs=1e-4)
    assert [result.name for result in report.results] == ["hits.csv"]


def test_results_that_do_not_fit_are_noted(sets, tmp_path):
    header = "query,image,x,y,width,height,score\n"
    write(tmp_path / "a.csv", f"{header}-q,x/t0.jpg,0,20,89,110,1\n-q,no.jpg,0,0,9,9,2\n")
    report = evaluate(sets / "objects", results="a.csv")
    assert report.figures["box_ap100"] == pytest.approx(1 / 2 / 7 / 2)
    assert len(report.notes) == 3
    assert "more than 2 pictures, where 14 count" in report.notes[0]
    write(tmp_path / "a.csv", f"{header}-q,t0.jpg,0,20,89,110,high\n")
    with pytest.raises(LookalikeError, match=r"a\.csv, line 2: score"):
        evaluate(sets / "objects", results="a.csv")


def test_results_are_ranked_no_deeper_than_a_search(sets, tmp_path):
    (trial,) = evaluate(sets / "voc", sample=1).protocol.trials
    boxes = sorted(read_set(sets / "voc").boxes, key=lambda each: each.label == trial.asked.label)
    rows = (f'"{trial.asked.query.name}",{b.image},{b.box},{-n}\n' for n, b in enumerate(boxes))
    write(tmp_path / "a.csv", "query,image,x,y,width,height,score\n" + "".join(rows))
    report = evaluate(sets / "voc", results="a.csv", sample=1, top=10)
    assert report.figures["recall"] == 3 / 7


@pytest.mark.parametrize("protocol", ["retrieval", "success"])
def test_a_query_never_finds_a_copy_of_its_picture(copy, protocol):
    folder, plain = copy("voc"), Method(refine=False, negatives="gallery")
    asked = evaluate(folder, plain, protocol=protocol, sample=1).protocol.trials[0].asked
    for kind, suffix in (("JPEGImages", "jpg"), ("Annotations", "xml")):
        shutil.copy(folder / kind / f"{asked.image[:-3]}{suffix}", folder / kind / f"z.{suffix}")
    write(folder / "ImageSets/Main/test.txt", "\n".join([*SPLITS["test"], "z"]))
    report = evaluate(folder, plain, protocol=protocol, sample=20)
    twins = [trial for trial in report.protocol.trials if trial.asked.image == asked.image]
    assert ["z.jpg" in trial.withheld for trial in twins] == [True]
    assert "have a copy of their picture in the gallery" in report.notes[0]


@pytest.mark.parametrize(
    ("layout", "images"), [("voc", None), ("voc", "pictures/test"), ("coco", None)]
)
def test_retrieval(sets, layout, images):
    report = evaluate(sets / layout, images=images and sets / images, sample=4)
    assert report.protocol.training.split == "trainval"
    assert {trial.asked.image[0] for trial in report.protocol.trials} == {"v"}
    assert report.figures["ap"] > 0.9 > report.chance.figures["ap"]


def test_retrieval_without_the_training_pictures(copy):
    shutil.rmtree((folder := copy("coco")) / "trainval")
    report = evaluate(folder, sample=2)
    assert "queries come from the gallery" in report.gaps[0]
    assert [curve.wanted for curve in report.results[0].curves] == [6, 6]


def test_success(sets):
    report = evaluate(sets / "voc", protocol="success")
    assert (report.folds, len(report.protocol.trials)) == ([1, 2, 3, 4, 5], 10)
    assert report.figures["box_success10"] == 1
    assert report.figures["box_p10"] <= 0.6  # a query never finds itself
    assert "in each set" in as_table(report)


def test_oxford(sets, tmp_path):
    report = evaluate(sets / "oxford", ["", "mirror=no name=$one_way$"])
    assert not report.gaps
    assert {report.figures[key] for key in ("map", "success10", "junk_success10", "knn3")} == {1}
    save_report(report, "out")
    assert (tmp_path / "out/neighbours.png").exists()
    saved = json.loads((tmp_path / "out/results.json").read_text())
    assert [each["name"] for each in saved["methods"]] == [
        "hog keypoints whitening cascade",
        "$one_way$",
    ]
    assert "knn35" in saved["methods"][1]["gains"]


@dataclass(frozen=True)
class Spy(Model):
    """A stranger's model, which counts the pictures that it may learn from."""

    name = "spy"
    seen: ClassVar[set] = set()

    def fit(self, query, background):
        template = background.calibrate(query.positives()[0] - background.gaussian.mean)
        self.seen.add(len(background.best(template, 100, per_picture=1)[1]))
        return template


@pytest.mark.parametrize("layout", ["voc", "coco"])
@pytest.mark.parametrize(
    ("negatives", "count"), [("training", 5), ("other-classes", 3), ("gallery", 14)]
)
def test_where_a_strangers_model_gets_its_negatives(sets, layout, negatives, count):
    Spy.seen.clear()
    evaluate(sets / layout, f"spy exact negatives={negatives}", sample=2, registry=Registry([Spy]))
    assert Spy.seen == {count}


def test_a_users_index_is_used_as_it_is(sets, tmp_path):
    index = Index.build(sets / "pictures", "mine.zarr", feature="vlfeat-hog")
    before = contents(index.path)
    report = evaluate(sets / "objects", ["", "hog"], index="mine.zarr")
    assert [each.name.split()[0] for each in report.results] == ["vlfeat-hog", "hog"]
    assert report.results[0].where(label="face").figures["box_ap100"] == 1
    with pytest.raises(LookalikeError, match="made with 'vlfeat-hog', not 'hog'"):
        evaluate(sets / "objects", "hog", index="mine.zarr")
    assert contents(index.path) == before


def test_namesakes_outside_the_set_take_nothing_away_from_it(sets, copy):
    folder = copy("objects")
    for number, name in enumerate(SPLITS["test"][:6]):
        scene(50 + number).save(folder / f"{name}.jpg")
    report = evaluate(folder, index=Index.build(folder, "wide.zarr").path)
    assert report.results[0].where(label="face").figures["box_ap100"] == 1


def test_pictures_of_the_same_name_and_size_are_not_taken_for_the_sets(tmp_path):
    for seed, split in enumerate(["train", "test"]):
        write(tmp_path / split / "1.xml", xml([("thing", SPOON)]))
        scene(seed).save(tmp_path / split / "1.bmp")
    index, labelled = Index.build("train", "train.zarr"), read_set("train")
    assert Indexed(index, labelled).names == {"1.bmp": "1.bmp"}
    assert Indexed(index, read_set("test")).names == {}
    shutil.copy("test/1.bmp", "train")
    assert Indexed(index, labelled).names == {}


def test_an_index_of_something_else_is_left_alone(sets, index, copy, monkeypatch):
    before = contents(index.path)
    with pytest.raises(LookalikeError, match="is the index of"):
        evaluate(sets / "objects", index=index.path)
    monkeypatch.setenv("LOOKALIKE_INDEX", str(index.path))
    assert evaluate(sets / "objects").figures["image_success10"] == 1
    assert contents(index.path) == before


def test_a_stale_index_is_refused_and_ours_is_updated(copy, tmp_path):
    folder = copy("objects")
    evaluate(folder, index="new.zarr", sample=1)
    evaluate(folder, sample=1)
    scene(99).save(folder / "gallery/later.jpg")
    with pytest.raises(LookalikeError, match=r"lacks 1 .* later\.jpg"):
        evaluate(folder, index="new.zarr")
    assert not evaluate(folder, sample=1).gaps


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "whitning"}, "Did you mean 'whitening'"),
        ({"methods": "exact cascade"}, "two values for searcher"),
        ({"methods": "negative=x"}, "Did you mean 'negatives'"),
        ({"methods": "negatives=x"}, "one of training"),
        ({"methods": Method(model="nothing")}, "No model named"),
        ({"protocol": "oxford"}, "Choose from retrieval, success"),
        ({"split": "val"}, "Choose from test, trainval"),
        ({"images": "."}, "`images=`"),
        ({"sample": 0}, "at least 1"),
    ],
)
def test_mistakes(sets, options, message):
    with pytest.raises(LookalikeError, match=message):
        evaluate(sets / "voc", **options)


def test_no_index_goes_inside_the_set(sets):
    for option in ("index", "cache"):
        with pytest.raises(LookalikeError, match="inside the set"):
            evaluate(sets / "voc", **{option: sets / "voc/new"})
    assert not (sets / "voc/new").exists()
