import random

import pytest

from tui_agent.system.line_diff import merge

SHAPES = {
    "functions": lambda name, value: [f"def {name}():", "    setup()", f"    return {value}", "", ""],
    "decorated": lambda name, value: ["@cache", f"def {name}():", f"    return {value}", ""],
    "yaml": lambda name, value: [f"- name: {name}", f"  enabled: {value}", "  retries: 3"],
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_one_sides_change_comes_out_and_the_others_stays_among_blocks_that_look_alike(shape):
    chance = random.Random(0)

    def lines(blocks, top="top"):
        return [top, "import os", *(line for block in blocks for line in shape(*block)), *shape("last", 1)]

    for _ in range(500):
        original = [(f"old{n}", True) for n in range(chance.randint(3, 6))]
        at, edited = chance.randrange(len(original)), list(original)
        kind = chance.choice(("add", "change", "remove"))
        edited[at : at + (kind != "add")] = (
            [] if kind == "remove" else [("agent" if kind == "add" else f"old{at}", False)]
        )
        place, mine, top = (
            chance.randrange(len(edited) + 1),
            ("mine", chance.random() < 0.5),
            chance.choice(("top", "new")),
        )
        now = [*edited[:place], mine, *edited[place:]]
        merged, _ = merge(lines(edited), lines(original), lines(now, top))
        assert merged in [lines([*original[:n], mine, *original[n:]], top) for n in (place - 1, place, place + 1)]


def test_an_overlap_is_reported_and_added_lines_survive_it():
    assert merge(["a", "b", "c"], ["a", "B", "c"], ["a", "mine", "c"]) == (["a", "B", "c"], False)
    assert merge(["a", "b", "c"], ["a"], ["a", "b", "mine", "c"]) == (["a", "mine"], False)
    assert merge(["a", "b"], ["A", "b"], ["a", "B"]) == (["A", "B"], True)
