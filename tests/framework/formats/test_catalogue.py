"""Catalogue data: reading it, matching it to files, filtering and sorting by it, exporting it."""

import csv
import io
import json
import math
import pickle
import shutil
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import html

from index_support import REGISTRY, build, fill, pattern, put, stop_after
from lookalike import Index, Labels, LookalikeError, drop_catalogue, formats, join_catalogue
from lookalike.core.folders import Folders
from lookalike.indexing.keys import match
from lookalike.store.catalogue import NO_ROW, Key
from lookalike.store.contents import Page
from lookalike.store.scope import Scope
from lookalike.store.values import Reading, reading_of

TABLE = """file,shelfmark,date,price,title,link,page
0.ppm,MS 2,c. 1850,5,Séal of Ghent,https://example.org/0?a=1&b=2,
1.ppm,MS 10,1848-52,"1,200.50",=1+1,javascript:alert(1),
2.ppm,ms 1,3 March 1790,12,"<b>bold</b>, and
more",,
3.ppm,MS 3,n.d.,,,,
book.tif,Cod. 7,19th century,,A book,,
book.tif,,1901,,,,2
"""


def collection(place):
    folder = fill(place / "pictures", range(5))
    put(folder / "book.tif", 5, 6)
    return build(folder, feature="shades")


def join(index, text, **options):
    (path := index.path.with_name("catalogue.csv")).write_bytes(text.encode())
    return join_catalogue(index, path, **options)


def search(index, **options):
    return index.search(pattern(1), (8, 8, 40, 32), searcher="exact", **options)


def shelfmarks(index):
    return {(hit.image, hit.page): hit.fields.get("shelfmark") for hit in search(index)}


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    index = collection(tmp_path_factory.mktemp("catalogue"))
    report = join(index, TABLE)
    assert (report.key, report.rows, report.pictures, report.problems) == ("file", 6, 6, [])
    assert "'n.d.'" in report.notes[0]
    return index


@pytest.fixture
def index(joined, tmp_path):
    shutil.copytree(joined.path.parent, tmp_path / "own")
    return build(tmp_path / "own/pictures")


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (["date=1850"], "0 1 b1"),
        (["date=1851..1901"], "1 b1 b2"),
        (["date<1800"], "2"),
        (["Date >= 1900-02"], "b2"),
        (["date=N.D."], "3"),
        (["date="], "4"),
        (["price>10"], "1 2"),
        (["price=5.0"], "0"),
        (["shelfmark=ms 2..MS 10"], "0 1 3"),
        (["shelfmark=ms 1*"], "1 2"),
        (["shelfmark=MS 1", "catalogue.shelfmark=cod. 7", "date!=1901"], "2 b1"),
        (["title~seal"], "0"),
        (["title==1+1", "title= =1+1"], "1"),
        (["link!="], "0 1"),
    ],
)
def test_filters(joined, where, expected):
    hits = search(joined, where=where)
    found = (f"b{hit.page}" if hit.image == "book.tif" else hit.image[0] for hit in hits)
    assert " ".join(sorted(found)) == expected


def test_a_filter_comes_before_the_cut_and_travels(joined):
    assert [hit.image for hit in search(joined, where="price<6", top=1)] == ["0.ppm"]
    assert [hit.image for hit in search(joined, where="price>0", exclude="[12].*")] == ["0.ppm"]
    scope = Scope(joined.snapshots.open().layer(), where=["price>10"])
    assert len(pickle.loads(pickle.dumps(scope))) == 2


def test_sorting(joined):
    by_shelfmark = [hit.fields["shelfmark"] for hit in search(joined, sort="shelfmark")]
    assert by_shelfmark == ["Cod. 7", "Cod. 7", "ms 1", "MS 2", "MS 3", "MS 10", ""]
    by_date = [hit.fields["date"] for hit in search(joined, sort="-date")]
    assert by_date == ["1901", "c. 1850", "1848-52", "19th century", "3 March 1790", "n.d.", ""]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "place=Ghent"}, "no column 'place'. It has shelfmark"),
        ({"sort": "place"}, "no column 'place'"),
        ({"where": "date"}, "takes a column"),
        ({"where": "date>soon"}, "'soon' is not one"),
        ({"where": "date>01/02/1850"}, "two ways"),
        ({"where": "date=1066"}, "No indexed picture has date=1066"),
        ({"where": {"date": 1850}}, "list of texts"),
    ],
)
def test_mistakes(joined, options, message):
    with pytest.raises(LookalikeError, match=message):
        search(joined, **options)


def test_exports_keep_text_as_text(joined):
    hits = search(joined, sort="price")[:3]
    rows = list(csv.DictReader(io.StringIO(formats.render(hits, "csv").decode())))
    assert list(rows[0])[: len(formats.tables.COLUMNS)] == list(formats.tables.COLUMNS)
    assert rows[2]["catalogue.title"] == "'=1+1"
    assert json.loads(formats.render(hits, "json"))[2]["catalogue.title"] == "=1+1"
    assert json.loads(formats.render(hits, "coco"))["images"][0]["catalogue"] == hits[0].fields
    assert "shelfmark: MS 2 · date: c. 1850" in formats.render(hits, "table").decode()
    page = html.fromstring(formats.render(hits, "html"))
    assert page.xpath("//a/@href") == ["https://example.org/0?a=1&b=2"]
    assert "<b>bold</b>, andmore" in [each.text_content() for each in page.xpath("//dd")]
    assert joined.catalogue.described(hits)[1].fields == hits[1].fields


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffsep=;\r\nOur scans\r\n\r\nshelfmark; File Name\r\nMS 2;0\r\n;\r\nMS 10;1\r\n",
        "shelfmark\tsource\nMS 2\tD:\\Scans\\0.PPM\nMS 10\tD:\\Scans\\1.PPM\n",
        "id,shelfmark,file\n1,MS 2,0.tif\n0,MS 10,./1.tif\n",
        'file,shelfmark,note\n0.ppm,MS 2,"a 3 inch seal\n1.ppm,MS 10,of 4"\n',
    ],
)
def test_it_is_read_as_it_is_saved(index, text):
    assert join(index, text).problems == []
    assert {k[0]: v for k, v in shelfmarks(index).items() if v} == {
        "0.ppm": "MS 2",
        "1.ppm": "MS 10",
    }


def test_rows_that_do_not_fit_are_named(index):
    rows = "0.ppm,A,\n9.ppm,B,\n0.ppm,C,\nbook.tif,D,3\n1.ppm,E,1,x\n,F,\n2.ppm,G,37\n"
    assert join(index, f"file,shelfmark,page\n{rows}").problems == [
        "catalogue.csv, line 3: 9.ppm matches no file.",
        "catalogue.csv, line 4: 0.ppm has a row already, on line 2.",
        "catalogue.csv, line 5: book.tif has no page 3.",
        "catalogue.csv, line 6: it has more cells than the header; put quotes round a value that"
        " holds a comma.",
        "catalogue.csv, line 7: file is empty.",
    ]
    before = shelfmarks(index)
    assert (before["0.ppm", 1], before["2.ppm", 1]) == ("A", "G")
    for text, message in (("file,a\nx.jpg,y\n", "No column"), ("a,b\n0,1\n", "`key=`")):
        with pytest.raises(LookalikeError, match=message):
            join(index, text)
    assert shelfmarks(index) == before
    drop_catalogue(index)
    assert search(index)[0].fields == {}
    assert not list(index.path.glob("catalogue-*"))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (["0001.jpg"], {}),
        (["A/box/0001.jpg", "B\\BOX\\1"], {"A/box/0001.jpg": 0, "B/box/0001.jpg": 1}),
        (["/mnt/two/scans/box/0001.jpg"], {"B/box/0001.jpg": 0}),
        (["file:///E:/old/my%20seal.jpg"], {"A/my seal.jpg": 0}),
        (["my seal", "my seal.tif"], {"A/my seal.jpg": 0, "A/my seal.tif": 1}),
        (["B/my seal.jpg", "box/my seal.jpg"], {}),
        (["C/my seal.jpg", "A/my seal.jpg"], {"A/my seal.jpg": 1}),
        (["CAFE\u0301.JPG"], {"B/café.jpg": 0}),
    ],
)
def test_keys(keys, expected):
    names = "A/box/0001.jpg", "B/box/0001.jpg", "A/my seal.jpg", "A/my seal.tif", "B/café.jpg"
    folders = Folders({"A": Path("/mnt/one/scans"), "B": Path("/mnt/two/scans")})
    pages = [Page(name, digest, 1) for digest, name in enumerate(names)]
    matches = match([Key(key, 0) for key in keys], pages, folders)
    assert {n: row for n, row in zip(names, matches.rows, strict=True) if row != NO_ROW} == expected
    assert matches.faults.keys() == set(range(len(keys))) - set(expected.values())


def test_it_stays_with_its_pictures(index, tmp_path):
    folder = index.folder
    join(index, f"{TABLE}later.ppm,MS 99\n")
    (folder / "0.ppm").rename(folder / "renamed.ppm")
    (folder / "1.ppm").rename(folder / "0.ppm")
    put(folder / "1.ppm", 30)  # a newcomer takes a name
    put(folder / "2.ppm", 31)  # an edit
    put(folder / "later.ppm", 32)
    expected = {"renamed.ppm": "MS 2", "0.ppm": "MS 10", "2.ppm": "ms 1", "3.ppm": "MS 3"}
    expected |= {"later.ppm": "MS 99", "book.tif": "Cod. 7"}

    def held():
        return {name: mark for (name, _), mark in shelfmarks(index).items() if mark}

    build(folder)
    assert held() == expected
    build(folder, rebuild=True)
    assert held() == expected
    other = fill(tmp_path / "other", range(40, 44))
    put(other / "3.ppm", 50)
    with pytest.raises(KeyboardInterrupt):
        Index.build([folder, other], index.path, registry=REGISTRY, progress=stop_after(1))
    for _ in range(2):  # while that is unfinished, and after
        assert held() == {f"pictures/{name}": mark for name, mark in expected.items()}
        build(folder, index.path)
    assert (
        "catalogue"
        in build(fill(tmp_path / "x", range(60, 63)), index.path, rebuild=True).changes.notes[0]
    )
    assert index.catalogue is None


def test_a_doubtful_date_is_named_until_it_is_settled(index):
    text = "file,date\n0.ppm,01/02/1850\n1.ppm,01/01/1850\n"
    assert "two ways" in join(index, text).notes[0]
    assert join(index, text, day_first=True).notes == []
    assert [hit.image for hit in search(index, where="date=1850-01")] == ["1.ppm"]


def test_a_month_among_ranges_of_years_is_named(index):
    (note,) = join(index, "file,date\n0.ppm,1805-10\n1.ppm,1848-52\n").notes
    assert "'1805-10' in 'date' is taken as a month" in note
    assert join(index, "file,date\n0.ppm,1805-10\n1.ppm,1848-12\n").notes == []


def test_labels_and_their_exports_have_the_fields(index, tmp_path):
    labels, hits = Labels(index), search(index, where="price>0", sort="price")
    labels.mark("seal", hits[:2])
    labels.complete(hits)
    assert [hit.fields for hit in labels.boxes()] == [hit.fields for hit in hits[:2]]
    labels.save(tmp_path / "set")
    expected = {"MS 2", "ms 1", "MS 10"}
    for name, wanted in ("labels.csv", expected), ("files.csv", expected - {"MS 10"}):
        rows = csv.DictReader((tmp_path / "set" / name).read_text().splitlines())
        assert {row["catalogue.shelfmark"] for row in rows} == wanted
    parts = [json.loads(path.read_text()) for path in tmp_path.glob("set/annotations/*")]
    assert {each["catalogue"]["shelfmark"] for part in parts for each in part["images"]} == expected


def test_damage_is_told(index):
    (chunk,) = index.path.glob("catalogue-*/text/c.0")
    chunk.write_bytes(chunk.read_bytes().replace(b"MS 2", b"MS 7"))
    assert "Join it again" in build(index.folder).changes.notes[0]
    assert search(index)[0].fields == {}


@pytest.mark.parametrize(
    ("texts", "span"),
    [
        (["1850", "[1850?]", "c.1850", "ca. 1850", "circa 1850", "um 1850"], (18500101, 18501231)),
        (
            ["1850s", "185-", "[185-?]", "185?", "1850-59", "1850/1859", "1850–59"],
            (18500101, 18591231),
        ),
        (["1805–10", "c. 1805–10", "1805-1810"], (18050101, 18101231)),
        (["1805-10", "1805–10–00"], (18051001, 18051031)),
        (["18xx", "19th century", "late 19th c.", "19. Jh."], (18000101, 18991231)),
        (["18th-19th century", "between 1700 and 1899"], (17000101, 18991231)),
        (["1850-03", "March 1850", "3/1850", "1850-03-00", "März 1850"], (18500301, 18500331)),
        (["3-5 May 1850", "1850-05-03/1850-05-05"], (18500503, 18500505)),
        (["1850-03-02T10:00:00Z", "2nd March, 1850", "18500302"], (18500302, 18500302)),
        (["01/02/1850"], (18500102, 18500201)),
        (["before 1850"], (-math.inf, 18500100)),
        (["n.d.", "MS 1850", "1850-13-40", "3/2/50", "unknown", "1" * 500], None),
    ],
)
def test_dates(texts, span):
    assert {text: Reading("date").span(text) for text in texts} == dict.fromkeys(texts, span)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.dates(date(1000, 1, 1), date(2100, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%Y", "%B %d, %Y"]),
    st.integers(-(10**9), 10**9),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_a_column_tells_how_it_is_read(day, form, cents, marks):
    texts = [each.strftime(form) for each in (day, date(1850, 3, 25))]
    assert reading_of("when", texts, ".").span(texts[0])[0] == int(day.strftime("%Y%m%d"))
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert reading_of("price", [text], "").span(text) == (cents / 100, cents / 100)
