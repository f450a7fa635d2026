from rich.style import Style
from textual.app import App
from textual.events import Click
from textual.geometry import Size

from tui_agent.frontends.tui.views.picker import Choice, Picker


async def test_a_click_on_a_row_that_is_gone_chooses_nothing():
    async with (app := App()).run_test() as pilot:
        await app.push_screen(picker := Picker("Pick", [Choice("a", "a"), Choice("b", "b")]))
        picker.draw(Size(80, 20))
        rows = picker.query_one("#body")
        for option in (5, 1):
            rows.post_message(Click(rows, 0, 0, 0, 0, 1, False, False, False, style=Style(meta={"option": option})))
            await pilot.pause()
        assert await picker.result == "b"
