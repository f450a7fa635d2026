"""Files that are not plain UTF-8."""

import pytest

from tests.tools.file_calls import use, workspace_of
from tui_agent.engine.tool import ToolError
from tui_agent.tools.edit_file import EditFile
from tui_agent.tools.read_file import ReadFile
from tui_agent.tools.write_file import WriteFile


@pytest.fixture
def file(project):
    return project / "f"


@pytest.fixture
def call(project):
    workspace = workspace_of(project)
    return lambda tool, **arguments: use(tool(workspace), path="f", **arguments)


@pytest.mark.parametrize(
    ("encoding", "text", "added"),
    [
        ("latin-1", "café", "déjà vu"),
        ("cp1252", "“naïve” 5 €", "œuvre"),
        ("gbk", "用户名不能为空", "配置"),
        ("shift_jis", "設定ファイル", "表示"),
        ("koi8_r", "Привет, мир", "ошибка"),
        ("utf-16-be", "café", "😀"),
    ],
)
async def test_a_named_encoding_is_used_to_read_edit_and_write(file, call, encoding, text, added):
    source = f"# {text}\r\nname = 'x'\r\n"
    await call(WriteFile, content=source, encoding=encoding)
    assert file.read_bytes() == source.encode(encoding)
    unnamed = (await call(ReadFile)).text
    assert text not in unnamed and "`encoding`" in unnamed
    assert f"# {text}\n" in (await call(ReadFile, encoding=encoding)).text
    await call(EditFile, old_text="'x'", new_text=f"'{added}'", encoding=encoding)
    assert file.read_bytes() == source.replace("'x'", f"'{added}'").encode(encoding)


@pytest.mark.parametrize("named", [None, "cp1252"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
async def test_a_byte_order_mark_decides_and_is_kept(file, call, encoding, named):
    file.write_bytes("\ufeff中文 x\r\n".encode(encoding))
    assert (await call(ReadFile, encoding=named)).text.split("\n")[0] == "1\t中文 x"
    await call(EditFile, old_text="x", new_text="😀", encoding=named)
    assert file.read_bytes() == "\ufeff中文 😀\r\n".encode(encoding)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        (EditFile, {"old_text": "x", "new_text": "é"}),
        (WriteFile, {"content": "thé\n"}),
        (WriteFile, {"content": "thé\r\n"}),
    ],
)
async def test_non_ascii_text_is_refused_until_the_encoding_is_named(file, call, tool, arguments):
    file.write_bytes(b"caf\xe9 x\n")
    await call(ReadFile)
    with pytest.raises(ToolError, match="pass its `encoding`"):
        await call(tool, **arguments)
    assert file.read_bytes() == b"caf\xe9 x\n"
    await call(tool, **arguments, encoding="cp1252")
    assert file.read_bytes().rstrip().endswith(b"\xe9")


async def test_naming_utf8_keeps_stray_bytes(file, call):
    file.write_bytes(b"\xff x")
    await call(EditFile, old_text="x", new_text="é", encoding="UTF8")
    assert file.read_bytes() == b"\xff \xc3\xa9"


async def test_a_failed_match_points_to_the_encoding(file, call):
    file.write_bytes(b"caf\xe9")
    with pytest.raises(ToolError) as refusal:
        await call(EditFile, old_text="café", new_text="tea")
    assert "`encoding`" in refusal.value.excerpt


@pytest.mark.parametrize(
    ("before", "encoding", "message"),
    [
        (b"caf\xe9 x", "cp1252", "has no '中'"),
        (b"\xfb\xfc x", "cp932", "outside the match"),  # cp932 has two codes for this character
        (b"x", "utf-8-sig", "outside the match"),
        (b"x\0y", "utf-16-le", "not valid utf-16-le"),
        *((b"x", name, "Unknown encoding") for name in ("klingon", "base64", "idna", "undefined", "a\0b")),
    ],
)
async def test_an_encoding_that_does_not_fit_changes_nothing(file, call, before, encoding, message):
    file.write_bytes(before)
    with pytest.raises(ToolError, match=message):
        await call(EditFile, old_text="x", new_text="中", encoding=encoding)
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("data", "edit", "problem"),
    [
        ("café x".encode(), {"old_text": "x", "new_text": "é", "encoding": "cp1252"}, "would mix cp1252"),
        ("表".encode("shift_jis"), {"old_text": "\\", "new_text": "/"}, "inside a character"),
    ],
)
async def test_an_edit_that_would_damage_the_text_is_refused(file, call, data, edit, problem):
    file.write_bytes(data)
    with pytest.raises(ToolError, match=problem):
        await call(EditFile, **edit)
    assert file.read_bytes() == data
