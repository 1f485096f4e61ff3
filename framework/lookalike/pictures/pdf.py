"""Render the pages of a PDF."""

import math
import threading
from contextlib import closing
from typing import BinaryIO

import pypdfium2
from pypdfium2 import raw

from lookalike.core.boxes import Box
from lookalike.pictures.document import Decoded, Document, UnreadableError
from lookalike.pictures.geometry import touched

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
                if error.err_code == raw.FPDF_ERR_PASSWORD:
                    raise UnreadableError("locked with a password") from error
                raise
            # Not `init_forms`, which passes over the fields of a merged file that lost its form.
            self._form_options = raw.FPDF_FORMFILLINFO(version=2)
            self._forms = raw.FPDFDOC_InitFormFillEnvironment(self._pdf, self._form_options)
            self.pages = len(self._pdf)

    def size(self, page: int) -> tuple[int, int]:
        with _PDFIUM:
            width, height = self._pdf.get_page_size(page)
        zoom = min(DOTS_PER_INCH / 72, LONGEST_SIDE / max(width, height))
        return round(width * zoom), round(height * zoom)

    def decode(self, page: int, share: float, region: Box) -> Decoded:
        width, height = (math.ceil(side * share) for side in self.size(page))
        left, top, right, bottom = touched(region, (width, height))
        part = right - left, bottom - top
        with (
            _PDFIUM,
            closing(self._pdf[page]) as content,
            closing(pypdfium2.PdfBitmap.new_native(*part, raw.FPDFBitmap_BGR)) as bitmap,
        ):
            bitmap.fill_rect((255, 255, 255, 255), 0, 0, *part)
            drawing = bitmap, content, -left, -top, width, height, 0, raw.FPDF_ANNOT
            raw.FORM_OnAfterLoadPage(content, self._forms)
            raw.FPDF_RenderPageBitmap(*drawing)
            raw.FPDF_FFLDraw(self._forms, *drawing)
            raw.FORM_OnBeforeClosePage(content, self._forms)
            return Decoded(bitmap.to_pil(), (width, height))  # a copy: Pillow has no BGR mode

    def differs_from_format_1(self) -> bool:
        def is_annotated(page: int) -> bool:
            with _PDFIUM, closing(self._pdf[page]) as content:
                return bool(raw.FPDFPage_GetAnnotCount(content))

        return any(map(is_annotated, range(self.pages)))

    def close(self) -> None:
        with _PDFIUM:
            raw.FPDFDOC_ExitFormFillEnvironment(self._forms)
            self._pdf.close()
