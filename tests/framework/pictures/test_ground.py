import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter
from skimage import data

from lookalike.pictures.reader import read_picture
from picture_support import as_tiff, distance, encode


def ring(left=20, size=(240, 120), width=8):
    mask = Image.new("L", size)
    ImageDraw.Draw(mask).ellipse((left, 20, left + 80, 100), outline=255, width=width)
    return mask


def logo(*parts):
    image = Image.new("RGBA", parts[0][1].size)
    for colour, mask in parts:
        image.paste(colour, mask=mask)
    return image


def ground_of(source):
    return int(read_picture(source).pixels[0, 0, 0])


def test_a_light_logo_is_laid_on_black():
    image = logo(("white", ring()))
    palette = ring().point(lambda value: value // 255)
    palette.putpalette([255] * 6)
    keyed = ring().point(lambda value: 254 + value // 255)
    for source in (
        image,
        image.convert("LA"),
        image.convert("RGBa"),
        np.asarray(image),
        np.asarray(image) / 255,
        as_tiff(np.asarray(image) * np.uint16(257)),
        *(encode(image, format, lossless=True) for format in ("PNG", "WEBP", "TIFF", "JPEG2000")),
        *(encode(palette, format, transparency=0) for format in ("PNG", "GIF")),
        *(encode(keyed, "PNG", transparency=254), encode(image.convert("LA"), "PNG")),
    ):
        assert distance(read_picture(source), ring()) == 0


@pytest.mark.parametrize(
    ("parts", "ground"),
    [
        ([("black", ring())], 255),
        ([("yellow", ring())], 255),
        ([("white", ring(width=40)), ("black", ring())], 255),
        ([("white", ring().filter(ImageFilter.MaxFilter(3))), ("navy", ring())], 255),
        ([("#e8e8e8", ring())], 0),
        ([("white", ring(width=1))], 0),
        ([("white", ring(size=(2500, 2000)))], 0),
        ([((255, 255, 255, 50), ring())], 0),
        ([("white", ring()), ("red", ring(130))], 0),
        ([("white", ring()), ("black", ring(130))], 128),
    ],
)
def test_the_ground_hides_no_part(parts, ground):
    assert ground_of(logo(*parts)) == ground


def test_a_soft_white_glow_is_laid_on_black():
    image = Image.new("RGBA", (240, 120), "white")
    image.putalpha(ring().filter(ImageFilter.GaussianBlur(4)))
    assert ground_of(image) == 0


def test_a_page_with_clear_corners_stays_on_white():
    page = Image.fromarray(np.pad(data.text(), 30, constant_values=255)).convert("RGBA")
    mask = Image.new("L", page.size)
    ImageDraw.Draw(mask).rounded_rectangle((0, 0, *page.size), 20, 255)
    page.putalpha(mask)
    assert ground_of(page) == 255
