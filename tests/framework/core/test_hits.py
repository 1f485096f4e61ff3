import csv
import json
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from lookalike import Hits, LookalikeError, LookalikeWarning
from support import FACE, QUERY


@pytest.fixture(scope="module")
def hits(index):
    return index.search(QUERY, FACE, top=5)


def tags(text):
    """The attributes of each element, by tag."""
    found, parser = {}, HTMLParser()
    parser.handle_starttag = lambda tag, pairs: found.setdefault(tag, []).append(dict(pairs))
    parser.feed(text)
    return found


def framed(hits):
    return tags(tags(hits._repr_html_())["iframe"][0]["srcdoc"])


def test_arrays_and_records_agree(hits):
    rows = json.loads(json.dumps(hits.records()))
    assert [row["image"] for row in rows] == [hit.image for hit in hits]
    boxes = [[row[side] for side in ("x", "y", "width", "height")] for row in rows]
    np.testing.assert_array_equal(hits.boxes, boxes)
    np.testing.assert_allclose(hits.scores, [row["score"] for row in rows], rtol=1e-6)


def test_no_hits_still_convert():
    assert (Hits().boxes.shape, Hits().scores.shape, Hits().records()) == ((0, 4), (0,), [])
    assert "img" not in framed(Hits())


def test_save_goes_by_the_name_unless_told(hits, tmp_path):
    hits.save(str(tmp_path / "hits.csv"))
    rows = csv.DictReader((tmp_path / "hits.csv").read_text().splitlines())
    assert [row["image"] for row in rows] == [hit.image for hit in hits]
    hits.save(tmp_path / "hits.json", "coco")
    assert len(json.loads((tmp_path / "hits.json").read_text())["annotations"]) == len(hits)
    with pytest.raises(LookalikeError, match="which format"):
        hits.save(tmp_path / "hits.what")


def test_save_warns_of_what_it_leaves_out(hits, tmp_path):
    gone = replace(hits[1], path=tmp_path / "gone.jpg", content=f"{0:032}-1")
    with pytest.warns(LookalikeWarning, match="gone.jpg"):
        Hits([hits[0], gone]).save(tmp_path / "a", "crops")


def test_a_notebook_shows_each_hit(hits):
    assert [image["alt"] for image in framed(hits)["img"]] == [hit.image for hit in hits]
    assert set(tags(hits._repr_html_())) == {"iframe"}


def test_a_notebook_gets_only_the_best_few_of_the_first_queries_that_found_any(hits):
    names = [f"query {number}" for number in range(500)]
    many = Hits([replace(hit, query=name) for name in names[100:] for hit in hits], queries=names)
    page = framed(many)
    assert [image["alt"] for image in page["img"]] == 6 * [hit.image for hit in hits[:4]]
    assert len(page["section"]) == 6
    assert "24 of 2,000 hits" in many._repr_html_()
    assert len(many._repr_html_()) < 2_000_000
    assert repr(many).endswith(" and 1,976 more)")


def test_names_stay_text_in_a_notebook(hits):
    name = '"></iframe><script>alert(1)</script>'
    odd = Hits([replace(hits[0], query=name, image=name)])
    assert set(tags(odd._repr_html_())) == {"iframe"}
    assert "script" not in framed(odd)
    assert framed(odd)["img"][0]["alt"] == name
