import numpy as np
import pytest

from lookalike.core.boxes import Box
from lookalike.pictures.reader import read_picture
from picture_support import PHOTO, distance, encode

FONT = "/DA(/F 20 Tf 0 g)/DR<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
DRAWN = "/AP<</N 5 0 R>>"
FIELDS = {
    "signature": f"/Subtype/Widget/FT/Sig/T(a)/V<</Type/Sig>>{DRAWN}",
    "text": f"/Subtype/Widget/FT/Tx/T(a)/V(WWW){DRAWN}",
    "text without an appearance": "/Subtype/Widget/FT/Tx/T(a)/V(WWW)",
    "choice without an appearance": "/Subtype/Widget/FT/Ch/Ff 131072/T(a)/V(WWW)/Opt[(WWW)]",
    "check box": "/Subtype/Widget/FT/Btn/T(a)/V/Yes/AS/Yes/AP<</N<</Yes 5 0 R>>>>",
}
MARKS = {
    "stamp": f"/Subtype/Stamp{DRAWN}",
    "ink without an appearance": "/Subtype/Ink/C[0]/BS<</W 6>>/InkList[[30 30 80 42]]",
}


def document(annotation, page="", form=True):
    """Return a page of 144×72 points, with an annotation whose appearance is all black."""
    fields = f"/AcroForm<</Fields[4 0 R]{FONT}>>" if form else ""
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{fields}>>",
        "<</Type/Pages/Count 1/Kids[3 0 R]>>",
        f"<</Type/Page/Parent 2 0 R/Annots[4 0 R]/MediaBox[0 0 144 72]{page}>>",
        f"<</Type/Annot/Rect[24 24 96 48]{annotation}>>",
        "<</Subtype/Form/BBox[0 0 9 9]/Length 12>>stream\n0 0 9 9 re f\nendstream",
    ]
    body = "".join(f"{at} 0 obj {text} endobj\n" for at, text in enumerate(objects, 1))
    return f"%PDF-1.7\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


def ink_in(picture):
    rows, columns = np.nonzero(picture.pixels.min(axis=2) < 128)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


@pytest.mark.parametrize("name", [*FIELDS, *MARKS])
def test_fields_and_annotations_are_drawn(name):
    picture = read_picture(document((FIELDS | MARKS)[name], form=name in FIELDS))
    assert (picture.pixels[100:200, 100:400] < 128).mean() > 0.05
    assert np.ptp(picture.pixels, axis=2).max() == 0  # no tint, as for filling in


@pytest.mark.parametrize("name", ["signature", "text", "check box"])
def test_a_field_that_has_lost_its_form_is_drawn(name):
    assert ink_in(read_picture(document(FIELDS[name], form=False))) == (100, 100, 400, 200)


def test_what_is_hidden_or_unticked_is_not_drawn():
    for field in (FIELDS["signature"] + "/F 2", FIELDS["check box"].replace("S/Yes", "S/Off")):
        assert read_picture(document(field)).pixels.min() > 128


@pytest.mark.parametrize(
    ("page", "size", "ink"),
    [
        ("", (600, 300), (100, 100, 400, 200)),
        ("/Rotate 90", (300, 600), (100, 100, 200, 400)),
        ("/Rotate 180", (600, 300), (200, 100, 500, 200)),
        ("/CropBox[12 12 120 72]", (450, 250), (50, 100, 350, 200)),
        ("/CropBox[12 12 120 72]/Rotate 270", (250, 450), (100, 100, 200, 400)),
        ("/UserUnit 2", (600, 300), (100, 100, 400, 200)),
    ],
)
def test_a_field_is_where_a_viewer_shows_it(page, size, ink):
    data = document(FIELDS["signature"], page)
    picture = read_picture(data)
    assert picture.size == size
    assert ink_in(picture) == pytest.approx(ink, abs=1)
    region = Box(80, 90, 150, 150)
    assert distance(read_picture(data, region=region), picture.cropped(region).pixels) < 0.1


def test_a_region_of_a_scan():
    data, region = encode(PHOTO, "PDF"), Box(300, 200, 150, 100)
    expected = read_picture(data, 1, lambda *_: 0.5).cropped(region)
    assert distance(read_picture(data, 1, lambda *_: 0.5, region=region), expected.pixels) < 0.5
