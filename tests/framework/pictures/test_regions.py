import io
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from lookalike.core.boxes import Box
from lookalike.pictures import pixels
from lookalike.pictures.reader import read_picture
from picture_support import NOISE, RGB, as_tiff, cause_of, distance, encode, oriented

SCENE = NOISE.resize((203, 131))
VALUES = np.asarray(SCENE)
CLEAR = np.dstack([VALUES | 224, (RGB[..., 0] > 200) * np.uint8(255)])
DEEP = VALUES * (1 + RGB[..., :1].astype("u2") // 4)
PLANES = np.moveaxis(DEEP, 2, 0)
SOURCES = [
    VALUES,
    CLEAR,
    DEEP,
    *(encode(SCENE, format) for format in ("JPEG", "GIF", "JPEG2000", "BMP", "WEBP")),
    *(encode(SCENE, "PNG", exif=oriented(orientation)) for orientation in range(1, 9)),
    encode(Image.fromarray(CLEAR), "PNG"),
    bytes(imagecodecs.png_encode(DEEP)),
    as_tiff(DEEP),
    as_tiff(VALUES, rowsperstrip=5, compression="lzw", extratags=[(274, "H", 1, 7)]),
    as_tiff(PLANES, photometric="rgb", planarconfig="separate", tile=(16, 32)),
]


def treat_as_large(monkeypatch):
    monkeypatch.setattr(pixels, "_BAND_PIXELS", 1500)
    monkeypatch.setattr(pixels, "_LARGE_PIXELS", 0)


@pytest.mark.parametrize("number", range(len(SOURCES)))
@settings(derandomize=True, deadline=None, max_examples=8)
@given(
    st.builds(Box, st.floats(-9, 130), st.floats(-9, 130), st.floats(10, 220), st.floats(10, 220)),
    st.sampled_from([1, 0.5, 0.3, 0.09]),
)
def test_a_region_is_that_part_of_the_whole(number, region, share):
    expected = read_picture(SOURCES[number], 1, lambda *_: share).cropped(region)
    with pytest.MonkeyPatch.context() as monkeypatch:
        treat_as_large(monkeypatch)
        picture = read_picture(SOURCES[number], 1, lambda *_: share, region=region)
    assert (picture.size, picture.part) == (expected.size, expected.part)
    assert distance(picture, expected.pixels) == 0


def test_a_region_has_the_pixels_that_it_names():
    picture = read_picture(encode(SCENE, "PNG"), region=(30, 20, 50, 40))
    assert picture.part == (30, 20, 50, 40)
    assert distance(picture, VALUES[20:60, 30:80]) == 0
    assert "outside" in cause_of(VALUES, region=(203, 0, 9, 9))


@pytest.mark.parametrize(
    ("image", "options"),
    [
        *((SCENE.convert(mode), {}) for mode in ("1", "L", "LA", "RGB", "RGBA")),
        *((SCENE.quantize(2**bits), {"bits": bits}) for bits in (1, 2, 4, 8)),
        (SCENE.quantize(9), {"transparency": bytes([0, 99])}),
    ],
)
def test_a_png_in_bands_is_what_pillow_decodes(image, options, monkeypatch):
    data = encode(image, "PNG", **options)
    expected = read_picture(Image.open(io.BytesIO(data))).pixels
    treat_as_large(monkeypatch)
    assert distance(read_picture(data), expected) == 0
    assert cause_of(data[: len(data) // 2]) == "cut short"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", ["large.png", "large.tif"])
def test_a_small_box_on_a_large_picture_takes_little_memory(name, tmp_path):
    values = np.zeros((7000, 7000, 3), np.uint8)
    data = (
        imagecodecs.png_encode(values, level=zlib.Z_BEST_SPEED, filter=0)
        if name.endswith("png")
        else as_tiff(values, compression="zstd")
    )
    (tmp_path / name).write_bytes(data)
    script = f"""
from lookalike import Example, Traits
from lookalike.interfaces.view import Patch
import imagecodecs, tifffile
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
before = peak()
Patch.read(Example({name!r}, (6000, 6000, 60, 60)), Traits(8, 31))
print(peak() - before)
"""
    used = int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
    assert used < 0.6 * values.nbytes
