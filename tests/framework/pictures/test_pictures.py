import io
import subprocess
import sys

import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from lookalike.core.errors import PictureError
from lookalike.pictures import pixels
from lookalike.pictures.reader import read_picture
from picture_support import GREY, NOISE, PHOTO, RGB, cause_of, distance, encode, oriented
from support import picture_size

FORMATS = ["JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "AVIF", "JPEG2000", "PPM"]


@pytest.mark.parametrize("format", FORMATS)
def test_content_decides_the_format(format, tmp_path):
    path = tmp_path / "misnamed.jpg"
    path.write_bytes(encode(PHOTO, format))
    assert distance(read_picture(path), RGB) < 5
    assert picture_size(path) == PHOTO.size


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_agrees_with_pillow(format, orientation):
    data = encode(PHOTO, format, exif=oriented(orientation))
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    for source in (data, Image.open(io.BytesIO(data))):
        assert picture_size(source) == expected.size
        assert distance(read_picture(source), expected) == 0


def test_png_orientation_after_the_pixels():
    data = encode(PHOTO, "PNG", exif=oriented(6))
    start, end = data.index(b"eXIf") - 4, data.index(b"IDAT") - 4
    late = data[:start] + data[end:-12] + data[start:end] + data[-12:]
    assert distance(read_picture(late), np.rot90(RGB, -1)) == 0


def test_damaged_exif_does_not_spoil_a_picture():
    assert distance(read_picture(encode(PHOTO, "PNG", exif=b"Exif\0\0nonsense")), RGB) == 0


def test_the_callers_image_is_unchanged():
    image = Image.open(io.BytesIO(encode(PHOTO, "JPEG", exif=oriented(6))))
    assert read_picture(image, scale=lambda *_: 0.25).size == (131, 203)
    assert (image.size, image.getexif()[0x0112]) == (PHOTO.size, 6)


@pytest.mark.parametrize("mode", ["CMYK", "P", "RGBA", "YCbCr", "LAB"])
def test_colour_modes(mode):
    image = PHOTO.quantize() if mode == "P" else PHOTO.convert(mode)
    expected = np.asarray(image.convert("RGB")) if mode == "P" else RGB
    assert distance(read_picture(encode(image, "TIFF", compression="tiff_lzw")), expected) < 5


def test_clear_pixels_are_white():
    ink = GREY > 128
    black = np.zeros_like(GREY)
    palette = Image.fromarray(ink.astype(np.uint8))
    palette.putpalette([0] * 6)
    rgba = np.dstack([black, black, black, ink.astype(np.uint8) * 255])
    for source in (rgba, rgba / 255, rgba[..., 2:], encode(palette, "PNG", transparency=0)):
        assert distance(read_picture(source), ~ink * 255) == 0


@pytest.mark.parametrize(
    ("black", "white", "dtype"),
    [
        (0, 65535, "<u2"),
        (0, 65535, ">u2"),
        (0, 4095, "u2"),
        (0, 255, "i4"),
        (-1000, 3000, "i4"),
        (0, 1, "f4"),
        (0, 255, "f4"),
        (-1, 1, "f4"),
        (0, 0.001, "f4"),
    ],
)
def test_deep_values(black, white, dtype):
    values = (black + GREY / 255 * (white - black)).astype(dtype)
    for source in (values, values[..., None], encode(Image.fromarray(values), "TIFF")):
        assert distance(read_picture(source), GREY) < 0.1


@pytest.mark.parametrize("value", [0, 0.01, 1, -5, 1e9])
def test_flat_arrays_stay_flat(value):
    assert np.ptp(read_picture(np.full((20, 20), value)).pixels) == 0


def test_masks_and_gaps():
    assert distance(read_picture(GREY > 99), (GREY > 99) * 255) == 0
    gaps = np.where(RGB[..., 1] < 50, np.nan, GREY / 255).astype(np.float32)
    assert distance(read_picture(encode(Image.fromarray(gaps), "TIFF")), GREY * (gaps >= 0)) == 0


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.full((20, 20), np.nan), "NaN"),
        (np.zeros((3, 20, 20)), "(3, 20, 20)"),
        (np.zeros((20, 20), complex), "complex"),
        (np.zeros((0, 20)), "too small"),
        (np.zeros((15, 200)), "too small"),
        ([[1, 2]], "give a path"),
        (b"", "empty file"),
        (b"<html>404</html>", "not an image"),
        (encode(NOISE, "PNG")[:900], "cut short"),
        (b"%PDF-1.4 and no more", "damaged"),
        ("no such picture.jpg", "no such file"),
        (".", "a folder"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_causes(source, cause):
    assert cause in cause_of(source)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", [*FORMATS, "PDF"])
def test_damage_is_only_ever_a_picture_error(format):
    whole, random = encode(NOISE, format), np.random.default_rng(1)
    refused = 0
    for trial in range(24):
        data = bytearray(whole[: random.integers(1, len(whole))] if trial % 2 else whole)
        data[random.integers(min(len(data), 200))] ^= 1
        try:
            read_picture(bytes(data), scale=lambda *_: 0.5)
        except PictureError:
            refused += 1
    assert refused >= 8


JPEG_KINDS = [{}, {"progressive": True}, {"restart_marker_blocks": 1}]


@pytest.mark.parametrize("options", JPEG_KINDS)
@pytest.mark.parametrize("image", [NOISE, NOISE.convert("L"), Image.new("RGB", (40, 40), "grey")])
def test_a_jpeg_with_all_its_pixels_is_fine(options, image):
    data = encode(image, "JPEG", **options)
    expected = Image.open(io.BytesIO(data))
    for variant in (data, data[:-1], data[:-2], data + bytes(99), data + b"\xff\xd8 a video"):
        assert distance(read_picture(variant), expected) == 0


@pytest.mark.parametrize("options", JPEG_KINDS)
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_jpeg_that_lost_pixels_is_refused(options, mode):
    noise = Image.frombytes(mode, (64, 48), np.random.default_rng(0).bytes(64 * 48 * 4))
    data = encode(noise, "JPEG", **options)
    last_scan = data.rindex(b"\xff\xda")
    cuts = [len(data) - 20, len(data) * 2 // 3, last_scan + 20]
    cuts += [last_scan] if "progressive" in options else []
    cuts += [data.rindex(b"\xff\xd1")] if "restart_marker_blocks" in options else []
    for cut in cuts:
        for tail in (b"", bytes(len(data))):
            assert cause_of(data[:cut] + tail, scale=lambda *_: 0.125) == "cut short"
    if "progressive" not in options:
        assert cause_of(data[: len(data) // 2] + b"\xff\xd9") == "cut short"


@settings(derandomize=True, deadline=None, max_examples=120)
@given(
    st.sampled_from(["JPEG", "PNG", "GIF", "TIFF", "JPEG2000"]),
    st.tuples(st.integers(100, 260), st.integers(100, 260)),
    st.floats(0.06, 1.5),
)
def test_scaled_pictures_are_fine_enough_and_whole(format, size, share):
    image = PHOTO.resize(size)
    picture = read_picture(encode(image, format), scale=lambda *_: share)
    assert picture.size == size
    reduced = picture.pixels.shape[1::-1]
    for side, full in zip(reduced, size, strict=True):
        assert full * min(share, 1) / 1.02 <= side < 2 * full * share + 1
    assert distance(picture, image.resize(reduced, Image.Resampling.BOX)) < 5 + 128 / min(reduced)


def test_a_jpeg_may_be_slightly_coarser_to_decode_faster():
    data = encode(PHOTO.resize((800, 600)), "JPEG")
    widths = [read_picture(data, 1, lambda *_, s=s: s).pixels.shape[1] for s in (0.127, 0.13)]
    assert widths == [100, 200]


@pytest.mark.parametrize("image", [NOISE.quantize(), NOISE.convert("1"), NOISE.convert("CMYK")])
def test_bands_equal_one_conversion(image, monkeypatch):
    monkeypatch.setattr(pixels, "_BAND_PIXELS", 700)
    assert distance(read_picture(image, scale=lambda *_: 0.2), image.convert("RGB").reduce(5)) == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "JPEG2000"])
def test_pillows_limit_is_neither_applied_nor_changed(format, monkeypatch):
    data = encode(PHOTO, format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert distance(read_picture(data), RGB) < 2
    assert Image.MAX_IMAGE_PIXELS == 1000


def test_the_pixel_limit_is_checked_from_the_header():
    assert picture_size(b"P5 20000 21000 255 ") == (20000, 21000)
    assert "the limit is 1,000 megapixels" in cause_of(b"P5 40000 40000 255 ")


def test_heic_needs_its_extra(monkeypatch):
    buffer = io.BytesIO()
    pillow_heif.from_pillow(PHOTO).save(buffer, exif=oriented(6).tobytes(), quality=90)
    assert picture_size(buffer.getvalue()) == (131, 203)
    assert distance(read_picture(buffer.getvalue()), np.rot90(RGB, -1)) < 4
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert "lookalike[heic]" in cause_of(buffer.getvalue())


def test_a_jpeg_loads_no_other_decoder(tmp_path):
    PHOTO.save(tmp_path / "a.jpg")
    script = (
        "import sys; from lookalike.pictures.reader import *; read_picture('a.jpg');"
        "decoders = 'Plugin', 'pdfium2', 'heif', 'tifffile', 'imagecodecs';"
        "print(*(name for name in sys.modules if name.endswith(decoders)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.split() == ["PIL.JpegImagePlugin"]
