import io
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from lookalike.pictures.reader import read_picture
from picture_support import GREY, PHOTO, RGB, as_tiff, cause_of, distance, encode, oriented
from support import picture_size, read_pages

LAYOUTS = [
    {},
    {"byteorder": ">"},
    {"byteorder": ">", "bigtiff": True},
    {"byteorder": ">", "compression": "zlib", "predictor": True, "rowsperstrip": 7},
    {"tile": (32, 48)},
    {"tile": (64, 16), "compression": "zstd", "byteorder": ">"},
]
ALPHA = RGB[..., 1:2]


def on_white(colours):
    return colours * (ALPHA / 255) + (255 - ALPHA)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("dtype", "white"), [("u1", 255), ("u2", 65535), ("i2", 32767), ("u4", 2**32 - 1), ("f4", 1)]
)
def test_every_layout_gives_the_same_picture(layout, dtype, white):
    values = (RGB * (white / 255)).astype(dtype)
    for data, expected in (
        (as_tiff(values[..., 0], **layout), GREY),
        (as_tiff(values, photometric="rgb", **layout), RGB),
        (as_tiff(np.moveaxis(values, 2, 0), photometric="rgb", planarconfig=2, **layout), RGB),
    ):
        assert distance(read_picture(data), expected) < 0.1


@pytest.mark.parametrize("bits", [1, 2, 4, 10, 12, 14])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_packed_bits(bits, photometric):
    white = 2**bits - 1
    values = np.rint(GREY / 255 * white).astype("u1" if bits < 8 else "u2")
    data = as_tiff(values > 0 if bits == 1 else values, bitspersample=bits, photometric=photometric)
    shown = values / white * 255
    assert distance(read_picture(data), shown if photometric == "minisblack" else 255 - shown) < 0.3


def test_zero_is_black_if_the_file_does_not_say():
    data = as_tiff(GREY.astype("f4")).replace(
        struct.pack("<HH", 262, 3), struct.pack("<HH", 263, 3), 1
    )
    assert distance(read_picture(data), GREY) == 0


def test_a_stated_depth_is_believed():
    assert distance(read_picture(as_tiff(GREY * np.uint16(4), bitspersample=12)), GREY / 4) < 0.5


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f2", 1), ("f8", 1)])
@pytest.mark.parametrize("photometric", ["minisblack", "rgb"])
@pytest.mark.parametrize("extra", ["unassalpha", "assocalpha", "unspecified"])
def test_extra_samples(dtype, white, photometric, extra):
    colours = (RGB if photometric == "rgb" else RGB[..., :1]) // 2
    stored = colours * (ALPHA / 255) if extra == "assocalpha" else colours
    values = (np.dstack([stored, ALPHA, 255 - ALPHA]) * (white / 255)).astype(dtype)
    data = as_tiff(values, photometric=photometric, extrasamples=[extra, "unspecified"])
    expected = colours if extra == "unspecified" else on_white(colours)
    assert distance(read_picture(data), expected) < 1


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *((mode, "raw") for mode in ("1", "P", "PA", "LA", "CMYK", "LAB")),
        *(("1", name) for name in ("group3", "group4", "tiff_ccitt", "packbits")),
        *((mode, "jpeg") for mode in ("L", "RGB", "YCbCr", "CMYK")),
    ],
)
def test_what_pillow_writes_is_read_as_pillow_reads_it(mode, compression):
    image = PHOTO.quantize().convert(mode) if mode[0] == "P" else PHOTO.convert(mode)
    data = encode(image, "TIFF", compression=compression)
    assert distance(read_picture(data), Image.open(io.BytesIO(data)).convert("RGB")) < 0.1


def test_colours_of_other_kinds():
    cmyk = np.asarray(PHOTO.convert("CMYK"))
    lab = np.frombuffer(PHOTO.convert("LAB").tobytes(), np.uint8).reshape(RGB.shape)
    ramp = np.tile(np.arange(256, dtype="u2"), (3, 1))
    for data in (
        as_tiff(cmyk * np.uint16(257), photometric="separated"),
        as_tiff(lab * np.uint16(256), photometric="cielab"),
        as_tiff(lab ^ np.array([0, 128, 128], "u1"), photometric="icclab"),
        as_tiff(RGB, compression="jpeg", tile=(32, 32), subsampling=(2, 2)),
        as_tiff(RGB, compression="jpeg2000"),
        as_tiff(RGB, compression="webp"),
        as_tiff(np.stack([RGB, ~RGB]), volumetric=True, photometric="rgb", tile=(1, 32, 32)),
    ):
        assert distance(read_picture(data), RGB) < 2
    for colormap in (ramp, ramp * 257):
        assert distance(read_picture(as_tiff(GREY, colormap=colormap)), GREY) == 0
    with_alpha = as_tiff(np.dstack([cmyk | 128, ALPHA]), photometric=5, extrasamples=[2])
    expected = Image.frombytes("CMYK", PHOTO.size, (cmyk | 128).tobytes()).convert("RGB")
    assert distance(read_picture(with_alpha), on_white(np.asarray(expected))) < 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_ycbcr_is_turned_once(orientation):
    data = encode(PHOTO.convert("YCbCr"), "TIFF", exif=oriented(orientation))
    png = Image.open(io.BytesIO(encode(PHOTO, "PNG", exif=oriented(orientation))))
    assert distance(read_picture(data), ImageOps.exif_transpose(png)) < 2


def test_an_orientation_in_xmp():
    xmp = b'<rdf:Description tiff:Orientation="6"/>'
    data = as_tiff(RGB, extratags=[(700, "B", len(xmp), xmp)])
    assert distance(read_picture(data), np.rot90(RGB, -1)) == 0


def test_a_fax_recovers_from_a_damaged_line():
    page = np.kron(np.random.default_rng(0).random((40, 40)) > 0.7, np.ones((8, 8), bool))
    data = bytearray(encode(Image.fromarray(page), "TIFF", compression="group3"))
    data[1000:1004] = b"\x55\x13\x01\xff"
    assert distance(read_picture(bytes(data)), page * 255) < 1


@pytest.mark.parametrize("marks", [{"subfiletype": 1}, {}])
@pytest.mark.parametrize("subifds", [2, None])
def test_a_pyramid_is_one_page(marks, subifds):
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as tiff:
        tiff.write(RGB, tile=(16, 16), subifds=subifds)
        for step in (2, 4):
            tiff.write(RGB[::step, ::step], tile=(16, 16), **marks)
    assert [distance(page, RGB) for page in read_pages(buffer.getvalue())] == [0]


def test_tiles_that_are_left_out_are_empty():
    tiles = iter([np.full((16, 16), 9, np.uint8), None])
    data = as_tiff(tiles, shape=(16, 32), dtype="u1", tile=(16, 16))
    assert read_picture(data).pixels[0, ::16, 0].tolist() == [9, 0]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_that_is_cut_short_says_so(layout):
    assert cause_of(as_tiff(RGB, **layout)[:-40]) == "cut short"


def test_pages_that_are_lost_are_named():
    data = imagecodecs.tiff_encode(np.stack([GREY, GREY]), photometric="minisblack")
    second = tifffile.TiffFile(io.BytesIO(data)).pages[1].offset
    assert struct.pack("<I", second) in data
    assert picture_size(data[: second - 9]) == PHOTO.size
    assert cause_of(data[: second - 9], page=2) == "page 2: cut short"
