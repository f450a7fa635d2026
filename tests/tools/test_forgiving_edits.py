"""Edits with a quote that is nearly right, edits that would do harm, and notebooks."""

import json
import random

import pytest

from tests.tools.file_calls import previewed, use, workspace_of
from tui_agent.engine.tool import ToolError
from tui_agent.tools.edit_file import EditFile
from tui_agent.tools.read_file import ReadFile
from tui_agent.tools.write_file import WriteFile


@pytest.fixture
def edit(project):
    async def edit(content, old, new, name="f"):
        (project / name).write_bytes(content.encode())
        result = await use(EditFile(workspace_of(project)), path=name, old_text=old, new_text=new)
        return (project / name).read_bytes().decode(), result.text

    return edit


@pytest.mark.parametrize(
    ("content", "old", "new", "expected"),
    [
        (
            "def f():\n\tif a:\n\t\tb()\n",
            "    if a:\n        b()",
            "    if a:\n        if c:\n            b()",
            "def f():\n\tif a:\n\t\tif c:\n\t\t\tb()\n",
        ),
        (
            "class A:\n    def f(self):\n        pass\n",
            "def f(self):\n    pass\n",
            "def f(self):\n    return 1\n\ndef g(self):\n    pass\n",
            "class A:\n    def f(self):\n        return 1\n\n    def g(self):\n        pass\n",
        ),
        ("a:\n  b:\n    c: 1\n", "b:\n    c: 1 ", "b:\n    c:\n      d: 1", "a:\n  b:\n    c:\n      d: 1\n"),
        ("if a:\n    b = 1\nc = 2\n", "if a:\nb = 1\nc = 2", "if a:\nb = 10\nc = 20", "if a:\n    b = 10\nc = 20\n"),
        ("one  \r\ntwo\r\nthree\r\n", "one\ntwo", "one\n2", "one  \r\n2\r\nthree\r\n"),
        ("  top\n    below\n", "top\nbelow", "xyz\nqqq", "  xyz\n  qqq\n"),
        ("a\n  b\n  c\nd\n", "b \nc\n", "", "a\nd\n"),
        ("a\n  b\n\n  c\n", "2\t  b\n3\t\n4\t  c", "2\t  b\n3\t  x", "a\n  b\n  x\n"),
        ("a\n  b\n", "     2→  b", "  c", "a\n  c\n"),
        ("a\n  b\n  c\n", "2\t  b\n3\t  c", "  z\n3\t  c", "a\n  z\n  c\n"),
        ("if x:\n    a()\nsave()\n", "if x:\na()\nsave()", "if x:\na()\ncommit(db)", "if x:\n    a()\ncommit(db)\n"),
        ("A = a \\\n  b\nall: x\n", "all: x ", "t:\n\techo\nall: x", "A = a \\\n  b\nt:\n\techo\nall: x\n"),
        (
            "class A:\n  def f():\n    a\n",
            "def f(): \n    a",
            "def f():\n    a\ndef g():",
            "class A:\n  def f():\n    a\ndef g():\n",
        ),
    ],
)
async def test_a_quote_with_only_its_layout_wrong_is_applied(edit, content, old, new, expected):
    revised, said = await edit(content, old, new)
    assert revised == expected and "ignored" in said


@pytest.mark.parametrize(
    ("content", "old"),
    [
        ("  x = 1\n    x = 1\n", "\tx = 1"),
        ("  f(a,  b)\n", "f(a, b)"),
        ("  a = 1\n  b = 2\n", "a = 1\nb = 3"),
        ("  long_name = 1\n  b\n", "name = 1\nb"),
        ("2\tpears\n", "1\tpears"),
        ("a\n\n  b\n", "a\nb"),
        ("a\nb\nslow\n", "2: slow"),
        ("if x:\n    a()\nb()\n", "if x:\na()\nb()"),
        ("new\n  twin\n", "\ttwin"),
    ],
)
async def test_content_is_never_matched_loosely_nor_one_place_of_two(edit, content, old):
    with pytest.raises(ToolError, match="not found"):
        await edit(content, old, "new")


@pytest.mark.parametrize("seed", range(30))
async def test_an_edit_in_another_indentation_gives_what_the_exact_one_would(edit, seed):
    chance, levels = random.Random(seed), [0, 1]
    for _ in range(15):
        levels.append(chance.randint(1, levels[-1] + 1))
    lines = [(level, f"line_{chance.getrandbits(64):x}") for level in levels]
    first = chance.randrange(1, 10)
    quoted = lines[first : first + chance.randint(2, 5)]
    changed = [*quoted[:-1], (quoted[-1][0], "block"), (quoted[-1][0] + 1, "inner"), quoted[-1]]
    ours, theirs = chance.sample(["\t", "  ", "    "], 2)

    def written(rows, unit, less=0):
        return "\n".join(unit * (level - less) + words for level, words in rows)

    less = chance.randint(0, min(level for level, _ in quoted))
    revised, _ = await edit(written(lines, ours), written(quoted, theirs, less) + " ", written(changed, theirs, less))
    assert revised == written([*lines[:first], *changed, *lines[first + len(quoted) :]], ours)


async def test_an_edit_whose_text_is_still_there_once_is_not_stale(project):
    workspace, file = workspace_of(project), project / "f"
    file.write_text("one\ntwo\n")
    await use(ReadFile(workspace), path="f")
    file.write_text("mine\none\ntwo\n")
    tool = EditFile(workspace)
    waiting = await previewed(tool, path="f", old_text="two", new_text="2")
    file.write_text("mine\none\ntwo\nmine too\n")
    assert "Something else has changed" in (await tool.run(waiting)).text
    assert file.read_text() == "mine\none\n2\nmine too\n"
    file.write_text("timeout = 30\n")
    with pytest.raises(ToolError, match="Read it again"):
        await use(tool, path="f", old_text="timeout = 3", new_text="timeout = 5")
    file.write_text("mine\none\n2\nmine too\n")
    with pytest.raises(ToolError, match="not read all"):
        await use(WriteFile(workspace), path="f", content="one\n2\n")


@pytest.mark.parametrize(
    "line",
    [
        "# ... rest of file unchanged ...",
        "  // ... existing code ...",
        "/* Rest of the implementation remains the same */",
        "<!-- … other content omitted … -->",
        "{/* ... rest of component ... */}",
        "... (remaining methods unchanged)",
        "# rest of the code here",
        "# Everything else unchanged",
        "# keep the rest of the file as is",
        "# ...",
        "pass  # ... rest unchanged ...",
    ],
)
async def test_a_placeholder_never_replaces_code(project, edit, line):
    code = "".join(f"value_{number} = {number}\n" for number in range(700))
    with pytest.raises(ToolError, match="placeholder"):
        await edit(code, code[:2000], f"value_0 = 1\n{line}\n")
    await use(ReadFile(workspace := workspace_of(project)), path="f")
    with pytest.raises(ToolError, match="placeholder"):
        await use(WriteFile(workspace), path="f", content=f"value_0 = 1\n{line}\n")
    assert (project / "f").read_text() == code


@pytest.mark.parametrize(
    "line", ["    ...", "# Wait for it...", "const {a, ...rest} = props", "...existing.lines,", "# The rest is sorted"]
)
async def test_ordinary_lines_are_no_placeholders(edit, line):
    assert (await edit("a\nb\nc\n", "a\nb\nc", line))[0] == f"{line}\n"


@pytest.mark.parametrize(
    ("name", "content", "new", "error"),
    [
        ("a.py", "x = 0\ny = 1\n", "(1", "'(' was never closed, at line 2"),
        ("a.json", '{\n"y": 1\n}', "1,", "line "),
        ("a.toml", "x = 0\ny = 1\n", "one", "line 2"),
        ("a.py", "y = 1\n", r"'\d'", ""),
        ("tsconfig.json", '// a comment\n{"y": 1}', "2", ""),
    ],
)
async def test_a_new_syntax_error_is_named(edit, recwarn, name, content, new, error):
    revised, said = await edit(content, "1", new, name)
    assert new in revised and error in said and ("syntax error" in said) == bool(error)


def notebook():
    plot = {
        "output_type": "display_data",
        "metadata": {},
        "data": {"image/png": "A" * 40_000, "text/plain": ["<Figure>"]},
    }
    code = {"cell_type": "code", "execution_count": 1, "metadata": {"tags": ["é"]}, "outputs": [plot]}
    cells = [{**code, "id": f"c{number}", "source": [f'plot("{number}")\n', "show()"]} for number in range(8)]
    return {"cells": cells, "metadata": {"kernelspec": {"name": "python3"}}, "nbformat": 4, "nbformat_minor": 5}


def saved(content, indent=1):
    return json.dumps(content, indent=indent, ensure_ascii=False, sort_keys=True) + "\n"


async def test_a_notebook_is_read_as_its_cells(project):
    (project / "n.ipynb").write_text(saved(notebook()))
    shown = (await use(ReadFile(workspace := workspace_of(project)), path="n.ipynb")).text
    assert shown.count("image/png") == 8 and 'plot("7")' in shown and len(shown) < 2000
    with pytest.raises(ToolError, match="edit_file"):
        await use(WriteFile(workspace), path="n.ipynb", content="# %% [cell 1: code]\nplot()\n")


@pytest.mark.parametrize("indent", [1, 2, None])
async def test_a_cell_is_changed_and_every_other_byte_stays(edit, indent):
    expected = notebook()
    expected["cells"][7]["source"] = ['plot("é")\n', "grid()\n", "show()"]
    revised, said = await edit(saved(notebook(), indent), 'plot("7")', 'plot("é")\ngrid()', "n.ipynb")
    assert revised == saved(expected, indent) and "(+2 -1)" in said


@pytest.mark.parametrize(("new", "warns"), [('plot("7"', True), ('%time plot("7")', False)])
async def test_an_edit_that_breaks_a_cell_says_so(edit, new, warns):
    content = notebook() | {"metadata": {"language_info": {"name": "python"}}}
    _, said = await edit(saved(content), 'plot("7")', new, "n.ipynb")
    assert ("Cell 8 now has a syntax error" in said) == warns


async def test_an_edit_never_damages_a_heading(edit):
    content = notebook()
    content["cells"][0]["source"] = ["code = 3"]
    revised, _ = await edit(saved(content), "code", "status", "n.ipynb")
    assert revised == saved(content).replace("code = 3", "status = 3")
    for heading in ("# %% [cell 2: code]", "# %% [cell 9: code]", "# %% [new cell: python]"):
        with pytest.raises(ToolError, match="heading"):
            await edit(saved(content), "code = 3", f"code = 3\n{heading}\nx", "n.ipynb")


async def test_cells_are_added_and_deleted_and_the_json_can_still_be_quoted(edit):
    old = '# %% [cell 2: code]\nplot("1")\nshow()\n'
    revised, _ = await edit(saved(notebook()), old, "# %% [new cell: markdown]\n# Title\n", "n.ipynb")
    first, added, *rest = json.loads(revised)["cells"]
    assert [first, *rest] == [cell for cell in notebook()["cells"] if cell["id"] != "c1"]
    assert (added["cell_type"], added["source"]) == ("markdown", ["# Title"]) and revised == saved(json.loads(revised))
    assert '"name": "julia"' in (await edit(revised, '"python3"', '"julia"', "n.ipynb"))[0]
