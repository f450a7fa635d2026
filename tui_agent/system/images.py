"""Images for the model. One that the API rejects would fail every later request, so each is decoded first."""

from __future__ import annotations

import base64
import io
import re
import warnings
import zlib
from typing import TYPE_CHECKING, NamedTuple

from tui_agent.errors import UserError
from tui_agent.system.text import Json

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 80_000_000
MAX_SENT_BYTES = 3_750_000  # 5 MB in base64
MAX_SENT_SIDE = 2000  # the API's limit once a conversation holds more than 20 images

_SIGNATURES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a.{0,8}[\0-\x08\x80-\xff]",
    "webp": rb"RIFF....WEBPVP8",
}
_ENDINGS = {"png": b"\0\0\0\0IEND\xaeB`\x82", "jpeg": b"\xff\xd9", "gif": b"\0;", "webp": b""}
_ORIENTATION = 0x0112


class Picture(NamedTuple):
    block: Json
    size: str  # in words, with the size that it was scaled to


def kind_of(data: bytes) -> str | None:
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, data, re.DOTALL)), None)


def from_base64(encoded: str, name: str) -> Picture:
    try:
        data = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise UserError(f"{name} is not base64. Attach it again.") from None
    return picture(data, name)


def picture(data: bytes, name: str) -> Picture:
    """The same bytes if the API takes them, and otherwise an upright copy that fits. The content tells the type."""
    if not (kind := kind_of(data)):
        raise UserError(f"{name} is not of a kind that the model takes. Convert it to PNG, JPEG, GIF or WebP.")
    data = _without_broken_extras(data) if kind == "png" else data
    with _decoded(data, kind, name) as image:
        size = f"{image.width}x{image.height}"
        fits = max(image.size) <= MAX_SENT_SIDE and len(data) <= MAX_SENT_BYTES
        plain = image.mode != "CMYK" and image.getexif().get(_ORIENTATION, 1) == 1
        if not (fits and plain and _flawless(data, kind)):
            copy = _fitted(image)
            kind, data = _encoded(copy, kind)
            size += f", sent as {sent}" if (sent := f"{copy.width}x{copy.height}") != size else ""
    source = {"type": "base64", "media_type": f"image/{kind}", "data": base64.b64encode(data).decode()}
    return Picture({"type": "image", "source": source}, size)


def _without_broken_extras(png: bytes) -> bytes:
    """Viewers skip an optional chunk with a wrong checksum, such as a colour profile. Pillow refuses the file."""
    kept, at = [png[:8]], 8
    while at < len(png) and png[at + 4 : at + 8].isalpha():
        chunk = png[at : at + 12 + int.from_bytes(png[at : at + 4])]
        if chunk[4:5].isupper() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
        at += len(chunk)
    return b"".join(kept) + png[at:]


def _decoded(data: bytes, kind: str, name: str) -> Image:
    import PIL.Image

    warnings.filterwarnings("ignore", module=r"PIL\.")  # they would be printed over the screen
    # malloc keeps smaller blocks once they are freed.
    PIL.Image.core.set_block_size(64 << 20)  # type: ignore[attr-defined]
    huge = UserError(f"{name} has over {MAX_PIXELS // 10**6} million pixels. Make a smaller copy.")
    try:
        image = PIL.Image.open(io.BytesIO(data), formats=[kind.upper()])
        if image.width * image.height <= MAX_PIXELS:
            image.load()
            image.getexif()
            return image
    except PIL.Image.DecompressionBombError:
        pass
    except Exception:  # each decoder has errors of its own
        raise UserError(f"{name} is damaged or cut short. Save it again.") from None
    raise huge


def _flawless(data: bytes, kind: str) -> bool:
    """Pillow decodes a file that lacks its last bytes or has a wrong checksum, and the API may not."""
    import PIL.Image

    try:
        PIL.Image.open(io.BytesIO(data), formats=[kind.upper()]).verify()
    except Exception:
        return False
    return data.endswith(_ENDINGS[kind])


def _fitted(image: Image) -> Image:
    from PIL import ImageOps

    orientation = image.getexif().get(_ORIENTATION, 1)
    if image.mode.startswith("I"):  # 16 bits of grey, which a conversion would clip to white
        image = image.point(lambda value: value / 257)
    if image.mode != (mode := "RGBA" if image.has_transparency_data else "RGB"):
        image = image.convert(mode)
    image.thumbnail((MAX_SENT_SIDE, MAX_SENT_SIDE))
    copy = image.copy()
    copy.info = {}  # no metadata is written anew
    copy.getexif()[_ORIENTATION] = orientation
    return ImageOps.exif_transpose(copy)


def _encoded(image: Image, kind: str) -> tuple[str, bytes]:
    """Text in a screenshot stays sharp as PNG, so JPEG is for photographs and for what PNG cannot fit."""
    import PIL.Image

    def saved(what: Image, form: str, **options: int) -> bytes:
        what.save(file := io.BytesIO(), form, **options)
        return file.getvalue()

    if kind != "jpeg" and len(data := saved(image, "PNG")) <= MAX_SENT_BYTES:
        return "png", data
    flat = PIL.Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image if image.mode == "RGBA" else None)
    data = saved(flat, "JPEG", quality=85)
    return "jpeg", data if len(data) <= MAX_SENT_BYTES else saved(flat, "JPEG", quality=50)
