"""Which files hold pictures, by name and by their first bytes, and how our own are marked."""

import re

RAW_SUFFIXES = frozenset({
    ".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".iiq", ".kdc", ".mef",
    ".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf",
    ".srw",
})  # fmt: skip
SUFFIXES = RAW_SUFFIXES | {
    ".apng", ".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".j2c", ".j2k", ".jfif", ".jp2",
    ".jpe", ".jpeg", ".jpf", ".jpg", ".jpx", ".mpo", ".pbm", ".pdf", ".pgm", ".png", ".pnm", ".ppm",
    ".psd", ".ptif", ".tif", ".tiff", ".webp",
}  # fmt: skip

OUTPUT_MARKER = ".lookalike-output"
"""The file that marks a folder of our results."""
OUTPUT_SOFTWARE = "lookalike"
"""The EXIF Software value that marks a single picture as our result."""

HEAD_BYTES = 1024
"""How much of a file `sniff` needs."""

# Named as Pillow's plugins are. The first match counts.
_SIGNATURES = {
    "Jpeg": rb"\xff\xd8\xff",
    "Png": rb"\x89PNG\r\n\x1a\n",
    "Raw": rb"II\*\0....CR|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD|\0MRM|II....HEAPCCDR|....ftypcrx ",
    "Tiff": rb"II[*+]\0|MM\0[*+]",
    "WebP": rb"RIFF....WEBP",
    "Gif": rb"GIF8[79]a",
    "Bmp": rb"BM.{13}\0\0\0",
    "Jpeg2K": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "Avif": rb"....ftyp(?:....){0,6}avi[fs]",
    "Heif": rb"....ftyp(?:he[iv][cxms]|m[is]f1)",
    "Ppm": rb"P[1-6]\s",
    "Psd": rb"8BPS",
    "Pdf": rb".*%PDF-",
}


def sniff(head: bytes) -> str | None:
    """Return the format of a file that starts with these bytes, or None if it is no picture."""
    return next((name for name, start in _SIGNATURES.items() if re.match(start, head, re.S)), None)
