"""Sets as labelling tools and trainers lay them out."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from lookalike import Box, LookalikeError
from lookalike.evaluation import LabelledBox, read_set
from lookalike.evaluation.sets.folders import Finder

BOX = Box(20, 10, 100, 40)
CAT, OTHER = "1 0.35 0.3 0.5 0.4\n", "0 0.5 0.5 1 1\n"
CORNERS = "<bndbox><xmin>21</xmin><ymin>11</ymin><xmax>120</xmax><ymax>50</ymax></bndbox>"
NAMES, CLASSES = "names: [dog, cat]\n", "dog\ncat\n"


def xml(label="cat", head=""):
    return f"<annotation>{head}<object><name>{label}</name>{CORNERS}</object></annotation>"


def coco(name="a.jpg", label="cat", **annotation):
    one = {"image_id": 1, "category_id": 7, "bbox": BOX} | annotation
    images, categories = [{"id": 1, "file_name": name}], [{"id": 7, "name": label}]
    return json.dumps({"images": images, "categories": categories, "annotations": [one]})


def lay(files, root=Path()):
    """Write text or bytes. A file without any is a picture of 200×100 pixels."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("L", (200, 100)).save(root / name)
        else:
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def by_split(pictures, labels, right=CAT, wrong=OTHER, val="val"):
    """Two splits with a picture of one name, so that taking one for the other shows."""
    return {
        name.format(split): content
        for split, text in (("train", wrong), (val, right))
        for name, content in ((pictures, None), (labels, text))
    }


@pytest.fixture(autouse=True)
def _apart(tmp_path, monkeypatch):
    (tmp_path / "set").mkdir()
    monkeypatch.chdir(tmp_path / "set")


ULTRALYTICS = by_split("images/{}/a.jpg", "labels/{}/a.txt")
SPLITS = "train: images/train\nval: images/val\n"
ROBOFLOW = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
XMLS, JSONS = (xml(), xml("dog")), (coco(), coco(label="dog"))
LAYOUTS = {
    "yolo, ultralytics": (
        ULTRALYTICS
        | {"my.yaml": f"path: ../datasets/my\n{SPLITS}test:\nnames: {{1: cat, 0: dog}}"},
        "images/val/a.jpg",
    ),
    "yolo, from another machine": (
        ULTRALYTICS
        | {"data.yml": f"train: /far/my/images/train\nval: ['D:\\my\\images\\val']\n{NAMES}"},
        "images/val/a.jpg",
    ),
    "yolo, with unlabelled test pictures": (
        ULTRALYTICS
        | {"data.yaml": f"{SPLITS}test: images/test\n{NAMES}", "images/test/a.jpg": None},
        "images/val/a.jpg",
    ),
    "yolo, without data.yaml": (ULTRALYTICS | {"classes.txt": CLASSES}, "images/val/a.jpg"),
    "yolo, with names alone": (ULTRALYTICS | {"data.yaml": NAMES}, "images/val/a.jpg"),
    "yolo, Roboflow": (
        by_split("{}/images/a_jpg.rf.1.jpg", "{}/labels/a_jpg.rf.1.txt", val="valid")
        | {"data.yaml": f"{ROBOFLOW}{NAMES}"},
        "valid/images/a_jpg.rf.1.jpg",
    ),
    "yolo, Roboflow's darknet": (
        by_split("{}/a.jpg", "{}/a.txt", val="valid")
        | {f"{name}/_darknet.labels": CLASSES for name in ("train", "valid")}
        | {"README.roboflow.txt": "12 pictures"},
        "valid/a.jpg",
    ),
    "yolo, a folder for each split": (
        by_split("{}/images/a.jpg", "{}/labels/a.txt") | {"classes.txt": CLASSES},
        "val/images/a.jpg",
    ),
    "yolo, CVAT's darknet": (
        by_split("obj_{}_data/a.jpg", "obj_{}_data/a.txt", val="valid")
        | {f"{name}.txt": f"data/obj_{name}_data/a.jpg\r\n" for name in ("train", "valid")}
        | {"obj.names": CLASSES},
        "obj_valid_data/a.jpg",
    ),
    "yolo, CVAT's ultralytics": (
        ULTRALYTICS
        | {"data.yaml": f"path: .\nValidation: Validation.txt\nTrain: Train.txt\n{NAMES}"}
        | {"Train.txt": "data/images/train/a.jpg", "Validation.txt": "data/images/val/a.jpg"},
        "images/val/a.jpg",
    ),
    "yolo, datumaro": (
        ULTRALYTICS
        | {"data.yaml": f"train: train.txt\nval: val.txt\n{NAMES}"}
        | {f"{name}.txt": f"./images/{name}/a.jpg\n" for name in ("train", "val")},
        "images/val/a.jpg",
    ),
    "yolo, labelImg": (
        {"a.jpg": None, "a.txt": CAT, "classes.txt": CLASSES, "not yet.jpg": None},
        "a.jpg",
    ),
    "yolo, with its names a folder above": (
        {"images/a.jpg": None, "images/a.txt": CAT, "classes.txt": CLASSES},
        "images/a.jpg",
    ),
    "yolo, Label Studio": (
        {"Images/a.PNG": None, "Labels/a.TXT": CAT, "classes.txt": "\ufeffdog\r\ncat\r\n"}
        | {"notes.json": '{"categories": []}'},
        "Images/a.PNG",
    ),
    "yolo, FiftyOne": (
        {"data/a.jpg": None, "data/a.txt": CAT, "images.txt": "data/a.jpg", "obj.names": CLASSES},
        "data/a.jpg",
    ),
    "voc, CVAT and datumaro": (
        {"JPEGImages/x/a.png": None, "Annotations/x/a.xml": xml(), "labelmap.txt": "cat:::"}
        | {"ImageSets/Main/default.txt": "x/a\n", "ImageSets/Main/cat_default.txt": "x/a  1\n"},
        "JPEGImages/x/a.png",
    ),
    "voc, Label Studio": ({"images/a.jpg": None, "Annotations/a.xml": xml()}, "images/a.jpg"),
    "voc, FiftyOne": ({"data/a.jpg": None, "labels/a.xml": xml()}, "data/a.jpg"),
    "voc, labelImg": ({"a.jpg": None, "a.xml": xml(), "data/other.jpg": None}, "a.jpg"),
    "voc, Roboflow": (by_split("{}/a.jpg", "{}/a.xml", *XMLS, "valid"), "valid/a.jpg"),
    "voc, a folder for each split": (
        by_split("{}/images/a.jpg", "{}/annotations/a.xml", *XMLS, "Test"),
        "Test/images/a.jpg",
    ),
    "voc, splits inside": (
        by_split("images/{}/a.jpg", "annotations/{}/a.xml", *XMLS),
        "images/val/a.jpg",
    ),
    "voc, in any letter case": (
        {"jpegimages/A.JPG": None, "ANNOTATIONS/a.XML": xml(), "imagesets/main/Val.TXT": "a.jpg"},
        "jpegimages/A.JPG",
    ),
    "voc, unzipped on a Mac": (
        {"my/devkit/2007/a.jpg": None, "my/devkit/2007/a.xml": xml(), "__MACOSX/._a.xml": ""},
        "my/devkit/2007/a.jpg",
    ),
    "voc, with a folder that is named like the split": (
        {"JPEGImages/a.jpg": None, "JPEGImages/val/a.jpg": None, "Annotations/a.xml": xml()}
        | {"ImageSets/Main/val.txt": "a"},
        "JPEGImages/a.jpg",
    ),
    "voc, with two pictures of one stem": (
        {"a.jpg": None, "a.png": None, "a.xml": xml(head="<filename>a.png</filename>")},
        "a.png",
    ),
    "coco, its own": (
        by_split("{}2017/a.jpg", "annotations/instances_{}2017.json", *JSONS),
        "val2017/a.jpg",
    ),
    "coco, CVAT": (
        by_split("images/{}/a.jpg", "annotations/instances_{}.json", *JSONS, "Validation"),
        "images/Validation/a.jpg",
    ),
    "coco, Roboflow": (by_split("{}/a.jpg", "{}/_annotations.coco.json", *JSONS), "val/a.jpg"),
    "coco, FiftyOne's splits": (
        by_split("{}/data/a.jpg", "{}/labels.json", *JSONS),
        "val/data/a.jpg",
    ),
    "coco, named for splits": (
        by_split("{}_images/a.jpg", "Annotations/my_{}.JSON", *JSONS),
        "val_images/a.jpg",
    ),
    "coco, beside other JSON": (
        {"images/a.JPG": None, "result.json": coco("images/a.jpg"), "meta.json": "{}"},
        "images/a.JPG",
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(name):
    files, picture = LAYOUTS[name]
    labelled = read_set(lay(files))
    (image,) = labelled.images
    assert labelled.folder / image == Path(picture).resolve()
    assert (labelled.layout, labelled.gaps) == (name.split(",")[0], ())
    assert labelled.boxes == (LabelledBox(image, BOX, "cat"),)
    if len(labelled.splits) > 1:
        (other,) = set(labelled.splits) - {labelled.split}
        training = read_set(".", other)
        assert (training.labels, training.path) == (["dog"], labelled.path)
        assert "train" in str(training.folder.relative_to(labelled.path))


@pytest.mark.parametrize("name", [name for name in LAYOUTS if "one stem" not in name])
def test_layouts_with_their_pictures_elsewhere(name, tmp_path):
    files, picture = LAYOUTS[name]
    lay({key: content for key, content in files.items() if content is not None})
    with pytest.raises(LookalikeError, match="`images=`"):
        read_set(".")
    image = picture.removeprefix("JPEGImages/") if "/x/" in picture else Path(picture).name
    labelled = read_set(".", images=lay({image: None, "other.jpg": None}, tmp_path / "far"))
    assert (labelled.images, labelled.gaps) == ((image,), ())
    assert labelled.boxes == (LabelledBox(image, BOX, "cat"),)


def yolo(text, config=NAMES):
    files = {"images/a.jpg": None, "labels/a.txt": text, "data.yaml": f"val: images\n{config}"}
    return read_set(lay(files))


@pytest.mark.parametrize(
    "text",
    [
        "1 0.35 0.3 0.5 0.4 0.93",
        "1 0.35 0.3 0.5 0.4 17",
        "\ufeff\r\n1.0\t3.5e-1  .3 .5 .4 \r\n\r\n0 0.5 0.5 0 0.1",
        "1 0.1 0.5 0.6 0.5 0.3 0.1",
        "1 0.1 0.3 0.4 0.1 0.6 0.3 0.3 0.5",
        "1 0.1 0.3 0.4 0.1 0.6 0.3 0.3 0.5 0.99",
    ],
)
def test_yolo_rows(text):
    assert yolo(text).boxes == (LabelledBox("a.jpg", BOX, "cat"),)


def test_yolo_keypoints_are_no_polygon():
    row = f"{CAT.strip()} 0.9 0.9 1 0.8 0.8 1"
    assert yolo(row, f"{NAMES}kpt_shape: [2, 3]").boxes[0].box == BOX


def test_yolo_boxes_end_at_the_edge():
    assert yolo("1 0.9 0.1 0.4 0.4").boxes[0].box == (140, 0, 60, 30)


@pytest.mark.parametrize(
    ("config", "label"),
    [
        ("names: [yes, no]", "no"),
        ("names: {'1': 010}", "010"),
        ("nc: 2", "1"),
        ("names: [a, 猫]", "猫"),
    ],
)
def test_yolo_names_stay_text(config, label):
    assert yolo(CAT, config).labels == [label]


@pytest.mark.parametrize(
    ("text", "config", "message"),
    [
        (f"{CAT}1 70 30 100 40", NAMES, "a.txt, line 2: .* from 0 to 1"),
        ("2 0.5 0.5 0.1 0.1", NAMES, "no class has the number 2"),
        ("0.5 0.5 0.1 0.1 1", NAMES, "no class has the number 0.5"),
        ("1 0.5 0.5 0.1", NAMES, "at least four numbers"),
        ("1 0.5 0.5 -0.1 0.1", NAMES, "positive size"),
        ("1 0.5 nan 0.1 0.1", NAMES, "from 0 to 1"),
        ("cat 0.5 0.5 0.1 0.1", NAMES, "a.txt, line 1"),
        (CAT, "", "data.yaml: it lacks 'names'"),
        (CAT, f"{NAMES}val: far", "No split .* has labels.*far"),
        (CAT, f"{NAMES}val: [images, far]", "far is part of the split 'val'"),
        (CAT, "names: [dog", "Malformed.*data.yaml"),
        (CAT, "names: [dog, [cat]]", "Malformed.*data.yaml"),
    ],
)
def test_yolo_mistakes(text, config, message):
    with pytest.raises(LookalikeError, match=message):
        yolo(text, config)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.tuples(*[st.integers(0, 99)] * 2, *[st.integers(1, 100)] * 2))
def test_yolo_at_six_decimals_gives_back_whole_pixels(sides):
    x, y, width, height = box = Box(*sides).clipped(200, 100)
    shares = (x + width / 2) / 200, (y + height / 2) / 100, width / 200, height / 100
    assert yolo("1 " + " ".join(f"{share:.6f}" for share in shares)).boxes[0].box == box


def test_yolo_is_measured_on_the_upright_picture():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (100, 200)).save("a.jpg", exif=exif)
    assert read_set(lay({"a.txt": CAT})).boxes == (LabelledBox("a.jpg", BOX, "1"),)


def test_yolo_pictures_that_show_nothing_or_are_not_there():
    pictures = {f"images/{name}.jpg": None for name in ("empty", "bare", "below/gone")}
    labels = {"labels/empty.txt": "", "labels/gone.txt": CAT, "labels/bad.txt": CAT}
    lay(pictures | labels | {"images/bad.jpg": "no picture", "labels/classes.txt": CLASSES})
    labelled = yolo(CAT)
    assert sorted(labelled.images) == ["a.jpg", "bare.jpg", "below/gone.jpg", "empty.jpg"]
    assert [each.image for each in labelled.boxes] == ["a.jpg"]
    assert labelled.gaps == (
        "1 of 6 annotated pictures of 'val' are missing, such as gone.",
        "1 of 6 annotated pictures of 'val' cannot be read, such as bad.jpg.",
    )


def test_a_copy_of_a_yolo_set_reads_its_own_pictures(tmp_path):
    original = lay({"images/a.jpg": None, "labels/a.txt": OTHER}, tmp_path / "original")
    assert yolo(CAT, f"{NAMES}path: {original}").labels == ["cat"]


def test_one_of_several_yolo_files_is_named():
    lay(ULTRALYTICS | {f"{name}.yaml": f"val: images/{name}\n{NAMES}" for name in ("train", "val")})
    with pytest.raises(LookalikeError, match=r"holds 2 sets.*train\.yaml"):
        read_set(".")
    assert read_set("train.yaml").labels == ["dog"]


def test_a_yolo_split_in_several_folders():
    labelled = read_set(
        lay(ULTRALYTICS | {"data.yaml": f"val: [images/train, images/val]\n{NAMES}"})
    )
    assert labelled.shown() == {"train/a.jpg": {"dog"}, "val/a.jpg": {"cat"}}


@pytest.mark.parametrize(
    ("encoding", "label"),
    [
        *[(name, "猫") for name in ("Shift_JIS", "EUC-JP", "GBK", "GB2312", "GB18030", "UTF-16")],
        ("Big5", "貓"),
        ("EUC-KR", "고양이"),
        ("windows-1251", "кот"),
    ],
)
def test_voc_in_the_encoding_that_it_declares(encoding, label):
    text = f'<?xml version="1.0" encoding="{encoding}"?>{xml(label)}'
    assert read_set(lay({"a.jpg": None, "a.xml": text.encode(encoding)})).labels == [label]


@pytest.mark.parametrize("entity", ['"at"', 'SYSTEM "other.txt"'])
def test_voc_entities_are_not_expanded(entity):
    text = f"<!DOCTYPE annotation [<!ENTITY e {entity}>]>{xml('c&e;')}"
    with pytest.raises(LookalikeError, match=r"a\.xml: the entity &e; is not expanded"):
        read_set(lay({"a.jpg": None, "a.xml": text, "other.txt": "at"}))


def test_a_listed_picture_without_xml_shows_nothing_only_in_datumaros_voc():
    pictures = {f"JPEGImages/{name}.jpg": None for name in "ab"}
    lay(pictures | {"Annotations/a.xml": xml(), "ImageSets/Main/default.txt": "a\nb"})
    assert "such as b" in read_set(".").gaps[0]
    labelled = read_set(lay({"labelmap.txt": "cat:::"}))
    assert (labelled.images, labelled.gaps) == (("a.jpg", "b.jpg"), ())


def test_voc_with_a_namespace_a_comment_and_a_corner_at_zero():
    text = xml("c<!-- -->at").replace("<annotation>", '<annotation xmlns="urn:voc">')
    labelled = read_set(lay({"a.jpg": None, "a.xml": text.replace(">21<", ">0<")}))
    assert labelled.boxes == (LabelledBox("a.jpg", Box(0, 10, 120, 40), "cat"),)


@pytest.mark.parametrize(
    "annotation",
    [
        {"image_id": "1", "category_id": 7.0, "bbox": ["20", "10", "100", "40"]},
        {"bbox": [], "segmentation": [[20, 10, 30, 10, 30, 20], [120, 50, 90, 50, 90, 40]]},
    ],
)
def test_coco_from_converters(annotation):
    labelled = read_set(lay({"a.jpg": None, "a.json": coco(**annotation)}))
    assert labelled.boxes == (LabelledBox("a.jpg", BOX, "cat"),)


def test_names_that_look_the_same_are_the_same():
    text = coco("Cafe\u0301\xa01.JPG ", "red\xa0cafe\u0301")
    labelled = read_set(lay({"café 1.jpg": None, "a.json": text}))
    assert labelled.boxes == (LabelledBox("café 1.jpg", BOX, "red café"),)


def test_letter_case_tells_pictures_apart_where_it_must():
    find = Finder(["a.jpg", "A.jpg", "x/b.jpg", "y/b.jpg"])
    assert [find(name) for name in ("a", "A.jpg", "X/B", "z/b")] == [
        "a.jpg",
        "A.jpg",
        "x/b.jpg",
        None,
    ]
    for name in ("a.JPG", "b.jpg"):
        with pytest.raises(LookalikeError, match="could be"):
            find(name)


def test_several_sets_are_not_mixed():
    lay({f"{year}/a.xml": xml() for year in (2007, 2012)})
    with pytest.raises(LookalikeError, match=r"holds 2 sets\. Name one, such as .*2007"):
        read_set(".")


def test_pictures_alone_are_no_set():
    with pytest.raises(LookalikeError, match=r"set is not a labelled set"):
        read_set(lay({"trip/a.jpg": None, "trip/a.txt": "A caption."}))
