"""The live run again, on the replies that SmolLM3-3B gave. `python -m tests.live --record` renews them."""

from pathlib import Path

from tests.live import scene
from tests.support.launching import environment
from tests.support.model import Model, Reply


def test_a_real_models_replies_do_the_work(project):
    recorded = [path.read_bytes() for path in sorted((Path(__file__).parents[1] / scene.RECORDING).iterdir())]
    with Model(*(Reply(raw=raw, fault=None if b"message_stop" in raw else "stall") for raw in recorded)) as model:
        scene.play(project, environment(model.url, MODEL_ID="SmolLM3-3B"), patience=30)
    assert model.violations == [] and len(model.requests) == len(recorded)
    assert "Edited calc.py" in model.requests[-1].history() and "cancelled this turn" in model.requests[-1].history()
