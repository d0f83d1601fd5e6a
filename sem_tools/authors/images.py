"""Image files as a chat model takes them: upright, small, and in one format."""

import base64
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from sem_tools.errors import InputError

# Claude scales down what is larger than this, and takes 32 MB in a request.
LONGEST_EDGE = 1568
MOST_PIXELS = 1_150_000
MOST_BYTES = 1_000_000
IMAGES_PER_CALL = 20
TOKENS_PER_IMAGE = 1600


@contextmanager
def opened_image(path: Path) -> Iterator[Image.Image]:
    """The content decides the format, whatever the file is called. Only its header is read."""
    try:
        with Image.open(path, formats=["PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF"]) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image: {error}") from error


def image_block(path: Path) -> dict[str, str]:
    with opened_image(path) as image:
        image.draft(None, (LONGEST_EDGE, LONGEST_EDGE))
        picture = _in_rgb(ImageOps.exif_transpose(image))
    edge = max(picture.size) * min(1, math.sqrt(MOST_PIXELS / math.prod(picture.size)))
    edge = min(edge, LONGEST_EDGE)
    while True:
        picture.thumbnail((edge, edge))
        picture.save(file := io.BytesIO(), "JPEG", quality=90)
        if file.tell() <= MOST_BYTES:
            data = base64.b64encode(file.getvalue()).decode()
            return {"type": "image", "base64": data, "mime_type": "image/jpeg"}
        edge *= 0.8


def _in_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip a 16-bit scan to white.
        values = np.nan_to_num(np.asarray(image, float))
        scaled = (values - values.min()) * 255 / (np.ptp(values) or 1)
        image = Image.fromarray(scaled.astype(np.uint8))
    page = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(page, image.convert("RGBA")).convert("RGB")
