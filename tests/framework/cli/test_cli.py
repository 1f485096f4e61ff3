"""The command line, as users call it."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from pycocotools.coco import COCO

from lookalike import Box, Example, Index, LookalikeError, Query, overlaps
from lookalike.cli import main
from lookalike.cli.arguments import parse_angles
from support import FACE, QUERY, run


@pytest.fixture
def cli(index, monkeypatch, capsys, tmp_path):
    """Run a command in this process, and return its exit status, output and notes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOOKALIKE_INDEX", str(index.path))

    def cli(*words):
        monkeypatch.setattr(sys, "argv", ["lookalike", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, *capsys.readouterr()

    return cli


def modules_after(*words):
    script = (
        "import sys, lookalike.cli as c\ntry: c.main()\nfinally: print(*sys.modules,"
        " file=sys.stderr)"
    )
    ended = subprocess.run(
        [sys.executable, "-c", script, *map(str, words)], capture_output=True, text=True, check=True
    )
    return set(ended.stderr.split())


def test_commands_load_only_what_they_need(index):
    assert "numpy" not in modules_after("--help")
    loaded = modules_after("search", QUERY, "--box", FACE, "--index", index.path)
    assert "numba" in loaded
    assert not loaded & {
        "sklearn",
        "scipy.signal",
        "dask",
        "zarr",
        "matplotlib",
        "torch",
        "skimage",
    }


def test_the_demo_runs_anywhere_and_twice(tmp_path):
    for _ in range(2):
        ended = run("demo", cwd=tmp_path)
        assert ended.returncode == 0, ended.stderr
        assert "collage.png  (same, turned 12" in ended.stdout.splitlines()[3]
        assert "motorcycle_right.png" in ended.stdout
        assert "Note" not in ended.stderr
    assert Image.open(tmp_path / "lookalike-demo/hits.png").width > 800


def test_index_then_info_then_search(cli, planted, tmp_path, monkeypatch):
    monkeypatch.delenv("LOOKALIKE_INDEX")
    assert cli("index", planted.folder)[:2] == (0, "")
    assert json.loads(cli("info", "--format", "json")[1])["pictures"] == 16
    status, output, notes = cli("search", QUERY, "--box", FACE, "--top", 4, "--format", "csv")
    rows = list(csv.DictReader(io.StringIO(output)))
    assert (status, notes) == (0, "")
    assert list(rows[0])[:7] == ["query", "image", "x", "y", "width", "height", "score"]
    assert {row["image"] for row in rows} == set(planted.truth)
    assert (tmp_path / "lookalike.zarr").is_dir()


def test_version_and_completion(cli):
    assert cli("--version")[1].startswith("lookalike 0.")
    assert "--install-completion" in cli("--help")[1]


def test_a_bad_row_is_named_and_the_others_are_searched(cli, tmp_path):
    rows = [
        f"good;{QUERY};160;50;130;160",
        "lost;nothing.jpg;1;2;30;40",
        f"outside;{QUERY};900;0;50;50",
    ]
    (tmp_path / "q.csv").write_text("\n".join(["Query;Image;X;Y;Width;Height", *rows]))
    status, _, notes = cli("search", "--queries", "q.csv", "--top", 2, "--output", "hits.json")
    assert status == 1
    assert "line 3" in notes
    assert "'outside'" in notes
    assert [hit["query"] for hit in json.loads((tmp_path / "hits.json").read_text())] == [
        "good"
    ] * 2


def test_no_match_is_said_and_is_no_error(cli):
    status, output, notes = cli("search", QUERY, "--min-score", 99, "--format", "json")
    assert (status, json.loads(output)) == (0, [])
    assert "No match" in notes


def test_the_three_ways_to_give_feedback_agree_with_python(cli, index, tmp_path):
    ask = "search", QUERY, "--box", FACE, "--top", 6, "--format"
    rows = list(csv.DictReader(io.StringIO(cli(*ask, "csv")[1])))
    with (tmp_path / "marked.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, [*rows[0], "Mark"], delimiter=";")
        table.writeheader()
        table.writerows(
            row | {"Mark": mark} for row, mark in zip(rows, ["Right"] * 4 + ["", "no"], strict=True)
        )

    query = Query([Example(QUERY, FACE)])
    first = index.search(query, top=6)
    expected = [
        hit.score
        for hit in index.search(query.with_feedback(first[:4], first[5:]), top=6)
        if hit.image != first[5].image or overlaps(hit.box, first[5].box) <= 0.5
    ]
    assert expected != first.scores.tolist()
    for words in (("--right", "1,2,3,4", "--wrong", "6"), ("--feedback", "marked.csv")):
        assert [hit["score"] for hit in json.loads(cli(*ask, "json", *words)[1])] == pytest.approx(
            expected
        )

    plain = next(hit for hit in first if not hit.mirrored)
    both = Query([Example(QUERY, FACE), plain], [Example(QUERY, (10, 300, 130, 160))])
    words = "--positive", f"{plain.path}#1@{plain.box}", "--negative", "10,300,130,160"
    assert [hit["score"] for hit in json.loads(cli(*ask, "json", *words)[1])] == pytest.approx(
        index.search(both, top=6).scores
    )


def write_marks(path, rows, marks):
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, [*rows[0], "mark"])
        table.writeheader()
        table.writerows(row | {"mark": mark} for row, mark in zip(rows, marks, strict=False))


def test_only_the_right_boxes_are_collected_once_each_and_as_marked(cli, tmp_path):
    ask = "search", QUERY, "--box", FACE
    rows = list(csv.DictReader(io.StringIO(cli(*ask, "--format", "csv")[1])))
    write_marks(tmp_path / "1.csv", rows, ["right", "right", "right", "", "wrong"])
    # A second round, under a name: one box again but corrected, a change of mind, and a new box.
    again = [rows[0] | {"x": int(rows[0]["x"]) + 3, "score": "9.1.2"}, rows[1], rows[3]]
    write_marks(tmp_path / "2.csv", [row | {"query": "face"} for row in again], "yny")
    words = "--feedback=1.csv", "--feedback=2.csv", "--name=face", "--only-right"
    assert cli(*ask, *words, "--format=coco", "--output=faces.json") == (0, "", "")
    coco = COCO(tmp_path / "faces.json")
    assert [category["name"] for category in coco.cats.values()] == ["face"]
    assert {(image["width"], image["height"]) for image in coco.imgs.values()} == {(400, 300)}
    boxes = [(coco.imgs[box["image_id"]]["file_name"], box["bbox"]) for box in coco.anns.values()]
    assert sorted(boxes) == sorted(
        (row["image"], [int(row[side]) for side in Box._fields])
        for row in (again[0], rows[2], rows[3])
    )


def test_ranks_choose_boxes_and_a_wrong_one_never_comes_back(cli):
    def search(*words):
        return json.loads(cli("search", QUERY, "--box", FACE, "--format=json", *words)[1])

    first = search()
    assert search("--right", "3,1,3", "--only-right") == [first[0], first[2]]
    boxes = [
        [hit[side] for side in Box._fields]
        for hit in [first[0], *search("--wrong", "1")]
        if hit["image"] == first[0]["image"]
    ]
    assert (overlaps(boxes[0], boxes[1:]) <= 0.5).all()


def test_a_search_for_every_match_says_if_the_default_top_cut_it(cli, planted, tmp_path):
    (tmp_path / "many").mkdir()
    for number in range(21):
        shutil.copy(planted.folder / "face2.jpg", tmp_path / "many" / f"{number}.jpg")
    ask = "search", QUERY, "--box", FACE, "--index", Index.build("many", "many.zarr").path
    assert "Raise --top" in cli(*ask, "--per-image", "all")[2]
    assert "Raise --top" in cli(*ask, "--min-score", 1)[2]
    assert cli(*ask)[2] == cli(*ask, "--min-score", 1, "--top", 20)[2] == ""


def test_any_name_is_printed_whatever_the_consoles_code_page(planted, tmp_path):
    (tmp_path / "印章").mkdir()
    shutil.copy(planted.folder / "face0.jpg", tmp_path / "印章")
    index = Index.build(tmp_path / "印章", tmp_path / "index")
    ended = run("info", "--index", index.path, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "印章" in ended.stdout, ended.stderr


def test_notes_on_what_is_left_out_come_with_standard_output_too(cli, planted, tmp_path):
    shutil.copytree(planted.folder, tmp_path / "copy")
    index = Index.build("copy", "copy.zarr")
    (tmp_path / "copy" / "face2.jpg").unlink()
    notes = cli("search", QUERY, "--box", FACE, "--index", index.path, "--format", "html")[2]
    assert "face2.jpg: no such file" in notes


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["search"], "Give a picture"),
        (["search", "nothing.jpg"], "nothing.jpg"),
        (["search", QUERY, "--box", "900,0,50,50"], "covers no whole pixel"),
        (["search", QUERY, "--box", "a,b"], "four numbers"),
        (["search", QUERY, "--index", "nowhere"], "no index"),
        (["search", QUERY, "--index", QUERY.parent], "not a lookalike index"),
        (["search", QUERY, "--searcher", "exactt"], "Did you mean 'exact'"),
        (["search", QUERY, "--format", "xls"], "No format"),
        (["search", QUERY, "--rotate", "left"], "--rotate takes"),
        (["search", QUERY, "--right", "99"], "Ranks are numbers from 1 to"),
        (["search", QUERY, "--right", "1,2", "--wrong", "2"], "Rank 2 is in both"),
        (["search", QUERY, "--using", "hog,sift", "--using", "hog"], "sift"),
        (["search", QUERY, "--refiner", "nothing"], "No refiner named 'nothing'"),
        (["search", QUERY, "--only-right"], "needs marks"),
        (["search", QUERY, "--output", QUERY], "did not make"),
        (["index", "nowhere"], "no folder"),
        (["index", QUERY.parent, "--index", "new", "--feature", "hgo"], "Did you mean 'hog'"),
    ],
)
def test_a_mistake_gets_one_line_and_a_failing_status(cli, words, cause):
    status, output, notes = cli(*words)
    assert (status, output, notes.count("\n")) == (1, "", 1)
    assert cause in notes


@pytest.mark.parametrize(
    ("text", "angles"),
    [
        ("quarters", [0, 90, 180, 270]),
        ("All", list(range(0, 360, 10))),
        ("0, -90", [0, 270]),
        ("-20:20", [340, 350, 0, 10, 20]),
        ("-5:5", [355, 5, 0]),
        ("0:360:120", [0, 120, 240]),
    ],
)
def test_angles(text, angles):
    assert parse_angles(text) == angles


@pytest.mark.parametrize("text", ["", "0:10:0", "0:360:0.01", "1:2:3:4", "0:inf", "350:10"])
def test_bad_angles(text):
    with pytest.raises(LookalikeError, match="--rotate"):
        parse_angles(text)


@pytest.mark.parametrize(
    "words",
    [
        ["search", QUERY, "--index", "a", "--index=b"],
        ["search", QUERY, "--box", FACE, "--box", "1,1,20,20"],
        ["search", QUERY, "--mirror", "--no-mirror"],
        ["index", "a", "--threads", 1, "--threads", 2],
        ["info", "--index", "a", "--index", "b"],
        ["detect", "run", "a.npz", "--index", "a", "--index", "b"],
    ],
)
def test_an_option_that_takes_one_value_is_not_given_two(cli, words):
    status, _, notes = cli(*words)
    assert status == 1
    assert "is given 2 times" in notes


def test_marks_are_replaced_only_by_force_and_never_while_they_are_read(cli, tmp_path):
    ask, path = ("search", QUERY, "--box", FACE, "--output", "hits.csv"), tmp_path / "hits.csv"
    assert cli(*ask)[0] == cli(*ask)[0] == 0
    first = path.read_bytes()
    write_marks(path, list(csv.DictReader(io.StringIO(first.decode()))), ["right"])
    edited = path.read_bytes()
    assert "replace it with --force." in cli(*ask, "--index", "nowhere")[2]
    assert "is being read" in cli(*ask, "--feedback", "hits.csv", "--force")[2]
    assert path.read_bytes() == edited
    assert (cli(*ask, "--force")[0], path.read_bytes()) == (0, first)


def test_a_crop_that_is_an_example_is_not_replaced(cli, tmp_path):
    ask = "search", QUERY, "--box", FACE, "--top", 1, "--format", "crops", "--output", "out"
    assert cli(*ask)[0] == 0
    (crop,) = tmp_path.glob("out/*/*.png")
    assert "is being read" in cli(*ask, "--positive", crop, "--force")[2]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("words", [["--version"], ["search", QUERY, "--format", "yolo"]])
def test_a_full_disk_gets_a_line_and_a_closed_pipe_none(words, index):
    def notes(stdout):
        command = [sys.executable, "-m", "lookalike", *map(str, words)]
        env = os.environ | {"LOOKALIKE_INDEX": str(index.path)}
        ended = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, env=env, check=False)
        assert ended.returncode == 1
        return ended.stderr.decode()

    with Path("/dev/full").open("wb") as full:
        assert notes(full) == "Error: Cannot write the output: no space left on device.\n"
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        assert notes(pipe) == ""


def test_words_say_which_command_adds_their_matcher(cli, index):
    status, _, notes = cli("search", "--text", "a red door")
    assert status == 1
    assert f"--index {index.path} --add owlvit" in notes
