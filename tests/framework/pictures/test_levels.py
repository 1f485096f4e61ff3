import imagecodecs
import numpy as np
import pytest

from lookalike.pictures.reader import read_picture
from picture_support import GREY, RGB, as_tiff, distance, with_chunk

LOWEST = np.finfo("f4").min


def as_pnm(values, white=65535, plain=False):
    kind = (6 if values.ndim == 3 else 5) - 3 * plain
    text = " ".join(map(str, values.ravel())).encode() if plain else values.astype(">u2").tobytes()
    return b"P%d %d %d %d\n%s" % (kind, values.shape[1], values.shape[0], white, text)


WRITERS = {
    "array": lambda values: values,
    "png": lambda values: bytes(imagecodecs.png_encode(values)),
    "tiff": as_tiff,
    "pnm": as_pnm,
    "plain pnm": lambda values: as_pnm(values, plain=True),
    "jp2": lambda values: bytes(imagecodecs.jpeg2k_encode(values, codecformat="jp2")),
    "j2k": lambda values: bytes(imagecodecs.jpeg2k_encode(values, codecformat="j2k")),
}


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("white", [255, 1023, 4095, 16383, 65535])
@pytest.mark.parametrize("picture", [GREY, RGB], ids=["grey", "colour"])
def test_only_the_low_bits_are_used(kind, white, picture):
    values = np.rint(picture * (white / 255)).astype("u2")
    assert distance(read_picture(WRITERS[kind](values)), picture) < 0.6


@pytest.mark.parametrize("kind", ["array", "png", "tiff", "jp2"])
def test_alpha_may_use_more_bits_than_colour(kind):
    values = np.dstack([RGB * np.uint16(16), np.full(GREY.shape, 65535, "u2")])
    assert distance(read_picture(WRITERS[kind](values)), RGB) < 1


def test_a_stated_white_is_believed():
    assert distance(read_picture(as_pnm(RGB * np.uint16(2), 1020)), RGB / 2) < 0.5


@pytest.mark.parametrize("rows", [1, 20, 100])
@pytest.mark.parametrize(
    ("dtype", "black", "white", "fills"),
    [
        ("f4", 0, 255, [LOWEST]),
        ("f4", 0, 1, [-9999]),
        ("f4", 0, 1, [np.nan, np.inf, -LOWEST, -9999]),
        ("f8", 0, 1, [np.finfo("f8").min, np.finfo("f8").max]),
        ("f4", 2000, 2100, [-9999, LOWEST]),
        ("i2", 0, 4095, [-9999]),
        ("i2", -400, 3000, [-32768]),
        ("u2", 0, 4095, [65535]),
        ("u2", 0, 16383, [65535]),
        ("u2", 20_000, 21_000, [0]),
    ],
)
def test_no_data_values_do_not_flatten_the_rest(dtype, black, white, fills, rows):
    values = (black + GREY / 255 * (white - black)).astype(dtype)
    values[:rows] = np.resize(np.array(fills, dtype), 203)
    assert np.abs(read_picture(as_tiff(values)).pixels[rows:, :, 0] - 1.0 * GREY[rows:]).max() <= 1


def test_a_declared_no_data_value_may_be_near_the_rest():
    values = GREY.astype("i2")
    values[:20] = -99
    data = as_tiff(values, extratags=[(42113, "s", 0, "-99")])
    assert np.array_equal(read_picture(data).pixels[20:, :, 0], GREY[20:])


def test_hot_pixels_do_not_flatten_the_rest():
    random, values = np.random.default_rng(0), GREY * np.uint16(4)
    hot = random.random(GREY.shape) < 0.004
    hot[:, 77] = True
    values[hot] = random.integers(3000, 65536, hot.sum())
    assert np.abs(read_picture(values).pixels[..., 0] - 1.0 * GREY)[~hot].max() <= 1


def test_a_small_bright_object_keeps_its_shading():
    night = np.random.default_rng(0).integers(2, 6, (400, 400))
    night[100:112, 100:112] = np.linspace(100, 255, 12).round()
    assert distance(read_picture((night * 257).astype("u2")), night) == 0


@pytest.mark.parametrize("tones", [(0, 255), (0, 40, 255), (200, 255), (30, 60, 90, 255)])
def test_a_drawing_keeps_its_tones(tones):
    drawing = np.array(tones)[GREY.astype(int) * len(tones) // 256]
    assert distance(read_picture((drawing * 257).astype("u2")), drawing) == 0


def test_the_noise_of_a_blank_page_is_not_stretched():
    paper = np.random.default_rng(0).normal(60_000, 150, (99, 99)).astype("u2")
    assert distance(read_picture(paper), paper / 257) < 0.3


def test_a_deep_colour_that_stands_for_clear():
    values = RGB * np.uint16(8)
    values[:50] = 60_000
    png = with_chunk(WRITERS["png"](values), b"tRNS", (60_000).to_bytes(2) * 3)
    assert distance(read_picture(png), np.where(values == 60_000, 255, RGB / 2)) < 0.5
