import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms
from skimage import data

from lookalike import Example, Index, overlaps
from lookalike.interfaces.view import Patch
from lookalike.pictures.reader import differs_from_format_1, open_pages, read_picture
from lookalike_plugins.features.hog import Hog
from picture_support import GREY, PHOTO, RGB, as_tiff, distance, encode, oriented, with_chunk

LONG = zlib.compress(b" " * 3_000_000)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
PRIMARIES = {
    "p3": [0.68, 0.32, 1, 0.265, 0.69, 1, 0.15, 0.06, 1],
    "prophoto": [0.7347, 0.2653, 1, 0.1596, 0.8404, 1, 0.0366, 0.0001, 1],
}


def rgb_profile(name, gamma):
    return imagecodecs.cms_profile(
        "rgb", whitepoint=[0.3127, 0.329, 1], primaries=PRIMARIES[name], gamma=gamma
    )


@pytest.mark.parametrize("before", [b"IDAT", b"IEND"])
@pytest.mark.parametrize(
    ("name", "start"), [(b"zTXt", b"a\0\0"), (b"iTXt", b"a\0\1\0\0\0"), (b"iCCP", b"a\0\0")]
)
def test_a_png_may_have_much_metadata(name, start, before):
    png = with_chunk(encode(PHOTO, "PNG"), name, start + LONG, before)
    assert distance(read_picture(png), RGB) == 0


def test_a_pngs_orientation_may_be_in_its_texts():
    xmp = zlib.compress(b" " * 3_000_000 + b'tiff:Orientation="6"')
    exif = b"\nexif\n99\n" + oriented(6).tobytes().hex().encode()
    for name, text in (
        (b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + xmp),
        (b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(exif)),
        (b"tEXt", b"exif\0" + oriented(6).tobytes()),
    ):
        png = with_chunk(encode(PHOTO, "PNG"), name, text)
        assert distance(read_picture(png), np.rot90(RGB, -1)) == 0


@pytest.mark.parametrize("format", ["PNG", "TIFF", "JPEG", "WEBP"])
def test_a_profile_far_from_srgb_is_applied(format):
    profile = rgb_profile("prophoto", 1.8)
    stored = Image.fromarray(
        imagecodecs.cms_transform(RGB, SRGB, profile, colorspace="rgb", outcolorspace="rgb")
    )
    assert distance(read_picture(stored), RGB) > 15
    assert distance(read_picture(encode(stored, format, icc_profile=profile)), RGB) < 4


def test_inks_are_read_by_their_profile():
    # A printer profile whose table makes paper white, all inks together black, and the rest grey.
    ramp, corners = bytes(range(256)), bytes([255, 128, 128, *[128] * 42, 0, 128, 128])
    table = b"mft1" + struct.pack(">4x4B9i", 4, 3, 2, 0, *(np.eye(3, dtype=int).ravel() << 16))
    table += ramp * 4 + corners + ramp * 3
    header = struct.pack(">I4xI12s12x4s88x", 144 + len(table), 2 << 24, b"prtrCMYKLab ", b"acsp")
    profile = header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table
    cyan = Image.new("CMYK", (32, 32), (255, 0, 0, 0))
    for format in ("JPEG", "TIFF"):
        picture = read_picture(encode(cyan, format, icc_profile=profile))
        assert distance(picture, np.full((32, 32), 119)) < 2


def test_linear_light_is_brightened():
    linear = Image.fromarray(np.rint((GREY / 255) ** 2.2 * 255).astype(np.uint8))
    profile = imagecodecs.cms_profile("gray", whitepoint=[0.3127, 0.329, 1], gamma=1.0)
    for png in (
        encode(linear, "PNG", icc_profile=profile),
        with_chunk(encode(linear, "PNG"), b"gAMA", struct.pack(">I", 100_000)),
    ):
        assert distance(read_picture(png), GREY) < 4


@pytest.mark.parametrize(
    "profile",
    [SRGB, rgb_profile("p3", 2.2), imagecodecs.cms_profile("adobergb"), SRGB[:200], b"nonsense"],
    ids=["sRGB", "P3", "Adobe", "cut", "nonsense"],
)
def test_usual_and_damaged_profiles_change_nothing(profile):
    assert distance(read_picture(encode(PHOTO, "PNG", icc_profile=profile)), RGB) == 0


@pytest.mark.parametrize("format", ["TIFF", "PNG", "JPEG", "BMP"])
@pytest.mark.parametrize(
    ("dpi", "shown"),
    [
        ((200, 100), (203, 262)),
        ((100, 200), (406, 131)),
        *((dpi, (203, 131)) for dpi in [(300, 300), (300, 299), (72, 1), (1, 2), (200, 72)]),
        ((9000, 300), (203, 131)),
    ],
)
def test_only_believable_resolutions_stretch_a_picture(format, dpi, shown):
    with open_pages(encode(PHOTO, format, dpi=dpi)) as pages:
        assert (pages.size(1), pages.shown_size(1)) == (PHOTO.size, shown)
        assert pages.read(1).pixels.shape == RGB.shape
        assert pages.read(1).squared().pixels.shape[1::-1] == shown


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ({"resolution": (80, 40), "resolutionunit": "centimeter"}, (203, 262)),
        ({"resolution": (2, 1), "resolutionunit": "none"}, (203, 262)),
        ({"resolution": (200, 100), "extratags": [(274, "H", 1, 6)]}, (262, 203)),
        ({"resolution": (0, 100)}, (203, 131)),
    ],
)
def test_a_tiffs_units_and_orientation(options, shown):
    with open_pages(as_tiff(GREY, **options)) as pages:
        assert pages.shown_size(1) == shown


def test_oblong_pixels_are_found_and_searched_from(tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    scene = Image.fromarray(data.astronaut())
    boxes = {}
    for across, down in ((2, 2), (2, 1), (1, 2)):
        name = f"{across}{down}.tif"
        scene.resize((256 * across, 256 * down)).save(folder / name, dpi=(100 * across, 100 * down))
        boxes[name] = (80 * across, 30 * down, 66 * across, 66 * down)
    index = Index.build(folder, tmp_path / "index.zarr")
    for name, box in boxes.items():
        patch = Patch.read(Example(folder / name, box), Hog().traits)
        _, _, width, height = patch.picture.in_pixels(patch.box)
        assert width == pytest.approx(height, rel=0.02)
        hits = index.search(folder / name, box, top=3)
        assert {hit.image for hit in hits if overlaps(hit.box, boxes[hit.image]) > 0.8} == {*boxes}


@pytest.mark.parametrize(
    ("file", "differs"),
    [
        *((encode(PHOTO, format), False) for format in ("JPEG", "PNG", "TIFF", "PDF", "JPEG2000")),
        (encode(PHOTO.convert("1"), "TIFF", compression="group4"), False),
        (encode(PHOTO, "JPEG", icc_profile=SRGB), False),
        (encode(PHOTO, "JPEG", icc_profile=rgb_profile("prophoto", 1.8)), True),
        (encode(PHOTO, "TIFF", dpi=(204, 98)), True),
        (encode(PHOTO.convert("RGBA"), "PNG"), True),
        (bytes(imagecodecs.png_encode(RGB.astype("u2"))), True),
        (bytes(imagecodecs.jpeg2k_encode(RGB.astype("u2"))), True),
        (as_tiff(GREY.astype("f4")), True),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_which_files_an_index_of_format_1_may_have_misread(file, differs, tmp_path):
    (tmp_path / "picture").write_bytes(file)
    assert differs_from_format_1(tmp_path / "picture") == differs
