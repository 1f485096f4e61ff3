"""Two drives, a catalogue and a cited result, from the command line."""

import csv
import io
import shutil
import sys

import pytest

from lookalike.cli import main
from support import FACE, QUERY


def test_from_two_drives_to_a_repeated_report(planted, monkeypatch, capsys, tmp_path):
    def cli(*words):
        monkeypatch.setattr(sys, "argv", ["lookalike", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LOOKALIKE_INDEX", raising=False)
    for drive, names in {"one": ("face0.jpg", "face1.jpg"), "two": ("face2.jpg",)}.items():
        (tmp_path / drive).mkdir()
        for name in names:
            shutil.copy(planted.folder / name, drive)
    assert "holds 3 pictures" in cli("index", "one", "two", "--feature", "hog")[2]
    (tmp_path / "held.csv").write_text("file,date\nface0,1850\nface1,1790\nface2,1900\nlost,1900\n")
    notes = cli("catalogue", "held.csv")[2]
    assert "line 5: lost matches no file" in notes
    assert "Joined 3 of 4 rows" in notes

    search = "search", QUERY, "--box", FACE, "--where", "date>1800", "--sort", "-date"
    table = cli(*search, "--format", "csv", "--record", "record.json")[1]
    rows = [(row["image"], row["catalogue.date"]) for row in csv.DictReader(io.StringIO(table))]
    assert rows == [("two/face2.jpg", "1900"), ("one/face0.jpg", "1850")]
    assert cli("repeat", "record.json", "--format", "csv", "--check")[:2] == (0, table)
    assert cli(*search, "--right", "1", "--wrong", "2", "--output", "report.html")[0] == 0
    status, table, notes = cli("repeat", "report.html", "--check", "--pictures", QUERY)
    assert (status, "face0" in table, "date: 1900" in table) == (0, False, True)
    assert "The collection is unchanged" in notes
    assert cli("repeat", "report.html", "--output", "report.html", "--force")[0] == 1
    table = cli(*search, "--right", "1,2", "--only-right", "--record", "marked.json")[1]
    assert table.index("date: 1900") < table.index("date: 1850")
    assert cli("repeat", "marked.json", "--check")[:2] == (0, table)

    shutil.move("one", "away")
    assert "Kept the 2 pictures" in cli("index")[2]
    assert "one (not found), 2 pictures" in cli("info")[1]
    assert "2 removed" in cli("index", "--drop", "one")[2]
    status, _, notes = cli("repeat", "record.json", "--check")
    assert (status, "3 pictures then, and 1 now" in notes) == (1, True)
