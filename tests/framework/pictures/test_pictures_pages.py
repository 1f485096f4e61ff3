import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pypdfium2
import pytest
import tifffile
from PIL import Image

from lookalike.core.errors import PictureError
from lookalike.pictures.reader import read_picture
from support import picture_size, read_pages

PAGES = [
    Image.new("RGB", (60, 30), (200, 0, 0)),
    Image.new("RGB", (60, 30), (0, 200, 0)).quantize(),
    Image.new("L", (30, 90), 77),
]
COLOURS = [(200, 0, 0), (0, 200, 0), (77, 77, 77)]


def colours(pictures):
    return np.array([picture.pixels.mean(axis=(0, 1)) for picture in pictures])


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.tif", {}), ("a.tif", {"compression": "tiff_lzw"}), ("a.pdf", {"resolution": 300})],
)
def test_every_page_is_read(name, options, tmp_path):
    path = tmp_path / name
    PAGES[0].copy().save(path, save_all=True, append_images=PAGES[1:], **options)
    pages = list(read_pages(path))
    assert [page.size for page in pages] == [page.size for page in PAGES]
    np.testing.assert_allclose(colours(pages), COLOURS, atol=3)
    assert picture_size(path, 3) == (30, 90)
    assert np.array_equal(read_picture(path.read_bytes(), 2).pixels, pages[1].pixels)
    for page in (0, 4):
        with pytest.raises(PictureError, match=f"no page {page}; it has pages 1 to 3"):
            read_picture(path, page)


@pytest.mark.parametrize("name", ["a.gif", "a.mpo", "a.webp", "a.png"])
def test_animations_and_stereo_pairs_are_one_picture(name, tmp_path):
    PAGES[0].copy().save(tmp_path / name, save_all=True, append_images=[PAGES[1].convert("RGB")])
    np.testing.assert_allclose(colours(read_pages(tmp_path / name)), COLOURS[:1], atol=3)


def test_thumbnails_and_masks_are_not_pages(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(np.full((20, 20), 1, np.uint8), subfiletype=1)
        tiff.write(np.full((40, 40), 50, np.uint8))
        tiff.write(np.ones((40, 40), bool), subfiletype=4, photometric="mask")
        tiff.write(np.full((40, 40), 65535, np.uint16), photometric="miniswhite")
        tiff.write(np.full((20, 20), 2, np.uint8), subfiletype=1)
    assert colours(read_pages(tmp_path / "a.tif"))[:, 0].tolist() == [50, 0]


def test_a_bad_page_is_named_and_spares_the_others(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for dtype in (np.uint8, np.complex64, np.uint8):
            tiff.write(np.full((40, 40), 50, dtype))
    assert colours(read_picture(tmp_path / "a.tif", page) for page in (1, 3)).min() == 50
    with pytest.raises(PictureError, match="page 2: damaged or unsupported"):
        list(read_pages(tmp_path / "a.tif"))


def test_pdf_pages_have_a_stated_size(tmp_path):
    pdf = pypdfium2.PdfDocument.new()
    pdf.new_page(612, 792)
    pdf.new_page(612, 792).set_rotation(90)
    pdf.new_page(5000, 2500)
    pdf.save(tmp_path / "a.pdf")
    pdf.close()
    pages = list(read_pages(tmp_path / "a.pdf", lambda *_: 0.1))
    assert [page.size for page in pages] == [(2550, 3300), (3300, 2550), (10000, 5000)]
    assert pages[0].pixels.shape == (330, 255, 3)
    assert colours(pages).min() == 255


def test_pdfs_can_be_read_from_many_threads(tmp_path):
    PAGES[0].copy().save(tmp_path / "a.pdf", save_all=True, append_images=PAGES[1:])
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: colours(read_pages(tmp_path / "a.pdf")), range(40)))
    np.testing.assert_allclose(results, [COLOURS] * 40, atol=3)


def test_camera_raw_needs_its_extra(tmp_path, monkeypatch):
    path = tmp_path / "a.dng"
    sensor = np.full((120, 160), 2000, np.uint16)
    sensor[:, :80] = 30000
    tags = [
        (274, "H", 1, 6),  # turned, so that the bright half is at the top
        (33421, "H", 2, (2, 2)),
        (33422, "B", 4, (0, 1, 1, 2)),
        (50706, "B", 4, (1, 4, 0, 0)),
    ]
    tifffile.imwrite(path, sensor, photometric="cfa", extratags=tags)
    for source, share in ((path, 1), (path.read_bytes(), 0.25)):
        picture = read_picture(source, scale=lambda *_, share=share: share)
        assert picture.size == picture_size(source) == (120, 160)
        assert picture.pixels.shape == (160 * share, 120 * share, 3)
        assert picture.pixels[5].mean() > 2 * picture.pixels[-5].mean()
    monkeypatch.setitem(sys.modules, "rawpy", None)
    with pytest.raises(PictureError, match=r"lookalike\[raw\]"):
        read_picture(path)
