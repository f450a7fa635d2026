from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tui_agent.frontends.tui.answers import answer_in
from tui_agent.frontends.tui.completion import best_paths
from tui_agent.frontends.tui.decoder import Decoder, split_keys
from tui_agent.frontends.tui.keyboard import Keyboard
from tui_agent.frontends.tui.keymap import Keymap
from tui_agent.frontends.tui.widgets.card import CardView
from tui_agent.protocol.status import Card
from tui_agent.protocol.values import Answer

CARD = Card("card_1", "approval", "Run command", "make", grants=("bash(make)",))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[(text, ("once", "")) for text in ("y", "Y", "yes", "YES ")],
        *[(text, ("always", "")) for text in ("a", "Always")],
        *[(text, ("no", "")) for text in ("n", "No")],
        ("n use make test", ("no", "use make test")),
        *[(text, None) for text in ("", "add a test", "a test", "yes please", "no tests", "y\nrm", "nope", "ｙ")],
    ],
)
def test_what_answers_a_card(text, expected):
    answer = answer_in(text, CARD)
    assert (answer and answer[1:3]) == expected


@given(st.lists(st.integers(0, 70), max_size=8))
def test_the_terminals_bytes_may_be_cut_anywhere(cuts):
    data = "ab汉\x1b[A\x1b[200~p\x1b[1m\n字\x1b[201~c\x1b]11;rgb:00/00/00\x1b\\d\x1b".encode()
    decoder, edges = Decoder(), [0, *sorted(cuts), len(data)]
    parts = [part for n in range(len(edges) - 1) for part in decoder.feed(data[edges[n] : edges[n + 1]], n)]
    parts += decoder.flush()
    joined = {kind: "".join(text for other, text in parts if other == kind) for kind in ("keys", "paste", "reply")}
    assert joined == {"keys": "ab汉\x1b[Acd\x1b", "paste": "p\x1b[1m\n字", "reply": "\x1b]11;rgb:00/00/00\x1b\\"}


@pytest.mark.parametrize(
    ("data", "kind"), [(b"one\rtwo\r", "paste"), (b"one\n" * 4, "paste"), (b"one\r", "keys"), (b"\rtwo", "keys")]
)
def test_lines_in_one_burst_are_a_paste(data, kind):
    decoder = Decoder()
    assert [*decoder.feed(data, 1.0), *decoder.flush()] == [(kind, data.decode())]


@given(st.lists(st.integers(0, 40), max_size=8))
def test_a_key_comes_out_whole_wherever_it_is_cut(cuts):
    sent = ["\x1b\r", "\x1b[1;5C", "\x1bOP", "\x1b[<0;10;20M", "\x1b\x7f", "\x1b[17~", "\x03"]
    data, decoder = "".join(sent).encode(), Decoder()
    edges = [0, *sorted(cuts), len(data)]
    parts = [part for n in range(len(edges) - 1) for part in decoder.feed(data[edges[n] : edges[n + 1]], n * 0.08)]
    assert [key for _, text in parts for key in split_keys(text)] == sent


@pytest.mark.parametrize("letter", "adO")
def test_typing_soon_after_esc_is_not_part_of_it(letter):
    decoder = Decoder()
    parts = [*decoder.feed(b"\x1b", 1), *decoder.feed(letter.encode(), 1.15)]
    assert [text for _, text in parts if text] == ["\x1b", letter]


def test_many_lines_among_other_keys_are_one_run():
    assert split_keys("\x15" + "line\n" * 200 + "\x7fa\n") == ["\x15", "line\n" * 200, "\x7f", "a", "\n"]


def test_a_number_that_is_a_choice_is_that_choice():
    question = Card("c", "question", "Question", "How many?", choices=("2", "4", "8"))
    assert [answer_in(text, question).text for text in "123"] == ["2", "2", "8"]


async def test_paths_rank_by_how_plainly_they_match():
    paths = ["p/a/r/s/e.txt", "docs/reparse.md", "parse/x.c", "src/Parser.py", "other", "a]^\\b"]
    assert await best_paths(paths, "parse") == ["src/Parser.py", "docs/reparse.md", "parse/x.c", "p/a/r/s/e.txt"]
    assert await best_paths(paths, "]^\\") == ["a]^\\b"]


def test_rebinding_never_takes_ctrl_c_or_a_letter():
    keymap = Keymap({"tasks": "Ctrl-C, F2, x", "interrupt": "ctrl+q"})
    assert [keymap.action(key) for key in ("ctrl+c", "ctrl+q", "f2", "ctrl+t", "x")] == [
        *("interrupt", "interrupt", "tasks", None, None)
    ]
    assert len(keymap.problems) == 1 and "'x'" in keymap.problems[0]


@pytest.mark.parametrize(("shown_at", "answered"), [(None, False), (10.1, False), (9.9, True)])
def test_a_press_that_came_before_the_card_was_drawn_does_not_answer_it(shown_at, answered):
    """Input can wait in a queue while the card appears, which no terminal test can time."""
    answers = []
    view = CardView(CARD, str)
    view.shown_at, view.answer_at = shown_at, lambda x, y: Answer(CARD.id, "once")
    keyboard = Keyboard(Mock(**{"session.card": view, "client.request": answers.append}), Mock(), Mock(), Mock())
    keyboard.mouse_down_at = 10
    keyboard.click_card(Mock(chain=1))
    assert bool(answers) == answered
