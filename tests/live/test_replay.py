"""The live run again, on the replies that SmolLM3-3B gave. `python -m tests.live --record` renews them."""

from pathlib import Path

import pytest

from tests.live import formats, scene
from tests.support.launching import environment
from tests.support.model import Model, Reply
from tests.support.openai_model import PATHS, AnyModel


def replies_in(folder):
    return [path.read_bytes() for path in sorted((Path(__file__).parents[1] / folder).iterdir())]


@pytest.mark.parametrize("api", formats.APIS)
def test_its_tool_call_works_over_each_format(project, home, api):
    with AnyModel(*(Reply(raw=raw) for raw in replies_in(formats.RECORDING.format(api)))) as model:
        formats.play(api, model.url, project, home)
    assert model.violations == [] and model.requests[-1].path == PATHS[api]
    assert "marzipan" in model.requests[-1].results()[0]["content"]


def test_a_real_models_replies_do_the_work(project):
    recorded = replies_in(scene.RECORDING)
    with Model(*(Reply(raw=raw, fault=None if b"message_stop" in raw else "stall") for raw in recorded)) as model:
        scene.play(project, environment(model.url, MODEL_ID="SmolLM3-3B"), patience=30)
    assert model.violations == [] and len(model.requests) == len(recorded)
    assert "Edited calc.py" in model.requests[-1].history() and "cancelled this turn" in model.requests[-1].history()
