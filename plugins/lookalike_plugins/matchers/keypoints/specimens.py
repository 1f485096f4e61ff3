"""Generated pages of print and line art, for training the vocabulary."""

import io
import string
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from lookalike import Bytes

_SIDE = 1000
_ALPHABETS = (string.ascii_lowercase, string.ascii_uppercase, string.ascii_letters + string.digits)


def print_specimen(fonts: Sequence[Path], random: np.random.Generator) -> Bytes:
    """Return lines of random words, in several faces and sizes."""
    page = Image.new("L", (_SIDE, _SIDE), 255)
    y = 0.0
    while y < _SIDE:
        size = 24 * 5 ** random.random()
        font = ImageFont.truetype(fonts[int(random.integers(len(fonts)))], size)
        letters = list(_ALPHABETS[random.choice(3, p=(0.5, 0.3, 0.2))])
        for _ in range(random.integers(1, 5)):
            words = (
                "".join(random.choice(letters, length)) for length in random.integers(1, 9, 20)
            )
            ImageDraw.Draw(page).text((0, y), " ".join(words), 0, font)
            y += size * random.uniform(1, 1.6)
    return _scanned(page, random)


def line_art_specimen(random: np.random.Generator) -> Bytes:
    """Return pen strokes, hatching, rings and frames."""
    page = Image.new("L", (_SIDE, _SIDE), 255)
    draw = ImageDraw.Draw(page)
    for _ in range(random.integers(60, 200)):
        start, pen = complex(*random.uniform(0, _SIDE, 2)), int(random.integers(2, 9))
        kind, size = random.random(), 20 * 10 ** random.random()
        if kind < 0.25:
            shape = draw.ellipse if kind < 0.15 else draw.rectangle
            corners = (
                start.real,
                start.imag,
                start.real + size,
                start.imag + size * random.uniform(0.5, 1),
            )
            shape(corners, (None, 0, 255)[random.integers(3)], 0, pen)
            continue
        hatched = kind > 0.75
        bends = np.cumsum(random.normal(0, 0.01 if hatched else 0.08, 30))
        stroke = (
            start + np.cumsum(np.exp(1j * (np.cumsum(bends) + random.uniform(0, 7)))) * size / 30
        )
        gap = (
            1j * (stroke[-1] - stroke[0]) / abs(stroke[-1] - stroke[0]) * pen * random.uniform(2, 4)
        )
        for line in range(random.integers(3, 12) if hatched else 1):
            draw.line([(at.real, at.imag) for at in stroke + line * gap], 0, pen, "curve")
    return _scanned(page, random)


def _scanned(page: Image.Image, random: np.random.Generator) -> Bytes:
    tones = np.asarray(page.reduce(2).filter(ImageFilter.GaussianBlur(random.uniform(0, 0.9))))
    ink, paper = random.uniform(0, 100), random.uniform(180, 255)
    if random.random() < 0.25:
        ink, paper = paper, ink
    tones = ink + tones / 255 * (paper - ink) + random.normal(0, 2, tones.shape)
    file = io.BytesIO()
    Image.fromarray(tones.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=85)
    return np.asarray(Image.open(file).convert("RGB"))
