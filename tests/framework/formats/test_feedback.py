import csv
import io
import re
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from lookalike import Box, Example, Hit, Hits, LookalikeError, Query
from lookalike.core.folders import Folders
from lookalike.core.marks import Mark, Marks
from lookalike.formats import render
from lookalike.formats.feedback import read_marks
from lookalike.output.names import spreadsheet_text, unescaped
from lookalike.pictures import identity
from lookalike.pictures.identity import content_id, digest_of

AWKWARD = [
    "a",
    " a",
    "=a",
    "'=a",
    "a;=1+1;",
    "a\t=1",
    "a\nb",
    'a,"b"',
    "a\x85",
    "a\udc85",
    r"a\x85",
]


def make_hit(folder, name, query="q", grey=0):
    Image.new("L", (40, 40), grey).save(folder / name, "BMP")
    content = content_id(digest_of(folder / name), (folder / name).stat().st_size)
    return Hit(query, name, Box(5, 5, 20, 20), 1.5, folder / name, (40, 40), content=content)


def marked(folder, hits, without=()):
    """Write the results with every row marked right, and return a reader of those marks."""
    rows = list(csv.DictReader(io.StringIO(render(Hits(hits), "csv").decode())))
    with (folder / "marks.csv").open("w", newline="", encoding="utf-8") as file:
        columns = [column for column in (*rows[0], "mark") if column not in without]
        table = csv.DictWriter(file, columns, extrasaction="ignore")
        table.writeheader()
        table.writerows(row | {"mark": "right"} for row in rows)
    names = {hit.query: hit.query for hit in hits}
    return lambda: [mark.hit for mark in read_marks(folder / "marks.csv", names, Folders(folder))]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse the names")
@pytest.mark.parametrize("without", [(), ("path", "content", "verified", "corners")])
def test_every_name_is_read_back(without, tmp_path):
    hits = [make_hit(tmp_path, f"{name}.bmp", name) for name in (*AWKWARD, "a ")]
    assert marked(tmp_path, hits, without)() == hits


def test_a_leading_space_that_was_written_bare_is_read_from_the_path(tmp_path):
    hits = [make_hit(tmp_path, name) for name in ("a.bmp", " a.bmp")]
    read = marked(tmp_path, hits, ["content"])
    (tmp_path / "marks.csv").write_text((tmp_path / "marks.csv").read_text().replace(",./ ", ", "))
    assert read() == hits


@given(st.lists(st.sampled_from([*"=+-@;,\t\n\"' a\\\udce9\x85", "x3b", "u0085"])).map("".join))
def test_a_name_is_text_however_a_spreadsheet_splits_the_line(name):
    assert unescaped(spreadsheet_text(name, "")) == name
    hit = Hit(name, name, Box(1, 2, 3, 4), 1, name, (9, 9), duplicates=(name, name))
    line = render(Hits([hit]), "csv").decode().split("\n")[1]
    cells = [cell for mark in ",;\t" for cell in next(csv.reader([line], delimiter=mark))]
    assert not any(re.match(r"\s*[-=+@]", cell) for cell in [*cells, *line.split(";")])


def test_a_mark_follows_its_picture_and_never_lands_on_another(tmp_path):
    hits = [make_hit(tmp_path, f"{grey}.bmp", grey=grey) for grey in range(3)]
    read = marked(tmp_path, hits)
    for old, new in (("0", "new"), ("1", "0"), ("2", "1")):
        (tmp_path / f"{old}.bmp").rename(tmp_path / f"{new}.bmp")
    assert [hit.image for hit in read()] == ["new.bmp", "0.bmp", "1.bmp"]
    marks = Marks()
    marks.add([Mark(read()[0], False)])
    assert list(marks.without_wrong(Hits(hits))) == hits[1:]
    make_hit(tmp_path, "0.bmp", grey=9)
    with pytest.raises(LookalikeError, match=r"line 3: 1\.bmp has changed since"):
        read()


def test_renamed_files_of_one_size_are_not_searched_for_again_and_again(tmp_path, monkeypatch):
    hits = [make_hit(tmp_path, f"{grey}.bmp", grey=grey) for grey in range(60)]
    for hit in hits:
        hit.path.rename(hit.path.with_stem(f"new{hit.path.stem}"))
    looks, content_of = [], identity.content_of
    monkeypatch.setattr(identity, "content_of", lambda file: looks.append(1) or content_of(file))
    locator = identity.Locator(Folders(tmp_path))
    assert [locator.find(h.path, h.content).name for h in hits] == [f"new{h.image}" for h in hits]
    assert len(looks) <= 2 * len(hits)


def test_the_pose_is_read_back_unless_the_box_has_been_moved(tmp_path):
    corners = (15, 5), (25, 15), (15, 25.5), (-0.5, 15)
    hit = replace(make_hit(tmp_path, "a.bmp"), corners=corners, angle=12.345, verified=True)
    assert marked(tmp_path, [hit])() == [hit]
    (moved,) = marked(tmp_path, [replace(hit, box=Box(10, 10, 20, 20))])()
    assert moved.corners == ((10, 10), (30, 10), (30, 30), (10, 30))


def test_a_stray_quote_hides_no_mark(tmp_path):
    read = marked(tmp_path, [make_hit(tmp_path, name) for name in ("a.bmp", "b.bmp")])
    path = tmp_path / "marks.csv"
    path.write_text(path.read_text().replace("q,b.bmp", 'q,"b.bmp'))
    with pytest.raises(LookalikeError, match="line 3: a quotation mark"):
        read()


def test_teaching_a_query_looks_at_its_own_marks_alone(tmp_path):
    looks = []

    class Counted(Mark):
        def __getattribute__(self, name):
            looks.append(name)
            return super().__getattribute__(name)

    hit, marks = make_hit(tmp_path, "a.bmp"), Marks()
    marks.add(Counted(replace(hit, query=str(number)), True) for number in range(200))
    looks.clear()
    assert len(marks.teach(Query([Example(hit.path)], name="7")).positives) == 2
    assert len(looks) < 10


def test_cells_as_a_spreadsheet_respells_them(tmp_path):
    hit = make_hit(tmp_path, "a.bmp", "sc\xe9l")
    read, path = marked(tmp_path, [hit]), tmp_path / "marks.csv"
    text = path.read_text("utf-8").replace("\xe9", "e\u0301").replace(",1.5,", ",1.50E+00,")
    path.write_text(text.upper().replace("SCE\u0301L,A.BMP", "sce\u0301l,a.bmp"), "utf-8")
    assert read() == [hit]
    path.write_text(text.replace(hit.content, "7.8E+31"), "utf-8")
    with pytest.raises(LookalikeError, match="line 2: content is"):
        read()
