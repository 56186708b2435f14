"""Images in and out, always as upright 8-bit RGB arrays."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from gazeflow.errors import InputError

MAX_PIXELS = 64_000_000
SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"})
# Named, because Pillow hands some other formats to an outside program.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")


def read_image(path: str | Path) -> np.ndarray:
    """(height, width, 3) uint8. Grey, palette, RGBA, 16-bit and EXIF-rotated images are ordinary."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"{image.width}×{image.height} is over the limit of {MAX_PIXELS:,} pixels")
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I"):
                # Pillow's own conversion clips 16-bit grey at 255.
                return np.repeat((np.asarray(image) >> 8).astype(np.uint8)[..., None], 3, 2)
            return np.array(image if image.mode == "RGB" else image.convert("RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot read this image: {getattr(error, 'strerror', None) or error}") from None


def encode(pixels: np.ndarray, kind: str = "JPEG") -> bytes:
    buffer = BytesIO()
    Image.fromarray(pixels).save(buffer, kind, quality=90)
    return buffer.getvalue()


def require_rgb(pixels: object) -> np.ndarray:
    if not (isinstance(pixels, np.ndarray) and pixels.dtype == np.uint8 and pixels.shape[2:] == (3,) and pixels.size):
        got = f"{pixels.dtype} of shape {pixels.shape}" if isinstance(pixels, np.ndarray) else type(pixels).__name__
        raise InputError(f"An image must be a uint8 RGB array of shape (height, width, 3), not {got}")
    return np.ascontiguousarray(pixels)
