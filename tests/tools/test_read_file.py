import contextlib
import io
import json
import os
import random
import struct
import subprocess
import sys
import zlib
from base64 import b64decode
from pathlib import Path

import pytest
from PIL import Image

from tests.tools.file_calls import use, workspace_of
from tui_agent.engine.tool import MAX_RESULT_CHARACTERS, ToolError
from tui_agent.errors import UserError
from tui_agent.system import images
from tui_agent.tools.edit_file import EditFile
from tui_agent.tools.files import disk
from tui_agent.tools.glob import Glob
from tui_agent.tools.grep import Grep
from tui_agent.tools.read_file import ReadFile
from tui_agent.tools.write_file import WriteFile


def png(width=3, height=2, pixels=None):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    body = chunk(b"IDAT", zlib.compress(pixels or bytes((width + 1) * height)))
    return b"\x89PNG\r\n\x1a\n" + header + body + chunk(b"IEND", b"")


IMAGES = [
    ("png", png()),
    (
        "jpeg",
        b64decode(
            "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAAgGBgcGBQgHBwcJCQgKDBQNDAsLDBkSEw8UHRofHh0aHBwgJC4nICIsIxwcKDcp"
            "LDAxNDQ0Hyc5PTgyPC4zNDL/wAALCAACAAMBAREA/8QAFAABAAAAAAAAAAAAAAAAAAAACP/EABQQAQAAAAAAAAAAAAAAAAAA"
            "AAD/2gAIAQEAAD8AP7//2Q=="
        ),
    ),
    ("gif", b64decode("R0lGODdhAwACAIEAAAAAAAAAAAAAAAAAACwAAAAAAwACAAAIBgABCBwYEAA7")),
    ("webp", b64decode("UklGRiQAAABXRUJQVlA4IBgAAAAwAQCdASoDAAIAAUAmJaQAA3AA/v02aAA=")),
    ("webp", b64decode("UklGRhoAAABXRUJQVlA4TA4AAAAvAkAAAAcQEf0PRET/Aw==")),
]


async def read(project, data, **arguments):
    (project / "f.png").write_bytes(data)  # the name never counts
    return await use(ReadFile(workspace_of(project)), path="f.png", **arguments)


def test_the_five_tools_cost_little_in_every_request():
    tools = ReadFile, WriteFile, EditFile, Glob, Grep
    specs = [{"name": tool.spec.name, "description": tool.description, "input_schema": tool.schema} for tool in tools]
    assert len(json.dumps(specs)) < 2400
    assert [tool for tool in tools if tool.side_by_side] == [ReadFile, Glob, Grep]


async def test_lines_are_numbered_and_paged(project):
    assert (await read(project, b"a\r\nb\r\n"))[:3] == ("1\ta\n2\tb", "ok", "2 lines")
    page = await read(project, b"a\nb\nc\nd", offset=2, limit=2)
    assert (page.text, page.summary) == ("2\tb\n3\tc\n[Lines 2-3 of 4. Continue with offset=4.]", "lines 2-3 of 4")


@pytest.mark.parametrize(
    ("data", "note"), [(b"x" * 10**6, "more characters"), ((b"x" * 99 + b"\n") * 1000, "offset=")], ids=["wide", "long"]
)
async def test_a_long_file_does_not_flood(project, data, note):
    text = (await read(project, data)).text
    assert len(text) <= MAX_RESULT_CHARACTERS and note in text


@pytest.mark.parametrize(
    ("data", "summary"), [(b"", "empty"), (b"\x7fELF\0\0\1" * 999, "binary")], ids=["empty", "elf"]
)
async def test_empty_and_binary_files_get_a_short_answer(project, data, summary):
    result = await read(project, data)
    assert result.summary == summary and len(result.text) < 120


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"path": "absent"}, "does not exist"),
        ({"path": "."}, "folder"),
        ({"path": "pipe"}, "named pipe"),
        ({"path": "/dev/zero"}, "device"),
        ({"path": "huge"}, "too large"),
        ({"path": "short", "offset": 3}, "has 1 line"),
        ({"path": "short", "limit": -1}, "1 or more"),
    ],
)
async def test_what_cannot_be_read_is_named(project, arguments, message):
    os.mkfifo(project / "pipe")
    (project / "short").write_text("a")
    (project / "huge").touch()
    os.truncate(project / "huge", disk.MAX_FILE_BYTES + 1)
    with pytest.raises(ToolError, match=message):
        await use(ReadFile(workspace_of(project)), **arguments)


def drawn(image, form, **options):
    image.save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def sent(block):
    data = b64decode(block["source"]["data"])
    image = Image.open(io.BytesIO(data))
    image.load()
    assert block["source"]["media_type"] == Image.MIME[image.format] and len(data) <= images.MAX_SENT_BYTES
    return image


@pytest.mark.parametrize(("kind", "data"), IMAGES, ids=[kind for kind, _ in IMAGES])
async def test_a_whole_image_is_sent_as_it_is_and_a_cut_one_never(project, kind, data):
    result = await read(project, data)
    source = result.images[0]["source"]
    assert (source["media_type"], b64decode(source["data"]), result.summary) == (f"image/{kind}", data, "image, 3x2")
    for length in range(len(data)):
        with contextlib.suppress(UserError):
            assert b64decode(images.prepare(data[:length], "f").block["source"]["data"]) != data[:length]


async def test_a_large_screenshot_is_scaled_down_and_stays_sharp(project):
    result = await read(project, drawn(Image.new("RGBA", (2880, 1800), "teal"), "PNG", compress_level=0))
    assert (project / "f.png").stat().st_size > disk.MAX_FILE_BYTES
    image = sent(result.images[0])
    assert (image.format, image.size, image.getpixel((9, 9))) == ("PNG", (2000, 1250), (0, 128, 128, 255))
    assert "2880x1800, sent as 2000x1250" in result.text


def test_a_reduced_image_has_every_strip_in_its_place():
    gradient = Image.linear_gradient("L").resize((40, 4003))
    image = sent(images.prepare(drawn(gradient, "PNG"), "f").block).convert("L")
    assert image.height == 2000
    assert max(abs(image.getpixel((9, y)) - gradient.getpixel((9, 2 * y))) for y in range(2000)) <= 2


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="only Linux reports the peak there")
def test_four_photographs_read_together_take_less_memory_than_one_at_full_size(project):
    Image.new("L", (8000, 6000)).save(project / "photo.jpg")
    program = """
import asyncio, pathlib
from tests.tools.file_calls import use, workspace_of
from tui_agent.tools.read_file import ReadFile

async def main():
    tool = ReadFile(workspace_of(pathlib.Path(input())))
    await asyncio.gather(*(use(tool, path="photo.jpg") for _ in range(4)))

asyncio.run(main())
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""
    root = Path(__file__).parents[2]
    peak = subprocess.check_output([sys.executable, "-c", program], input=str(project), text=True, cwd=root)
    assert int(peak) * 1024 < 8000 * 6000 * 4


def test_a_broken_colour_profile_is_dropped():
    broken = png().replace(b"\0\0\0\x0bIDAT", b"\0\0\0\2iCCPxx0000\0\0\0\x0bIDAT")
    assert broken != png() == b64decode(images.prepare(broken, "f").block["source"]["data"])


def test_a_heavy_sideways_or_deep_image_is_made_to_fit():
    noise = Image.frombytes("RGB", (1200, 1200), random.Random(0).randbytes(3 * 1200**2))
    assert sent(images.prepare(drawn(noise, "PNG", compress_level=0), "f").block).format == "JPEG"
    (exif := Image.Exif())[0x0112] = 6
    assert sent(images.prepare(drawn(Image.new("RGB", (30, 20)), "JPEG", exif=exif), "f").block).size == (20, 30)
    deep = drawn(Image.new("I;16", (2001, 2), 0x8080), "PNG")
    assert sent(images.prepare(deep, "f").block).getpixel((9, 0)) == (128, 128, 128)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (png(10_000, 9_000, b"\0"), "over 80 million pixels"),
        (png(60_000, 60_000, b"\0"), "over 80 million pixels"),
        (png(pixels=b"\0"), "damaged"),
        (png(0, 0), "damaged"),
        (png().replace(b"IDAT", b"IDAx"), "damaged"),
    ],
    ids=["huge", "a bomb", "few pixels", "no size", "checksum"],
)
async def test_an_image_that_cannot_be_decoded_is_refused(project, data, message):
    with pytest.raises(UserError, match=message):
        await read(project, data)
