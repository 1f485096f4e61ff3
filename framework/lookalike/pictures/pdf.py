"""Render the pages of a PDF."""

import math
import threading
from contextlib import closing
from typing import BinaryIO

import pypdfium2
from PIL import Image

from lookalike.pictures.document import Document, UnreadableError

DOTS_PER_INCH = 300
LONGEST_SIDE = 10_000
"""Some programs make a page of one point per scanned pixel, which is metres wide."""

# PDFium is not thread-safe, even across documents. So everything is closed while this is held,
# and nothing is left for the garbage collector to close from another thread.
_PDFIUM = threading.RLock()


class Pdf(Document):
    """Every page, at DOTS_PER_INCH, or less if that would pass LONGEST_SIDE pixels."""

    def __init__(self, file: BinaryIO) -> None:
        with _PDFIUM:
            try:
                self._pdf = pypdfium2.PdfDocument(file)
            except pypdfium2.PdfiumError as error:
                if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
                    raise UnreadableError("locked with a password") from error
                raise
            self.pages = len(self._pdf)

    def size(self, page: int) -> tuple[int, int]:
        with _PDFIUM:
            width, height = self._pdf.get_page_size(page)
        zoom = min(DOTS_PER_INCH / 72, LONGEST_SIDE / max(width, height))
        return round(width * zoom), round(height * zoom)

    def decode(self, page: int, share: float) -> Image.Image:
        width, height = (math.ceil(side * share) for side in self.size(page))
        raw = pypdfium2.raw
        with (
            _PDFIUM,
            closing(self._pdf[page]) as content,
            closing(pypdfium2.PdfBitmap.new_native(width, height, raw.FPDFBitmap_BGR)) as bitmap,
        ):
            bitmap.fill_rect((255, 255, 255, 255), 0, 0, width, height)
            raw.FPDF_RenderPageBitmap(bitmap, content, 0, 0, width, height, 0, raw.FPDF_ANNOT)
            image: Image.Image = bitmap.to_pil()  # a copy, since Pillow has no BGR mode
        return image

    def close(self) -> None:
        with _PDFIUM:
            self._pdf.close()
