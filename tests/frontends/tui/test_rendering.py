import difflib
import re

from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style

from tui_agent.frontends.tui.render.blocks import FunctionBlock, TextBlock, log_blocks
from tui_agent.frontends.tui.render.calls import CallBlock
from tui_agent.frontends.tui.render.diff import changed_words, diff_blocks
from tui_agent.frontends.tui.render.lines import Line, wrap
from tui_agent.frontends.tui.render.links import links
from tui_agent.frontends.tui.render.markdown import MarkdownStream, markdown_blocks
from tui_agent.frontends.tui.render.search import Search
from tui_agent.frontends.tui.render.viewport import Place, Viewport
from tui_agent.frontends.tui.widgets.card import CardView
from tui_agent.protocol.events import CallFinished, ToolCall
from tui_agent.protocol.status import Card
from tui_agent.system.text import plain
from tui_agent.tools.files.diffs import unified_diff

FRAGMENTS = [
    "\n",
    "\n\n",
    "```",
    "```py\n",
    "~~~",
    "# ",
    "- ",
    "1. ",
    "  ",
    "> ",
    "| a | b |\n",
    "|---|---|\n",
    "**",
    "`",
]
FRAGMENTS += ["word ", "汉字", "[x](y)", "[/b", "\x1b[2J", "&#x202e;", "\t", "\r", "👩‍💻", "x" * 50]
markdown = st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join)


def drawn(blocks, width=60):
    return [line.text.rstrip() for block in blocks for line in block.lines(width)]


@given(markdown, st.integers(1, 9), st.integers(8, 100))
def test_streamed_markdown_ends_as_if_it_had_come_whole(source, step, width):
    stream = MarkdownStream()
    for start in range(0, len(source), step):
        stream.feed(source[start : start + step])
        assert all(plain(text) == text for text in drawn(stream.blocks[-1:], width))
    assert drawn(stream.finish(), width) == drawn(markdown_blocks(source), width)


@given(st.lists(st.text("ab 汉é", max_size=30), max_size=5), st.integers(2, 20), st.booleans())
def test_wrapping_loses_nothing_and_fits(texts, width, at_spaces):
    lines = wrap(map(Segment, texts), width, at_spaces=at_spaces)
    assert "".join(line.text for line in lines) == "".join(texts)
    assert all(cell_len(line.text.rstrip(" ")) <= width for line in lines)


def test_lists_quotes_links_and_narrow_tables():
    source = "1. one\n   - inner\n\n   more\n2. two\n\n> said\n\n[site](http://a.example)\n\n|k|v|\n|-|-|\n|x|y|"
    assert drawn(markdown_blocks(source), 14)[1:] == [
        *("  1. one", "     • inner", "", "     more", "  2. two", "", "  ▎ said", ""),
        *("  site", "  (http://a.ex", "  ample)", "", "  k: x", "  v: y"),
    ]


def test_no_block_grows_with_the_text():
    sources = ["```py\n" + "x = 1\n" * 5000, "- item\n" * 5000, "word " * 50_000, "|a|b|\n|-|-|\n" + "|1|2|\n" * 5000]
    for source in sources:
        assert max(len(block.source()) for block in markdown_blocks(source)) < 11_000
    assert max(len(block.source()) for block in log_blocks("x" * 100_000)) < 11_000


@given(*[st.lists(st.sampled_from(["a", "-- b", "++ c", "@@ -1 +1 @@", "", "diff --git x"]), max_size=12)] * 2)
def test_a_diff_shows_every_changed_line_whatever_it_looks_like(old, new):
    diff = list(difflib.unified_diff(old, new, "a/f.txt", "b/f.txt", lineterm=""))
    shown = [text[5:] for text in drawn(diff_blocks("\n".join(diff))) if text[5:6] in ("+", "-")]
    assert shown == [f"{line[0]} {line[1:]}".rstrip() for line in diff[2:] if line[0] in "+-"]


def test_a_diff_names_each_file_once_before_its_mode():
    diff = (
        "diff --git a/one b/one\nindex 1..2\n--- a/one\n+++ b/one\n@@ -0,0 +1 @@\n+x\n"
        "diff --git a/a b/run b/a b/run\nold mode 100644\nnew mode 100755\n"
        "diff --git a/empty b/empty\nnew file mode 100644\n"
    )
    shown = [text.strip() for text in drawn(diff_blocks(diff)) if text.strip()]
    assert shown == ["one", "1 + x", "a b/run", "old mode 100644", "new mode 100755", "empty", "new file mode 100644"]


@given(st.text(st.sampled_from("ab $'\n\t\r\x1b\u202e汉"), min_size=1, max_size=200))
def test_a_card_hides_no_character_of_a_command(command):
    lines = CardView(Card("c", "approval", "Run command", command), str).lines(40, 500)
    assert all(line.strip(40).cell_length == cell_len(line.text) == 40 for line in lines)
    escapes = {"\r": r"\r", "\x1b": r"\x1b", "\u202e": r"\u202e"}
    expected = "".join(escapes.get(character, character) for character in command)
    assert "".join(expected.split()) in "".join("".join(line.text[2:-2] for line in lines).split())


def test_a_frame_draws_only_the_blocks_in_view():
    draws = []
    blocks = [FunctionBlock(lambda _, n=n: draws.append(n) or [Line([Segment(str(n))])]) for n in range(10_000)]
    viewport = Viewport(blocks, follow=True)
    viewport.resize(80, 10)
    assert [line.text for line in viewport.lines()] == [str(n) for n in range(9990, 10_000)]
    viewport.scroll(-5)
    viewport.resize(50, 10)
    assert viewport.lines()[0].text == "9985" and min(draws) == 9985
    viewport.scroll(50)
    assert viewport.top is None


def test_a_copy_has_no_gutter_and_joins_wrapped_lines():
    viewport = Viewport(markdown_blocks("```sh\nrun --a-very-long-option=value\n  next\n```"))
    viewport.resize(20, 10)
    viewport.selection = (Place(0, 9, 99), Place(0, 0, 0))
    assert viewport.selected_text() == "run --a-very-long-option=value\n  next"


def test_search_goes_round_in_both_directions():
    viewport = Viewport([TextBlock(f"Hit {n}" if n % 20 == 0 else "miss") for n in range(1, 70)])
    viewport.resize(40, 3)

    search = Search(viewport)

    def found(move, *arguments):
        move(*arguments)
        return viewport.lines()[1].text.strip(), search.number, search.total

    seen = [found(search.begin, "hit", 1), *(found(search.step, step) for step in (1, 1, 1, -1))]
    assert seen == [(f"Hit {20 * n}", n, 3) for n in (1, 2, 3, 1, 3)]
    assert found(search.begin, "hit 4", 1) == ("Hit 40", 1, 1)
    assert found(search.begin, "absent", 1)[2] == 0


def styled(blocks, wanted):
    return [
        segment.text
        for block in blocks
        for line in block.lines(200)
        for segment in line.segments
        if wanted(segment.style or Style())
    ]


def test_bold_beside_cjk_brackets_is_bold():
    blocks = markdown_blocks("これは**「重要」**です。**注意：**先に**f()**を 2 * 3 * 4")
    assert styled(blocks, lambda style: style.bold) == ["「重要」", "注意：", "f()"]
    assert drawn(blocks)[1].endswith("を 2 * 3 * 4")


def test_only_web_addresses_and_real_files_become_links(project, monkeypatch):
    monkeypatch.setattr(links, "project", project)
    (project / "a.py").touch()
    blocks = markdown_blocks(
        "`a.py:3` `b.py` [x](vscode://run) [y](http://a.example/&#27;) see https://b.example/p. In a.py."
    )
    assert styled(blocks, lambda style: style.link) == ["a.py:3", "y", "https://b.example/p", "a.py"]
    assert links.to_file("a b\x1b\udcff").link.endswith("/a%20b%1B%FF")


def test_changed_words_are_marked_only_between_similar_lines():
    assert changed_words("total = price * count", ["unrelated()", "total = price + count"]) == [(14, 15)]
    assert changed_words("something else entirely", ["total = price + count"]) == []


@given(st.lists(st.sampled_from(["", "row", "x" * 500]), max_size=30), st.sampled_from(["ok", "error"]))
def test_a_folded_command_accounts_for_every_line_and_stays_small(rows, outcome):
    call = CallBlock(ToolCall("id", "bash", "make", "execute", {}), None)
    call.started = 1
    call.finish(
        CallFinished("id", "bash", "make", outcome, "", "\n".join(rows) + "\n[Exit code 1]", remark="\n[Exit code 1]")
    )
    shown = drawn([call])[2:]
    left_out = int(found[1]) if shown and (found := re.search(r"(\d+) earlier", shown[0])) else 0
    starts = [line[6:9] for line in shown[bool(left_out) :] if line[4] == "│"]
    assert starts == [row[:3] for row in rows[left_out:] if row] and len(shown) < 35


def test_a_servers_call_shows_its_arguments_and_the_start_of_its_result():
    call = CallBlock(ToolCall("id", "mcp__hub__find", "bug", "other", {"text": "bug", "in": [1]}, external=True), None)
    call.finish(CallFinished("id", "mcp__hub__find", "bug", "ok", "", "\n".join("abcdefgh")))
    assert [line.strip(" │") for line in drawn([call])[1:]] == [
        *("✓ Called hub/find", "text: bug", "in: [1]", "a", "b", "c", "… 5 more lines")
    ]


def test_a_rewritten_file_shows_its_new_lines():
    diff, _ = unified_diff("a", *("".join(f"{word} {n}\n" for n in range(70)) for word in ("old", "new")))
    call = CallBlock(ToolCall("id", "write_file", "a", "edit", {}), None)
    call.finish(CallFinished("id", "write_file", "a", "ok", "", "", diff))
    shown = [line.strip() for line in drawn([call])[2:]]
    assert shown[5:7] == ["6 - old 5", "1 + new 0"] and shown[-1] == f"… {140 - len(shown[:-1])} more changed lines"
