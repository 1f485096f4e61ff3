"""Impressions of a woodblock, with flaws at known places."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from lookalike import Box, Hit

BLOCK = Box(100, 80, 600, 400)
CRACK, LETTER = Box(165, 100, 70, 200), Box(555, 340, 70, 100)
"""Where the flawed block differs, in the query's picture."""


def block(flawed, scale=1):
    """Return 255 where the block prints, on a sheet of 800 × 560 times `scale`."""
    image = Image.new("L", (1600 * scale, 1120 * scale))
    draw = ImageDraw.Draw(image)

    def at(*numbers):
        return [2 * scale * each for each in numbers]

    draw.rectangle(at(110, 90, 690, 470), outline=255, width=12 * scale)
    draw.ellipse(at(130, 110, 300, 290), 255)
    draw.regular_polygon(at(260, 200, 25), 5, fill=0)
    for x in range(330, 650, 9):
        draw.line(at(x, 115, x + 25, 170 + x * x % 37), 255, 4 * scale)
    for y, size, text in ((245, 30, "Printed for the author"), (345, 80, f"ANNO 16{5 + flawed}")):
        draw.text(
            at(660 if y < 300 else 612, y), text, 255, ImageFont.load_default(*at(size)), "ra"
        )
    if flawed:
        draw.line(at(185, 105, 200, 160, 180, 215, 215, 295), 0, 4 * scale)
    return image.resize((800 * scale, 560 * scale), Image.Resampling.BOX)


def pressed(mask, ink, paper, seed, unevenness=0.0):
    """Return an impression under uneven light, with uneven ink and grain."""
    random = np.random.default_rng(seed)

    def field(cells):
        values = Image.fromarray(np.float32(1 - unevenness * random.random((cells, cells))))
        return np.asarray(values.resize(mask.size))[..., None].clip(0, 1)

    cover = np.asarray(mask.filter(ImageFilter.GaussianBlur(0.6)))[..., None] / 255 * field(7)
    colours = (cover * ink + (1 - cover) * paper) * field(2)
    return Image.fromarray(np.uint8((colours + random.normal(0, 3, cover.shape)).clip(0, 255)))


def impressions(folder, flawed=True, scale=1, zoom=1.0, angle=12, warp=2.0, spread=0):
    """Write a clean query and a worn, turned and warped copy. Return that as a rough hit."""
    from scipy import ndimage

    pressed(block(False, scale), (20, 20, 20), (250, 250, 245), 0).save(folder / "query.png")
    mask = (
        block(flawed, scale).filter(ImageFilter.MaxFilter(2 * spread + 1))
        if spread
        else block(flawed, scale)
    )
    side, turn = round(900 * scale * zoom), zoom * np.exp(-1j * np.radians(angle))
    y, x = np.indices((side, side)) + 0.5
    centre, middle = (400 + 280j) * scale, side * (1 + 1j) / 2
    source = (x + 1j * y - middle) / turn + centre - (0.5 + 0.5j)
    source += warp * scale * (np.sin(y * 7 / side) + 1j * np.cos(x * 8 / side))
    cover = ndimage.map_coordinates(np.asarray(mask), [source.imag, source.real], order=1)
    path = folder / "copy.jpg"
    pressed(Image.fromarray(cover), (110, 50, 40), (225, 200, 150), 1, 0.5).save(path, quality=85)
    left, top, right, bottom = BLOCK.corners
    corners = np.array([left, right, right, left]) + 1j * np.array([top, top, bottom, bottom])
    corners = (corners * scale - centre) * turn * (1.015 + 0.01j) + middle + 4 * scale * zoom
    points = tuple(zip(corners.real.tolist(), corners.imag.tolist(), strict=True))
    return Hit("query", path.name, Box(0, 0, side, side), 30, path, (side, side), corners=points)
