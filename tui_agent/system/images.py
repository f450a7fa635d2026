"""Images for the model. One that the API rejects would fail every later request, so each is decoded first."""

from __future__ import annotations

import base64
import io
import math
import threading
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

_ENDINGS = {"png": b"\0\0\0\0IEND\xaeB`\x82", "jpeg": b"\xff\xd9", "gif": b"\0;", "webp": b""}
_ORIENTATION = 0x0112
_STRIP_ROWS = 128
_decode_lock = threading.Lock()  # a decoded photograph takes hundreds of megabytes


class PreparedImage(NamedTuple):
    block: Json
    size: str  # in words, with the size that it was scaled to


def image_format(data: bytes) -> str | None:
    """The format that Pillow recognizes by the first bytes, if the API takes it."""
    from PIL import GifImagePlugin, Image, JpegImagePlugin, PngImagePlugin, WebPImagePlugin  # noqa: F401

    for kind in _ENDINGS:
        _, accepts = Image.OPEN[kind.upper()]
        if accepts and accepts(data[:16]):
            return kind
    return None


def from_base64(encoded: str, name: str) -> PreparedImage:
    try:
        data = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise UserError(f"{name} is not base64. Attach it again.") from None
    return prepare(data, name)


def prepare(data: bytes, name: str) -> PreparedImage:
    """The same bytes if the API takes them, and otherwise an upright copy that fits. The content tells the type."""
    if not (kind := image_format(data)):
        raise UserError(f"{name} is not in a format that the model accepts. Convert it to PNG, JPEG, GIF or WebP.")
    data = _without_corrupt_optional_chunks(data) if kind == "png" else data
    with _decode_lock:
        image, original_size = _decode(data, kind, name)
        size = "{}x{}".format(*original_size)
        fits = max(original_size) <= MAX_SENT_SIDE and len(data) <= MAX_SENT_BYTES
        plain = image.mode != "CMYK" and image.getexif().get(_ORIENTATION, 1) == 1
        if not (fits and plain and _is_intact(data, kind)):
            copy = _scaled_upright(image)
            kind, data = _encode(copy, kind)
            size += f", sent as {sent}" if (sent := f"{copy.width}x{copy.height}") != size else ""
        image.close()  # frees the pixels before the next image is decoded
    source = {"type": "base64", "media_type": f"image/{kind}", "data": base64.b64encode(data).decode()}
    return PreparedImage({"type": "image", "source": source}, size)


def _without_corrupt_optional_chunks(png: bytes) -> bytes:
    """Viewers skip an optional chunk with a wrong checksum, such as a colour profile. Pillow refuses the file."""
    kept, at = [png[:8]], 8
    while at < len(png) and png[at + 4 : at + 8].isalpha():
        chunk = png[at : at + 12 + int.from_bytes(png[at : at + 4])]
        if chunk[4:5].isupper() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
        at += len(chunk)
    return b"".join(kept) + png[at:]


def _decode(data: bytes, kind: str, name: str) -> tuple[Image, tuple[int, int]]:
    """The pixels, and the size in the file. A large JPEG is decoded at a fraction of that size."""
    import PIL.Image

    warnings.filterwarnings("ignore", module=r"PIL\.")  # they would be printed over the screen
    # malloc keeps smaller blocks once they are freed.
    PIL.Image.core.set_block_size(64 << 20)  # type: ignore[attr-defined]
    too_large = UserError(f"{name} has over {MAX_PIXELS // 10**6} million pixels. Make a smaller copy.")
    try:
        image = PIL.Image.open(io.BytesIO(data), formats=[kind.upper()])
        if image.width * image.height <= MAX_PIXELS:
            size, scale = image.size, max(image.size) / MAX_SENT_SIDE
            if scale > 1:
                image.draft(None, (math.ceil(image.width / scale), math.ceil(image.height / scale)))
            image.load()
            image.getexif()
            return image, size
    except PIL.Image.DecompressionBombError:
        pass
    except Exception:  # each decoder has errors of its own
        raise UserError(f"{name} is damaged or cut short. Save it again.") from None
    raise too_large


def _is_intact(data: bytes, kind: str) -> bool:
    """Pillow decodes a file that lacks its last bytes or has a wrong checksum, and the API may not."""
    import PIL.Image

    try:
        PIL.Image.open(io.BytesIO(data), formats=[kind.upper()]).verify()
    except Exception:
        return False
    return data.endswith(_ENDINGS[kind])


def _scaled_upright(image: Image) -> Image:
    from PIL import ImageOps

    orientation = image.getexif().get(_ORIENTATION, 1)
    copy = _reduced(image, factor=max(1, max(image.size) // MAX_SENT_SIDE))
    copy.thumbnail((MAX_SENT_SIDE, MAX_SENT_SIDE))
    copy.getexif()[_ORIENTATION] = orientation
    return ImageOps.exif_transpose(copy)


def _reduced(image: Image, factor: int) -> Image:
    """An RGB or RGBA copy without metadata, `factor` times smaller. It goes in strips, to make no full-size copy."""
    import PIL.Image

    mode = "RGBA" if image.has_transparency_data else "RGB"
    copy = PIL.Image.new(mode, (math.ceil(image.width / factor), math.ceil(image.height / factor)))
    for top in range(0, copy.height, _STRIP_ROWS):
        strip = image.crop((0, top * factor, image.width, min(image.height, (top + _STRIP_ROWS) * factor)))
        if strip.mode.startswith("I"):  # 16 bits of grey, which a conversion would clip to white
            strip = strip.point(lambda value: value / 257)
        copy.paste(strip.convert(mode).reduce(factor), (0, top))
    return copy


def _encode(image: Image, kind: str) -> tuple[str, bytes]:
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
