import pytest

from lookalike import Box, LookalikeError
from lookalike.formats.queries import QueryRow, read_queries

HEADER = "query,image,x,y,width,height"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/café.jpg").touch()
    (tmp_path / "a.jpg").touch()

    def read(text, encoding="utf-8"):
        (tmp_path / "q.csv").write_bytes(text.encode(encoding))
        return read_queries(tmp_path / "q.csv")

    return read


def test_columns(read, tmp_path):
    rows, problems = read(
        f"note,{HEADER},page,kind\n"
        '"two\nlines",seal,a.jpg,1,2,3,4,2,\n'
        ",seal,a.jpg,5,6,7,12.345,,Negative\n"
        ",all,a.jpg\n"
    )
    assert not problems
    assert rows == [
        QueryRow("seal", tmp_path / "a.jpg", Box(1, 2, 3, 4), 2, True, 2),
        QueryRow("seal", tmp_path / "a.jpg", Box(5, 6, 7, 12.345), 1, False, 4),
        QueryRow("all", tmp_path / "a.jpg", None, 1, True, 5),
    ]


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff{HEADER}\r\nq,scans/café.jpg,1200.5,2,3,4\r\n",
        f'{HEADER}\rq,scans\\cafe\u0301.jpg,"1,200.5",2,3,4',
        f"{HEADER}\nq,scans/café.jpg,\uff11\uff1200\uff0e5,2,3,4",
        "sep=;\nQuery;IMAGE;X;Y;Width;Height\nq;scans/café.jpg;1.200,5;2;3;4;;\n;;;;;\n",
        'Query, 12"\n\nquery\timage\tx\ty\twidth\theight\nq\tscans/café.jpg\t1 200,5\t2\t3\t4',
        f'query, image, x, y, width, height\n\n q , "scans/café.jpg", 1200.5, 2, 3, 4\n{HEADER}',
    ],
)
def test_as_spreadsheets_save_it(read, text):
    (row,), problems = read(text)
    assert (row.name, row.box, problems) == ("q", Box(1200.5, 2, 3, 4), [])
    assert row.image.is_file()


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("b,a.jpg,1,2,wide,4", "width is 'wide', not a number"),
        ("b,a.jpg,1,2,nan,4", "width is 'nan'"),
        ("b,a.jpg,1,2", "width is empty"),
        ("b,a.jpg,1,2,0,4", "positive size"),
        ('b,a.jpg,"1,234",2,3,4', "write 1234 or 1,2340"),
        ("b,a.jpg,1,5,2,5,3,5,4,5", "more cells"),
        ('b,"a.jpg,1,2,3,4', "quotation mark"),
        ("b,gone.jpg,1,2,3,4", "gone.jpg"),
        (",a.jpg,1,2,3,4", "query is empty"),
        ("b,a.jpg,1,2,3,4,0", "page is '0'"),
        ("b,a.jpg,1,2,3,4,1,maybe", "kind is 'maybe'"),
        ("b,a.jpg,1,2,3,4,1,negative", "no usable positive"),
    ],
)
def test_a_bad_row_is_named_and_the_others_kept(read, bad, cause):
    rows, (problem,) = read(f"{HEADER},page,kind\na,a.jpg,1,2,3,4\n{bad}\nc,a.jpg,1,2,3,4\n")
    assert [(row.name, row.line) for row in rows] == [("a", 2), ("c", 4)]
    assert problem.startswith("q.csv, line 3: ")
    assert cause in problem


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        ("", "utf-8", "no header"),
        ("query,image,x,y,w,h\nq,a.jpg,1,2,3,4", "utf-8", "no column named width or height"),
        (HEADER, "utf-8", "no rows"),
        (f"{HEADER},X\n", "utf-8", "two columns named x"),
        (f"{HEADER}\né,a.jpg", "cp1252", "CSV UTF-8"),
    ],
)
def test_an_unusable_file_is_refused(read, text, encoding, cause):
    with pytest.raises(LookalikeError, match=cause):
        read(text, encoding)


@pytest.mark.parametrize("note", ['"', '"a 12 inch seal', '" same'])
def test_stray_quotes_in_the_notes_swallow_no_row(read, note):
    lines = [f"a,a.jpg,1,2,3,4,{note}", "b,a.jpg,,,,,fine", 'c,a.jpg,1,2,3,4,"', "d,a.jpg"]
    rows, problems = read("\n".join([f"{HEADER},note", *lines]))
    assert ([row.name for row in rows], problems) == (list("abcd"), [])


def test_stray_quotes_in_other_columns_are_named(read):
    rows, problems = read(f'{HEADER}\n"a,a.jpg,1,2,3,4\nb,a.jpg,1,2,3,4\nc",a.jpg,1,2,3,4')
    assert [row.name for row in rows] == ["b", 'c"']
    assert problems == ["q.csv, line 2: a quotation mark is unmatched."]


def test_a_long_note_is_no_row(read):
    rows, problems = read(f'{HEADER},note\na,a.jpg,1,2,3,4,"red, round,\nold, worn, 12, torn, wet"')
    assert (len(rows), problems) == (1, [])


def test_names_that_we_guarded_are_read_as_they_were(read):
    rows, _ = read(f"{HEADER}\n'-a,a.jpg\n'tis,a.jpg\n" + r"a\x3b=1,./a.jpg")
    assert [row.name for row in rows] == ["-a", "'tis", "a;=1"]


def test_a_name_is_one_query_however_its_accents_are_encoded(read):
    queries = read(f"{HEADER}\nsc\xe9l,a.jpg\nsce\u0301l,a.jpg").queries()
    assert [(query.name, len(query.positives)) for query in queries] == [("sc\xe9l", 2)]


def test_words_stand_in_for_an_image_or_join_one(read):
    table = read("Query;Text\ndoor;a red door\nnone;\n")
    assert [(query.name, query.text, query.positives) for query in table.queries()] == [
        ("door", "a red door", ())
    ]
    assert table.problems == ["q.csv, line 3: image is empty."]
    table = read(
        f"{HEADER},kind,text\ncat,,,,,,,a cat\ncat,a.jpg,1,2,3,4,negative\n"
        "cat,,,,,,,a dog\ncat,,,,,,negative,a dog\ncow,,1,2,3,4,,a cow\n"
    )
    (cat,) = table.queries()
    assert (cat.text, len(cat.positives), len(cat.negatives)) == ("a cat", 0, 1)
    assert len(table.problems) == 3
    with pytest.raises(LookalikeError, match="no column named x or y"):  # not the whole of a.jpg
        read("query,text,image,left,top,width,height\nq,,a.jpg,1,2,3,4\n")
