# ruff: noqa: F811
import re
import socket
import sys
from importlib import resources

import pytest

from lookalike.web import server, uploads
from support import scene
from web_support import archive, serving, site  # noqa: F401

PATHS = ("/", "/static/main.js", "/api/pictures", "/api/collection")


def test_it_listens_on_loopback_alone(site):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/", site.server.url)
    assert site.server._socket.getsockname()[0] == "127.0.0.1"


@pytest.mark.parametrize("host", ["localhost:9000", "LOCALHOST", "[::1]:80", "127.0.0.1"])
def test_loopback_goes_by_any_of_its_names(site, host):
    assert site.http.get("/", headers={"host": host}).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "other.example"},
        {"host": "localhost.other.example"},
        {"host": "127.0.0.1@other.example"},
        {"host": "127.0.0.1:1/x"},
        {"host": "127.0.0.3"},
        {"host": "other.example", "origin": "http://other.example"},
        {"origin": "http://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "image"},
        {"sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"},
    ],
)
def test_other_sites_are_refused(site, headers):
    id = site.id("face0.jpg")
    for path in (*PATHS, f"/api/pictures/{id}/preview"):
        assert site.http.get(path, headers=headers).status_code == 403
    assert site.http.post("/api/search", json={"id": id}, headers=headers).status_code == 403


def test_a_link_from_elsewhere_opens_only_the_page(site):
    headers = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert [site.http.get(path, headers=headers).status_code for path in PATHS] == [200, *[403] * 3]


def test_nothing_is_served_by_path(site, archive, tmp_path):
    scene(1).save(tmp_path / "private.jpg")
    for name in ("face0.jpg", str(tmp_path / "private.jpg"), str(archive.folder / "face0.jpg")):
        quoted = name.replace("/", "%2F")
        for path in (f"/api/pictures/{quoted}/preview", f"/api/pictures/{quoted}/region"):
            assert site.http.get(path).status_code == 404
        assert site.http.post("/api/search", json={"id": name}).status_code == 404
        ask = {"id": site.id("face0.jpg"), "hits": [{"id": name, "box": [0, 0, 50, 50]}]}
        assert site.http.post("/api/export/crops", json=ask).status_code == 404
    for path in ("/static/..%2Fapp.py", f"/api/pictures/{site.id('face0.jpg')}/..%2Fpreview"):
        assert site.http.get(path).status_code == 404


def test_uploads_are_limited_whether_or_not_they_say_their_size(site, monkeypatch):
    monkeypatch.setattr(uploads, "MOST_BYTES", 1000)
    assert site.http.post("/api/uploads", content=bytes(1001)).status_code == 413
    assert site.http.post("/api/uploads", content=iter([bytes(600)] * 2)).status_code == 413
    assert site.http.post("/api/search", content=bytes(8_000_001)).status_code == 413


def test_an_upload_of_too_many_pixels_is_refused_from_its_header(site):
    answer = site.http.post("/api/uploads", content=b"P5 20000 20000 255 " + bytes(100))
    assert "300 megapixels" in answer.json()["error"]


def test_every_answer_forbids_other_hosts_and_inline_script(site):
    for path in (*PATHS, "/absent"):
        policy = site.http.get(path).headers["content-security-policy"]
        rules = dict(rule.strip().split(" ", 1) for rule in policy.split(";"))
        assert rules["default-src"] == rules["frame-ancestors"] == "'none'"
        assert rules.pop("require-trusted-types-for") == "'script'"
        assert rules.pop("img-src") == "'self' data:"
        assert set(rules.values()) == {"'none'", "'self'"}


def test_the_page_names_no_other_host():
    for file in (resources.files("lookalike.web") / "static").iterdir():
        text = file.read_text(encoding="utf-8").replace("http://www.w3.org/2000/svg", "")
        assert "://" not in text


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "archive.example"])
def test_any_other_address_gets_a_token(site, monkeypatch, host):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setattr(server, "_listen", lambda *_: listener)
        first, second = (server.Server(site.index, host) for _ in range(2))
    assert first.token != second.token
    assert len(first.token) >= 32
    assert first.url.endswith(f"/?token={first.token}")


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has only one loopback address")
def test_a_token_is_needed_for_everything(tmp_path):
    (tmp_path / "pictures").mkdir()
    scene(1).save(tmp_path / "pictures" / "one.jpg")
    with serving(tmp_path / "pictures", "127.0.0.2") as site:
        http, token = site.http, site.server.token
        bearer = {"authorization": f"Bearer {token}"}
        for path in (*PATHS, f"/api/pictures/{site.id('one.jpg')}/preview"):
            for wrong in ("", token[:-1], "é"):
                assert http.get(path, params={"token": wrong}).status_code == 401
            assert http.get(path, headers={"host": "localhost"}).status_code == 401
            assert http.get(path, headers=bearer).status_code == 200
            assert http.get(path, headers=bearer | {"host": "other.example"}).status_code == 403
        assert http.post("/api/uploads", content=b"").status_code == 401
        welcome = http.get(site.server.url)
        assert welcome.headers["location"] == "/"
        assert "httponly" in welcome.headers["set-cookie"].lower()
        assert http.get("/api/pictures").status_code == 200
