# ruff: noqa: F401, F811
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection

import httpx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from lookalike import (
    Box,
    Example,
    Hits,
    Index,
    LookalikeError,
    Query,
    formats,
    overlaps,
    read_picture,
)
from lookalike.pictures.identity import digest_of
from lookalike.web.collection import short_hash
from lookalike.web.requests import SearchRequest, read_body
from lookalike.web.server import Server
from lookalike.web.service import SearchService
from support import FACE, QUERY, scene
from web_support import (
    MARKUP,
    NOT_UTF8,
    archive,
    few_pictures,
    gated,
    own_site,
    serving,
    site,
    swap,
    until,
)

pytestmark = pytest.mark.filterwarnings("ignore::lookalike.LookalikeWarning")


def pixels(response):
    assert response.headers["content-type"] == "image/jpeg", response.text
    return np.asarray(Image.open(io.BytesIO(response.content))).astype(float)


def assert_same(answer, hits):
    got = answer.raise_for_status().json()["hits"]
    assert [(h["page"], Box(*h["box"]), h["mirrored"]) for h in got] == [
        (hit.page, hit.box, hit.mirrored) for hit in hits
    ]
    np.testing.assert_allclose([h["score"] for h in got], hits.scores, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [{}, {"top": 3, "per_image": 2}, {"model": "borrowed", "angles": [0, 180]}, {"using": "hog"}],
)
def test_a_search_is_pythons(site, archive, options):
    box = archive.truth["face0.jpg"]
    expected = site.index.search(archive.folder / "face0.jpg", box, **options)
    assert_same(site.search("face0.jpg", box, **options), expected)


@pytest.mark.parametrize("least", [None, 8])
def test_weak_hits_are_the_best_of_the_pictures_that_have_no_likely_one(site, archive, least):
    query = archive.folder / "face0.jpg", archive.truth["face0.jpg"]
    options = {"per_image": "all", "min_score": least, "top": 11}
    likely, best = site.index.search(*query, **options), site.index.search(*query, top=11)
    weak = [hit for hit in best if (hit.path, hit.page) not in {(h.path, h.page) for h in likely}]
    answer = site.search("face0.jpg", query[1], weak=True, **options)
    assert_same(answer, Hits([*likely, *weak]))
    assert sum("weak" in hit for hit in answer.json()["hits"]) == len(weak) > 0


def test_a_quick_search_has_the_matchers_likely_hits_and_scans_nothing(site, archive, gated):
    box = archive.truth["face0.jpg"]
    answer = site.search("face0.jpg", box, quick=True, weak=True, per_image="all", searcher="gated")
    hits = site.index.search(archive.folder / "face0.jpg", box, using="keypoints")
    assert_same(answer, Hits(hit for hit in hits if hit.confidence >= 0.5))
    assert len(answer.json()["hits"]) > 2 > len(gated.parts)


@pytest.mark.parametrize("upload", [False, True])
def test_a_large_picture_gives_the_hits_of_its_path(site, archive, upload):
    box, path, id = archive.truth["large.jpg"], archive.folder / "large.jpg", site.id("large.jpg")
    if upload:
        id = site.http.post("/api/uploads", content=path.read_bytes()).json()["id"]
    site.http.post(f"/api/pictures/{id}/expect").raise_for_status()
    answer = site.http.post("/api/search", json={"id": id, "box": box, "top": 8})
    assert_same(answer, site.index.search(path, box, top=8))
    assert {hit["name"] for hit in answer.json()["hits"]} == set(archive.truth)


def test_feedback_is_pythons_also_from_large_pictures_and_later_pages(site, archive):
    box = archive.truth["face0.jpg"]
    query = Query([Example(archive.folder / "face0.jpg", box)])
    hits, first = site.index.search(query), site.search("face0.jpg", box).json()["hits"]
    right = [n for n, hit in enumerate(hits) if hit.image in ("large.jpg", "face1.jpg")]
    right += [n for n, hit in enumerate(hits) if hit.page == 2]
    expected = site.index.search(query.with_feedback([hits[n] for n in right], hits[-2:]))
    marks = {"right": [first[n] for n in right], "wrong": first[-2:]}
    assert_same(site.search("face0.jpg", box, **marks), expected)


def test_clients_at_once_each_get_their_own_answer(site, archive):
    names = [f"face{n}.jpg" for n in range(4)] * 5
    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(lambda name: site.search(name, archive.truth[name]), names))
    for name, answer in zip(names, answers, strict=True):
        assert_same(answer, site.index.search(archive.folder / name, archive.truth[name]))


def test_hanging_up_stops_a_search(site, archive, gated, monkeypatch):
    serial = Index(site.index.path, registry=site.index.registry, threads=1)
    monkeypatch.setattr(site.server.service, "index", serial)
    ask = {"id": site.id("face0.jpg"), "searcher": "gated"}
    with closing(HTTPConnection(site.server.origin.removeprefix("http://"))) as connection:
        connection.request("POST", "/api/search?ticket=t", json.dumps(ask))
        until(lambda: gated.parts)
    assert site.http.get("/api/progress/t").json()["stage"]
    time.sleep(0.1)
    gated.gate.set()
    until(lambda: site.http.get("/api/progress/t").json()["stage"] is None)
    assert len(gated.parts) < len(site.index) / 2


def test_an_upload_is_searched_and_never_written(site, archive):
    before = len(site.index)
    picture = site.http.post("/api/uploads?name=her.png", content=QUERY.read_bytes()).json()
    assert (picture["name"], picture["width"]) == ("her.png", 512)
    answer = site.http.post("/api/search", json={"id": picture["id"], "box": FACE})
    assert_same(answer, site.index.search(QUERY, FACE))
    preview = site.http.get(f"/api/pictures/{picture['id']}/preview")
    assert pixels(preview).shape == (512, 512, 3)
    assert preview.headers["cache-control"] == "no-store"
    assert not site.server.service.previews.kept(
        site.server.service.entry(picture["id"]), "preview"
    )
    assert site.http.get("/api/pictures").json()["total"] == before


def test_an_upload_has_pages(site, archive):
    first = site.http.post("/api/uploads", content=(archive.folder / "book.tif").read_bytes())
    second = site.http.get(f"/api/pictures/{first.json()['id']}").json()["next"]
    assert site.http.get(f"/api/pictures/{second}").json()["next"] is None
    answer = site.http.post("/api/search", json={"id": second, "box": archive.truth["book.tif"]})
    assert_same(
        answer, site.index.search(archive.folder / "book.tif", archive.truth["book.tif"], page=2)
    )


def test_an_upload_that_is_no_picture_is_named(site):
    answer = site.http.post("/api/uploads?name=notes.txt", content=b"Dear Sir")
    assert answer.status_code == 400
    assert "notes.txt: not an image" in answer.json()["error"]


@pytest.mark.parametrize(("name", "page"), [("turned.jpg", 1), ("book.tif", 2)])
def test_previews_and_regions_are_the_upright_page(site, archive, name, page):
    truth = read_picture(archive.folder / name, page).pixels
    at = f"/api/pictures/{site.id(name, page)}"
    assert np.abs(pixels(site.http.get(f"{at}/preview")) - truth).mean() < 5
    region = pixels(site.http.get(f"{at}/region?box=200,20,130,170"))
    assert np.abs(region - truth[20:190, 200:330]).mean() < 5
    assert pixels(site.http.get(f"{at}/thumbnail")).shape == (240, 320, 3)


def test_a_region_is_the_same_whether_or_not_the_picture_is_held(site, archive):
    data = (archive.folder / "large.jpg").read_bytes() + b"1"
    at = f"/api/pictures/{site.server.service.uploads.add('large.jpg', data).id}"
    before = pixels(site.http.get(f"{at}/region?box=1300,500,1100,1100&side=200"))
    site.http.post(f"{at}/expect").raise_for_status()
    after = pixels(site.http.get(f"{at}/region?box=1300,500,1100,1100&side=200"))
    assert before.shape == (200, 200, 3)
    assert np.abs(before - after).mean() < 3


def test_kept_previews_come_with_a_search_if_asked_for(site):
    ask = {"id": site.id("face0.jpg")}
    answer = site.http.post("/api/search", json=ask).json()
    assert not answer["previews"]
    jpegs = {h["id"]: site.http.get(f"/api/pictures/{h['id']}/preview") for h in answer["hits"][:2]}
    sent = site.http.post("/api/search?previews=2", json=ask).json()["previews"]
    assert sent == {id: b64encode(jpeg.content).decode() for id, jpeg in jpegs.items()}


def test_listing_is_paged_and_filtered(site):
    def names(**params):
        answer = site.http.get("/api/pictures", params=params).json()
        return answer["total"], [picture["name"] for picture in answer["pictures"]]

    total, every = names()
    assert total == len(every) == len(site.index)
    assert MARKUP in every
    assert ("caf\\xe9.jpg" in every) == NOT_UTF8
    assert names(start=3, count=4) == (total, every[3:7])
    assert names(filter="jpg FACE", start=2) == (4, ["face2.jpg", "face3.jpg"])
    assert names(filter="nothing") == (0, [])


def test_neighbours_pass_the_filter_and_pages_are_found_by_number(site):
    def picture(name, **params):
        return site.http.get(f"/api/pictures/{site.id(name)}", params=params)

    assert picture("face3.jpg").json()["next"] == site.id("large.jpg")
    assert picture("face3.jpg", filter="face").json()["next"] is None
    outside = picture("large.jpg", filter="0.jpg").json()
    assert (outside["previous"], outside["next"]) == (site.id("face0.jpg"), site.id("plain0.jpg"))
    assert picture("book.tif", page=2).json()["id"] == site.id("book.tif", 2)
    assert "no page 3 of book.tif" in picture("book.tif", page=3).json()["error"]
    assert "at `$.page`" in picture("book.tif", page="x").json()["error"]


@pytest.mark.parametrize("format", formats.FORMATS)
def test_a_download_is_the_librarys(site, archive, format):
    box = archive.truth["face0.jpg"]
    found = site.search("face0.jpg", box).json()
    ask = {"id": site.id("face0.jpg"), "box": box, "hits": found["hits"], "search": found["search"]}
    answer = site.http.post(f"/api/export/{format}", json=ask).raise_for_status()
    assert answer.headers["content-disposition"].startswith("attachment")
    hits = site.index.search(archive.folder / "face0.jpg", box)
    rounded = (
        replace(hit, score=row["score"]) for hit, row in zip(hits, hits.records(), strict=True)
    )
    expected = formats.render(hits.with_hits(rounded), format)
    if format in ("table", "csv", "json"):
        assert answer.content == expected
    else:  # these hold times, the query's picture, or more digits
        assert answer.content[:4] == expected[:4]
        assert 0.8 < len(answer.content) / len(expected) < 1.3


def test_a_hit_comes_back_with_its_pose(site):
    pose = {"angle": 33.5, "verified": True, "corners": [[9, 50], [70, 9.5], [99, 60], [40, 99]]}
    hit = {"id": site.id("face2.jpg"), "box": [9, 9, 90, 90], **pose}
    (row,) = site.http.post("/api/export/json", json={"id": hit["id"], "hits": [hit]}).json()
    assert {key: row[key] for key in pose} == pose


def test_an_explanation_is_pythons(site, archive):
    path, box = archive.folder / "face0.jpg", archive.truth["face0.jpg"]
    at, hit = next(pair for pair in enumerate(site.index.search(path, box)) if pair[1].mirrored)
    hits = site.search("face0.jpg", box).json()["hits"][at : at + 1]
    why = site.http.post(
        "/api/explain", json={"id": site.id("face0.jpg"), "box": box, "hits": hits}
    )
    expected = site.index.examine(path, box).contributions(hit)
    np.testing.assert_allclose(why.json()["cells"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"box": [1, 2, 3]}, "four numbers"),
        ({"box": [900, 900, 50, 50]}, "covers no whole pixel"),
        ({"box": [1, 1, 10**400, 5]}, "out of range"),
        ({"top": 10**6}, "at most 1000"),
        ({"top": "5"}, "Expected `int | null`, got `str` - at `$.top`"),
        ({"per_image": "many"}, "'many'"),
        ({"modle": "x"}, "Did you mean 'model'"),
        ({"model": "whitenning"}, "Did you mean 'whitening'"),
        ({"right": [3]}, "Expected `object`, got `int` - at `$.right[0]`"),
    ],
)
def test_a_mistake_gets_one_line(site, change, words):
    answer = site.http.post("/api/search", json={"id": site.id("face0.jpg"), **change})
    assert answer.status_code == 400
    assert words in answer.json()["error"]


_KEYS = st.sampled_from(["id", "box", "right", "hits", "top", "angles", "angle", "mirror", "other"])
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(_KEYS, inner, max_size=3),
)


@given(st.dictionaries(_KEYS, _VALUES, max_size=3))
def test_any_json_is_read_or_refused(fields):
    fields = {"id": "a"} | fields
    try:
        outcome = read_body(json.dumps(fields).encode(), SearchRequest).id == fields["id"]
    except LookalikeError as error:
        outcome = "\n" not in str(error)
    assert outcome


def test_ids_outlive_an_update_that_is_noticed(own_site, archive, tmp_path):
    site, folder, box = own_site, tmp_path / "pictures", archive.truth["face0.jpg"]
    ids = {p["name"]: p["id"] for p in site.http.get("/api/pictures").json()["pictures"]}
    version = site.http.get("/api/collection").json()["version"]
    mark = {"id": ids["face2.jpg"], "box": archive.truth["face2.jpg"]}
    before = site.search("face0.jpg", box, right=[mark], top=3).json()["hits"]
    (folder / "face2.jpg").rename(folder / "renamed.jpg")
    scene(77).save(folder / "plain0.jpg")
    site.update()
    assert site.http.get("/api/collection").json()["version"] != version
    codes = {
        name: site.http.get(f"/api/pictures/{id}/preview").status_code for name, id in ids.items()
    }
    assert codes == {"face0.jpg": 200, "face2.jpg": 200, "face3.jpg": 200, "plain0.jpg": 404}
    lost = {"id": ids["plain0.jpg"], "box": box}
    answer = site.search("face0.jpg", box, right=[mark], wrong=[lost], top=3).json()
    assert answer["notes"] == ["A mark was not used, as its picture has left the collection."]
    assert [hit["box"] for hit in answer["hits"]] == [hit["box"] for hit in before]
    (found,) = (hit for hit in answer["hits"] if hit["name"] == "renamed.jpg")
    assert overlaps(found["box"], mark["box"])[0, 0] > 0.5


@pytest.fixture
def twins(archive, tmp_path, monkeypatch):
    """A server with no previews yet, of two pictures that have one size and date."""
    monkeypatch.setattr(SearchService, "is_idle", False)
    folder = tmp_path / "pictures"
    folder.mkdir()
    for name, source in (("a.bmp", "face0.jpg"), ("b.bmp", "plain0.jpg")):
        Image.open(archive.folder / source).resize((400, 300)).save(folder / name)
        os.utime(folder / name, (0, 0))
    with serving(folder) as running:
        yield running


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize("name", ["b.bmp", "moved/c.bmp"])
def test_a_hit_follows_its_pixels_through_a_rename(twins, archive, tmp_path, name, indexed):
    folder, http = tmp_path / "pictures", twins.http
    truth = read_picture(folder / "a.bmp").pixels
    query = {"id": twins.id("a.bmp"), "box": archive.truth["face0.jpg"]}
    hit = http.post("/api/search", json=query).json()["hits"][0]
    expected = http.post("/api/search", json=query | {"right": [hit]}).json()
    swap(folder / "a.bmp", folder / "b.bmp")
    os.renames(folder / "b.bmp", folder / name)
    if indexed:
        twins.update()

    for kind in ("preview", "region"):
        assert np.abs(pixels(http.get(f"/api/pictures/{hit['id']}/{kind}")) - truth).mean() < 5
    again = http.post("/api/search", json=query | {"right": [hit]}).json()
    assert again["notes"] == expected["notes"]
    assert again["hits"][0]["score"] == pytest.approx(expected["hits"][0]["score"])
    query["hits"] = [hit]
    http.post("/api/explain", json=query).raise_for_status()
    assert [row["image"] for row in http.post("/api/export/json", json=query).json()] == [name]
    crops = zipfile.ZipFile(io.BytesIO(http.post("/api/export/crops", json=query).content))
    (crop,) = (crops.read(entry) for entry in crops.namelist() if entry.endswith(".png"))
    x, y, width, height = hit["box"]
    np.testing.assert_array_equal(read_picture(crop).pixels, truth[y : y + height, x : x + width])


def test_other_pixels_of_one_size_and_date_are_never_shown(twins, tmp_path):
    folder = tmp_path / "pictures"
    shutil.copy2(folder / "b.bmp", folder / "a.bmp")
    answer = twins.http.get(f"/api/pictures/{twins.id('a.bmp')}/preview")
    assert "a.bmp: it has changed" in answer.json()["error"]


def test_an_update_during_a_search_leaves_each_hit_its_picture(twins, archive, tmp_path, gated):
    folder, box = tmp_path / "pictures", archive.truth["face0.jpg"]
    truth = read_picture(folder / "a.bmp").pixels
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(twins.search, "a.bmp", box, searcher="gated")
        until(lambda: gated.parts)
        swap(folder / "a.bmp", folder / "b.bmp")
        twins.update()
        gated.gate.set()
    best = answer.result().json()["hits"][0]
    assert best["name"] == "b.bmp"
    assert np.abs(pixels(twins.http.get(f"/api/pictures/{best['id']}/preview")) - truth).mean() < 5


def test_of_0_1_0_a_bookmark_works_and_no_preview_is_trusted(twins, tmp_path):
    path, service = tmp_path / "pictures" / "a.bmp", twins.server.service
    halves = digest_of(path)
    bookmarked = short_hash("{} {} 1 a.bmp".format(*halves))
    stale = "{:016x}{:016x}-1.preview.jpg".format(*(half % 2**64 for half in halves))
    service.previews.make(service.entry(twins.id("b.bmp")), "preview")
    (wrong,) = tmp_path.glob("cache/**/*.preview.jpg")
    wrong.rename(wrong.with_name(stale))
    id = twins.http.get(f"/api/pictures/{bookmarked}").json()["id"]
    assert id == twins.id("a.bmp") != bookmarked  # so a browser's cache has nothing under it
    shown = pixels(twins.http.get(f"/api/pictures/{id}/preview"))
    assert np.abs(shown - read_picture(path).pixels).mean() < 5


def test_searches_go_on_while_the_index_is_updated(own_site, archive, tmp_path):
    def churn():
        for seed in range(4):
            scene(50 + seed).save(tmp_path / "pictures" / f"plain{seed % 2}.jpg")
            own_site.update()

    with ThreadPoolExecutor(1) as pool:
        updating, searched = pool.submit(churn), False
        while not (searched and updating.done()):
            answer, searched = own_site.search("face0.jpg", archive.truth["face0.jpg"]), True
            assert answer.raise_for_status().json()["hits"][0]["name"].startswith("face")
        updating.result()


def test_a_missing_or_changed_original_is_said_to_be(own_site, archive, tmp_path):
    folder = tmp_path / "pictures"
    (folder / "face2.jpg").unlink()
    (folder / "face3.jpg").write_bytes((folder / "face3.jpg").read_bytes()[::-1])
    os.utime(folder / "face0.jpg", (0, 0))  # as copying a folder does
    for name, words in (("face2.jpg", "no such file"), ("face3.jpg", "has changed")):
        assert words in own_site.search(name, archive.truth[name]).json()["error"]
        assert words in own_site.http.get(f"/api/pictures/{own_site.id(name)}/region").text
    mark = {"id": own_site.id("face2.jpg"), "box": archive.truth["face2.jpg"]}
    answer = own_site.search("face0.jpg", archive.truth["face0.jpg"], right=[mark]).json()
    assert len(answer["hits"]) == 4
    assert "face2.jpg: no such file" in answer["notes"][-1]


def test_a_download_survives_pictures_that_have_gone_and_says_so(own_site, archive, tmp_path):
    folder = tmp_path / "pictures"
    hits = own_site.search("face0.jpg", archive.truth["face0.jpg"]).json()["hits"]
    (folder / "face2.jpg").unlink()
    own_site.update()
    scene(78).save(folder / "face3.jpg")  # other pixels, at the same size

    def download(format):
        ask = {"id": f"u{'0' * 20}-1", "name": "façe", "hits": hits}  # an upload before a restart
        answer = own_site.http.post(f"/api/export/{format}", json=ask).raise_for_status()
        return answer, " ".join(json.loads(answer.headers["lookalike-notes"]))

    answer, notes = download("coco")
    assert (answer.json()["categories"][0]["name"], len(answer.json()["images"])) == ("façe", 2)
    assert "has left the collection" in notes
    assert "face3.jpg" in notes
    answer, notes = download("crops")
    assert (
        sum(".png" in name for name in zipfile.ZipFile(io.BytesIO(answer.content)).namelist()) == 2
    )
    assert "face3.jpg: it has changed" in notes
    assert "The query was left out" in download("html")[1]


def test_a_port_in_use_is_named(site):
    port = int(site.server.origin.rpartition(":")[2])
    with pytest.raises(LookalikeError, match=f"port {port}"):
        Server(site.index, port=port)


@pytest.mark.parametrize("command", ["serve", "demo"])
def test_the_commands_serve_until_interrupted(site, tmp_path, command):
    words = ["--index", site.index.path] if command == "serve" else ["--serve"]
    with subprocess.Popen(
        [sys.executable, "-m", "lookalike", command, "--port", "0", *words],
        cwd=tmp_path,
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            listed = httpx.get(f"{url}api/pictures", timeout=60, trust_env=False).text
            assert ("face0.jpg" if command == "serve" else "coins.png") in listed
        finally:
            process.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
        assert "Traceback" not in process.communicate(timeout=60)[1]


def test_a_label_teaches_as_its_marks_and_other_labels_boxes_do(own_site, archive):
    def save(**change):
        return own_site.http.post("/api/labels", params={"label": "face"}, json=change)

    box = archive.truth["face0.jpg"]
    right = {"id": own_site.id("face2.jpg"), "box": list(archive.truth["face2.jpg"])}
    other = {"id": own_site.id("plain0.jpg"), "box": [20, 20, 100, 120]}
    save(label="face", right=[right])
    view = save(label="wall", drawn=other).json()
    assert [each["name"] for each in view["labels"]] == ["face", "wall"]
    taught = own_site.search("face0.jpg", box, label="face").json()["hits"]
    assert taught == own_site.search("face0.jpg", box, right=[right], wrong=[other]).json()["hits"]
    assert taught != own_site.search("face0.jpg", box, right=[right]).json()["hits"]

    assert save(label="face", rename="head").json()["label"] == "head"
    undone = own_site.http.post("/api/labels?label=head", json={"label": "head", "history": "undo"})
    assert (undone.json()["label"], len(undone.json()["marks"])) == ("face", 1)
    stale = other | {"label": "wall", "box": [21, 20, 100, 120]}
    assert "changed elsewhere" in save(label="wall", remove=[stale], drawn=other).json()["error"]
    assert save(label="face", right=[other, {"id": "gone", "box": [1, 1, 9, 9]}]).status_code == 404
    assert own_site.labels.tallies() == {"face": (1, 1, 0), "wall": (1, 1, 0)}
