import pytest
from textual.app import App

from tests.support.waiting import eventually
from tui_agent.frontends.tui.widgets.prompt import PromptInput


class Alone(App):
    CSS = "PromptInput { height: auto; padding: 1 2; scrollbar-size: 0 0; }"

    def compose(self):
        yield PromptInput(lambda draft: None)


@pytest.mark.parametrize("width", range(1, 8))
async def test_a_click_finds_the_input_at_any_width(width):
    async with (app := Alone()).run_test(size=(width, 5)):
        assert app.query_one(PromptInput).render_line(0).cell_length <= width


async def test_the_input_shrinks_though_it_was_measured_between_two_edits():
    async with (app := Alone()).run_test() as pilot:
        prompt = app.query_one(PromptInput)
        for lines in (2, 4, 2):
            prompt.type("\n" * lines)
            app.screen._clear_arrangement_cache()
            app.screen._refresh_layout()  # as a panel's tick does
            assert prompt.outer_size.height == 3 + lines
            prompt.take()
            await pilot.pause()
            await eventually(lambda: prompt.outer_size.height == 3, timeout=5)
