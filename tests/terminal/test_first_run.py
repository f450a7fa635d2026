import stat
import threading

import pytest

from tests.support.app import BACKSPACE, CTRL_D, CTRL_J, CTRL_U, EMPTY, ENTER, ESCAPE, SHIFT_TAB, pasted
from tests.support.model import Reply
from tests.support.terminal import until
from tests.terminal.steps import DONE

pytestmark = pytest.mark.slow

NOTHING_SET = {"ANTHROPIC_BASE_URL": None, "ANTHROPIC_API_KEY": None, "MODEL_ID": None}


def test_a_pasted_key_is_hidden_and_saved_for_its_owner_alone(start, model, home):
    app = start(DONE, ready="Take the tour", **NOTHING_SET)
    app.press("another" + ENTER)
    app.see("── Address")
    app.press(ENTER)
    app.see("The address is empty")
    app.press(model.url + ENTER)
    app.see("── API key")
    app.press(pasted("sk-dummy-pasted\n") + ENTER)
    app.see("── Model")
    app.press("some-model" + ENTER)
    app.see(EMPTY)
    app.send("hello")
    app.see("ALL-DONE")
    saved = home / ".config/tui-agent/.env"
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600 and "sk-dummy-pasted" in saved.read_text()
    assert b"sk-dummy" not in app.raw
    assert (model.requests[0].headers["x-api-key"], model.requests[0].body["model"]) == (
        "sk-dummy-pasted",
        "some-model",
    )

    model.script.append(DONE)
    app.send("/login")
    app.see("── Set up")
    app.press("another" + ENTER)
    app.see("── Address")
    app.press(CTRL_U + model.url + ENTER)
    app.see("── API key")
    app.press("sk-dummy-second" + ENTER)
    app.see("── Model")
    app.press("other-model" + ENTER)
    app.see("Saved.", "❯ hello")
    app.send("again")
    app.wait(r"ALL-DONE[\s\S]*ALL-DONE")
    assert model.requests[1].headers["x-api-key"] == "sk-dummy-second"


def test_a_key_that_is_pasted_again_stays_hidden(start, model, home):
    may_answer = threading.Event()

    def answer(request):
        if "sk-dummy-wrong" in str(request.headers):
            return Reply(status=401, error=("authentication_error", "invalid key"))
        may_answer.wait(30)
        return DONE

    model.pages["/v1/models"] = {"data": [{"id": "coder"}]}
    model.summaries += [answer] * 4  # requests without tools, as those that find the format are
    app = start(ready="Take the tour", **NOTHING_SET)
    app.press("another" + ENTER + model.url + ENTER + pasted('"sk-dummy-quoted"') + ENTER)
    app.see("── API key", "invalid character")
    for key, expected in (("wrong", ("── API key", "refused the key")), ("pasted", ("Finding out which format",))):
        app.press(pasted(f"sk-dummy-{key}") + ENTER)
        app.see("── Model", "coder")
        app.press(ENTER)
        app.see(*expected)
    app.press(pasted("sk-dummy-pasted") + ENTER + ESCAPE)
    app.see("Take the tour")
    may_answer.set()
    app.press("tour" + ENTER)
    app.see("the model is a script")
    assert b"sk-dummy" not in app.raw
    assert not [path for path in home.rglob("*") if path.is_file() and b"sk-dummy" in path.read_bytes()]


def test_an_empty_key_is_asked_for_again(start):
    app = start(ready="Take the tour", **NOTHING_SET)
    app.press(ENTER)
    app.see("── API key")
    app.press(ENTER)
    app.see("── API key", "The key is empty")
    app.press("sk-")
    app.wait("The key is empty", gone=True)
    app.see("It is saved in your settings folder")


def test_a_wrong_address_is_explained_and_set_up_goes_on(start, model):
    app = start(ready="Take the tour", **NOTHING_SET)
    app.press("local" + ENTER)
    app.see("── Address")
    app.press("not a url" + ENTER)
    app.see("The address has an invalid character", "not a url")
    app.press(CTRL_U + model.url.removeprefix("http://") + ENTER)
    app.see("The server lists no models")
    app.press(CTRL_D)
    assert app.process.wait(30) == 0


def test_an_endpoint_without_a_model_asks_for_one(start, model, home):
    app = start(DONE, ready="── Model", MODEL_ID=None)
    app.press("picked" + ENTER)
    app.see(EMPTY)
    app.send("hello")
    app.see("ALL-DONE")
    assert model.requests[0].body["model"] == "picked"


def test_the_tour_drives_the_real_tools_and_leaves_nothing(start, home, project, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    app = start(flags=("--demo",), ready="the model is a script", size=(80, 24), TMPDIR=str(scratch), **NOTHING_SET)
    app.answer("│ sh build.sh", "y" + ENTER)
    app.answer("│ sh lint.sh", "y" + ENTER)
    app.answer("[a] always bash(python3 -m unittest", "a" + ENTER)
    app.answer("Change file", "y" + ENTER)
    app.answer("Run command in a terminal", "y" + ENTER)
    app.answer("Type into bg_0003 (Python)", "y" + ENTER)
    app.see("For real work", "bg_0002 failed", "scripted demo")
    app.press("\x14" + ENTER)
    app.wait(r"discount=10\) *\n45.0")
    app.press("\x1d")
    app.miss("ctrl-] leaves")
    assert "discount / 100" in next(scratch.glob("*/shop/cart.py")).read_text()
    app.press(CTRL_D)
    assert app.process.wait(30) == 0
    assert not any([*scratch.iterdir(), *project.iterdir(), *home.iterdir()])


def test_what_is_typed_while_the_app_loads_is_shown_and_acted_on(start, model):
    app = start(DONE, ready=EMPTY)
    app.press("earlx" + BACKSPACE + "y 字")
    app.wait("│ early 字")
    app.press(SHIFT_TAB + CTRL_J + pasted("one\rtwo") + ENTER)
    app.see("ALL-DONE", " acceptEdits ·")
    assert model.requests[0].blocks()[0]["text"] == "early 字\none\ntwo"
    app.idle()
    app.press(CTRL_D)
    assert app.process.wait(30) == 0 and app.echoes()
    assert app.raw.count(b"\x1b[?1049h") == 1


def test_a_signal_while_the_app_loads_restores_the_terminal(start):
    app = start(ready=EMPTY)
    app.process.terminate()
    assert app.process.wait(30) == 143 and app.echoes()
    until(lambda: b"\x1b[?1049l" in app.raw, "the normal screen")


def test_set_up_finds_a_servers_format_and_model_changes_to_another_provider(start, model, home):
    model.apis = ("responses",)
    model.pages["/v1/models"] = {"data": [{"id": "coder"}]}
    app = start(DONE, ready="Take the tour", **NOTHING_SET)
    app.press("another" + ENTER)
    app.see("── Address")
    app.press(model.url + ENTER)
    app.see("── API key")
    app.press("sk-dummy-pasted" + ENTER)
    app.see("── Model", "coder")
    app.press(ENTER)
    app.see(EMPTY)
    app.send("hello")
    app.see("ALL-DONE")
    assert model.requests[0].headers["authorization"] == "Bearer sk-dummy-pasted"
    assert "sk-dummy" not in (home / ".config/tui-agent/config.toml").read_text()
    model.apis = ("responses", "chat")
    app = start(DONE, OPENAI_BASE_URL=model.url, **NOTHING_SET)
    app.send("/model")
    app.see("openai:coder")
    app.press("openai:co" + ENTER)
    app.see("The model is now coder at openai")
    app.send("hello")
    app.see("ALL-DONE")
    assert [request.path for request in model.requests] == ["/v1/responses", "/v1/chat/completions"]
