"""Pictures, in a size that the model's API takes. These functions block."""

import base64
import io
from pathlib import Path

from roost_vm.errors import RoostError, TooLargeError
from roost_vm.link.messages.agent_events import Image, ImageType

MAX_BYTES = 3_750_000
"""As base64, this is the 5 MB that the model's API takes."""
MAX_SIDE_PIXELS = 2_000
"""The API takes more only while a request has few images, and a conversation gathers them."""
MAX_DECODED_PIXELS = 64_000_000
JPEG_QUALITIES = (85, 50)


def type_of(start: bytes) -> ImageType | None:
    if start.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    if start.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    if start.startswith((b"GIF87a", b"GIF89a")):
        return "image/gif"
    return "image/webp" if start[:4] == b"RIFF" and start[8:12] == b"WEBP" else None


def fitted(path: Path, media_type: ImageType) -> Image:
    """The file itself if it fits and is upright, and else a copy that does and is."""
    try:
        media_type, data = _fit(path, media_type)
    except (OSError, SyntaxError, ValueError) as error:
        raise RoostError(f"{path} starts as an image, but cannot be read as one ({error}).") from None
    return Image(media_type, base64.b64encode(data).decode())


def _fit(path: Path, media_type: ImageType) -> tuple[ImageType, bytes]:
    from PIL import ExifTags, ImageOps
    from PIL import Image as Pillow

    Pillow.MAX_IMAGE_PIXELS = None  # It counts pixels that a large JPEG never has decoded.
    with Pillow.open(path) as source:
        excess = max(*source.size, MAX_SIDE_PIXELS) / MAX_SIDE_PIXELS
        source.draft(None, (max(1, int(source.width / excess)), max(1, int(source.height / excess))))
        if source.width * source.height > MAX_DECODED_PIXELS:
            raise TooLargeError(f"{path} has over {MAX_DECODED_PIXELS:,} pixels, too many to scale down. Crop it.")
        source.load()
        upright = source.getexif().get(ExifTags.Base.Orientation, 1) == 1
        if excess == 1 and upright and path.stat().st_size <= MAX_BYTES:
            return media_type, path.read_bytes()
        picture = source if source.mode == "RGB" else source.convert("RGBA")
        picture.thumbnail((MAX_SIDE_PIXELS, MAX_SIDE_PIXELS))
        picture = ImageOps.exif_transpose(picture)
    if media_type == "image/png":  # Most are screenshots, whose text JPEG would blur.
        picture.save(copy := io.BytesIO(), "PNG")
        if copy.tell() <= MAX_BYTES:
            return media_type, copy.getvalue()
    flat = Pillow.new("RGB", picture.size, "white")
    flat.paste(picture, mask=picture if picture.mode == "RGBA" else None)
    for quality in JPEG_QUALITIES:
        flat.save(copy := io.BytesIO(), "JPEG", quality=quality)
        if copy.tell() <= MAX_BYTES:
            break
    return "image/jpeg", copy.getvalue()
