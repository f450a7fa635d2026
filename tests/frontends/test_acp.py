"""The ACP server, driven by the SDK's client over a socket."""

import asyncio
import socket
import sys
from pathlib import Path

import pytest
from acp import RequestError, connect_to_agent, run_agent, schema
from hypothesis import given
from hypothesis import strategies as st

from tests.extensions.unruly_server import PNG
from tests.support.model import call, text, thinking
from tests.support.sessions import does, refusal, says
from tests.support.waiting import eventually
from tui_agent.cli.acp import Projects
from tui_agent.frontends.acp.server import Server
from tui_agent.frontends.acp.updates import edits
from tui_agent.protocol.values import RunOptions
from tui_agent.settings.values import Flags
from tui_agent.tools.files.diffs import unified_diff


def words(said):
    return schema.TextContentBlock(type="text", text=said)


class Editor:
    def __init__(self, project):
        self.cwd = str(project)
        self.updates = []
        self.requests = []
        self.answers = []  # option ids or form contents; with none left, the editor never answers

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def _answer(self, request):
        self.requests.append(request)
        answer = self.answers.pop(0) if self.answers else await asyncio.Event().wait()
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def request_permission(self, session_id, tool_call, options, **_):
        assert tool_call.tool_call_id in [update.tool_call_id for update in self.of("tool_call")]
        picked = await self._answer((tool_call, options))
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=picked))

    async def create_elicitation(self, message, mode, **_):
        return schema.AcceptElicitationResponse(action="accept", content=await self._answer((message, mode)))

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def said(self):
        return "".join(update.content.text for update in self.of("agent_message_chunk"))

    async def new(self, **more):
        self.id = (await self.agent.new_session(cwd=self.cwd, **{"mcp_servers": [], **more})).session_id

    async def prompt(self, *blocks):
        return (await self.agent.prompt(session_id=self.id, prompt=list(blocks) or [words("Go")])).stop_reason


@pytest.fixture
async def editor(rig, project):
    server, editor = Server(Projects(Flags(), RunOptions())), Editor(project)
    ours, theirs = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
    serving = asyncio.ensure_future(run_agent(server, *reversed(theirs)))
    editor.agent = connect_to_agent(editor, *reversed(ours), use_unstable_protocol=True)
    await editor.agent.initialize(protocol_version=1)
    await editor.new()
    yield editor
    await editor.agent.close()
    ours[1].write_eof()  # closing with a late update unread would reset the connection
    await serving
    await server.close_all(keep_tasks=False)
    for _, writer in (ours, theirs):
        writer.close()


async def test_streaming_to_dos_usage_and_commands(rig, editor):
    todos = [{"content": "Look", "status": "completed"}]
    rig.script(does(thinking("Hm."), call("todo_write", todos=todos)), says("Done.", chunk=3))
    assert await editor.prompt() == "end_turn"
    assert [update.content.text for update in editor.of("agent_message_chunk")] == ["Don", "e."]
    assert editor.of("agent_thought_chunk")[0].content.text == "Hm."
    assert [(entry.content, entry.status) for entry in editor.of("plan")[0].entries] == [("Look", "completed")]
    assert [update.status for update in editor.of("tool_call_update")] == ["in_progress", "completed"]
    assert editor.of("usage_update")[0].cost.amount == pytest.approx(0.0063)
    (offer,) = await eventually(lambda: editor.of("available_commands_update"))
    assert [command.name for command in offer.available_commands] == ["compact", "init"]


async def test_an_edit_is_approved_by_its_diff(rig, editor, project):
    (project / "a.txt").write_text("one\ntwo")
    rig.script(does(call("edit_file", path="a.txt", old_text="two", new_text="2")))
    editor.answers = ["once"]
    await editor.prompt()
    ((shown, options),) = editor.requests
    for diff in (shown.content[1], editor.of("tool_call_update")[-1].content[0]):
        assert (diff.path, diff.old_text, diff.new_text) == (str(project / "a.txt"), "one\ntwo", "one\n2")
    assert [option.kind for option in options] == ["allow_once", "allow_always", "reject_once"]
    assert (project / "a.txt").read_text() == "one\n2"


LINES = st.lists(st.sampled_from(["a\n", "-- b\n", "+c\n", "\\ d\n", "@@ e\n", "\n", "\x0c\n"]), max_size=3).map(
    "".join
)


@given(LINES, LINES, st.sampled_from(["", "end"]))
def test_a_hunk_gives_back_both_texts(before, after, ending):
    found = edits(Path("/a"), unified_diff("a", before, after + ending)[0])
    assert [(edit.old_text, edit.new_text) for edit in found] == [(before, after + ending)] * (before != after + ending)


async def test_always_names_its_rule_and_asks_once(rig, editor):
    rig.script(does(call("bash", command="touch x")), does(call("bash", command="touch x")))
    editor.answers = ["always"]
    await editor.prompt()
    ((shown, options),) = editor.requests
    assert ("touch x" in shown.title, "bash(touch" in options[1].name) == (True, True)
    assert [result.get("is_error") for result in rig.last.results()] == [None, None]


@pytest.mark.parametrize("answer", ["no", "never offered", RequestError.method_not_found("request_permission")])
async def test_anything_but_an_approval_denies(rig, editor, project, answer):
    rig.script(does(call("bash", command="touch x")))
    editor.answers = [answer]
    assert await editor.prompt() == "end_turn"
    assert (editor.of("tool_call_update")[-1].status, list(project.iterdir())) == ("failed", [])


async def test_cancel_during_an_approval_and_during_a_reply(rig, editor):
    rig.script(does(call("bash", command="touch x")), says("Half", fault="stall", fault_after=3))
    for waiting in (lambda: editor.requests, editor.said):
        turn = asyncio.ensure_future(editor.prompt())
        await eventually(waiting)
        await editor.agent.cancel(session_id=editor.id)
        assert await turn == "cancelled"
    assert await editor.prompt() == "end_turn"


async def test_plan_mode_ends_with_an_accepted_plan(rig, editor, project):
    rig.script(does(call("propose_plan", plan="Write it.")), does(call("write_file", path="a", content="new")))
    await editor.agent.set_session_mode(session_id=editor.id, mode_id="plan")
    editor.answers = ["always"]
    await editor.prompt()
    assert editor.requests[0][0].content[0].content.text == "Write it."
    assert [update.current_mode_id for update in editor.of("current_mode_update")] == ["plan", "acceptEdits"]
    assert editor.of("tool_call_update")[-1].content[0].old_text is None
    assert (project / "a").read_text() == "new"


async def test_questions_are_options_or_forms(rig, editor):
    rig.script(does(call("ask_user", question="Which?", choices=["a", "b"]), call("ask_user", question="Why?")))
    editor.answers = ["choice_2", {"reply": "Because."}]
    await editor.prompt()
    chosen, put_off = (result["content"] for result in rig.last.results())
    assert (chosen[-3:], "next message" in put_off) == (": b", True)

    forms = schema.ElicitationCapabilities(form=schema.ElicitationFormCapabilities())
    await editor.agent.initialize(protocol_version=1, client_capabilities=schema.ClientCapabilities(elicitation=forms))
    await editor.new()
    rig.script(does(call("ask_user", question="Why?")))
    await editor.prompt()
    assert rig.last.last_result().endswith("Because.")


async def test_a_subagent_shows_its_calls_and_asks_through_the_editor(rig, editor, project):
    rig.script(
        does(call("subagent", description="d", prompt="p")), does(call("bash", command="touch x")), says("Inner")
    )
    editor.answers = ["once"]
    await editor.prompt()
    assert [update.title for update in editor.of("tool_call")] == ["subagent d", "Subagent: touch x"]
    assert ((project / "x").exists(), "Inner" in editor.said()) == (True, False)


async def test_load_replays_and_resume_does_not(rig, editor):
    rig.script(does(text("Looking."), call("glob", pattern="*")), says("Done."))
    await editor.prompt(words("Remember plums"))
    (listed,) = (await editor.agent.list_sessions(cwd=editor.cwd)).sessions
    assert (listed.session_id, listed.title) == (editor.id, "Remember plums")
    replay = ["user_message_chunk", "agent_message_chunk", "tool_call", "tool_call_update", "agent_message_chunk"]
    for reopen, expected in ((editor.agent.load_session, replay), (editor.agent.resume_session, [])):
        await editor.agent.close_session(session_id=editor.id)
        editor.updates.clear()
        await reopen(cwd=editor.cwd, session_id=editor.id, mcp_servers=[])
        kinds = [update.session_update for update in editor.updates]
        assert [kind for kind in kinds if kind != "available_commands_update"] == expected
    await editor.prompt()
    assert "Remember plums" in rig.last.history()


async def test_images_links_and_embedded_text(rig, editor, project):
    (project / "my notes.md").write_text("linked words")
    (project / ".env").write_text("PASSWORD=hunter2")
    selection = schema.TextResourceContents(uri="file:///unsaved.py", text="selected words")
    links = [(project / name).as_uri() for name in ("my notes.md", ".env")] + ["https://example.invalid/page"]
    editor.answers = ["no"]
    await editor.prompt(
        words("See"),
        *(schema.ResourceContentBlock(type="resource_link", name="link", uri=uri) for uri in links),
        schema.EmbeddedResourceContentBlock(type="resource", resource=selection),
        schema.ImageContentBlock(type="image", mime_type="image/png", data=PNG),
    )
    history = rig.last.history()
    assert all(part in history for part in ("linked words", "selected words", "example.invalid/page", PNG))
    assert ("hunter2" in history, ".env" in editor.requests[0][0].title) == (False, True)


async def test_the_editors_mcp_server_runs_in_its_folder(rig, editor):
    program = str(Path(__file__).parents[1] / "extensions/unruly_server.py")
    env = [schema.EnvVariable(name="FLAVOUR", value="plum")]
    await editor.new(mcp_servers=[schema.McpServerStdio(name="own", command=sys.executable, args=[program], env=env)])
    rig.script(does(call("mcp__own__env")))
    editor.answers = ["once"]
    await editor.prompt()
    assert all(part in rig.last.last_result() for part in ('"FLAVOUR": "plum"', f'"cwd": "{editor.cwd}"'))


async def test_how_a_turn_can_end(rig, editor):
    rig.script(
        *[says("Cut", stop_reason="max_tokens")] * 4, says("No", stop_reason="refusal"), refusal(400, "Bad thing")
    )
    assert [await editor.prompt(), await editor.prompt()] == ["max_tokens", "refusal"]
    with pytest.raises(RequestError, match="Bad thing"):
        await editor.prompt()


async def test_what_is_untrusted_is_said_once(editor, project):
    (project / ".mcp.json").write_text('{"mcpServers": {"theirs": {"command": "true"}}}')
    await editor.new()
    await editor.prompt()
    await editor.prompt()
    assert editor.said().count("theirs") == 1


async def test_bad_requests_say_why_and_end_nothing(editor, monkeypatch):
    agent = editor.agent

    def image(kind, data):
        return editor.prompt(schema.ImageContentBlock(type="image", mime_type=kind, data=data))

    for request, code, why in [
        (agent.new_session(cwd="relative", mcp_servers=[]), -32602, "absolute"),
        (agent.load_session(cwd=editor.cwd, session_id="", mcp_servers=[]), -32002, "no session"),
        (agent.prompt(session_id="other", prompt=[words("Go")]), -32002, "not open"),
        (agent.set_session_mode(session_id=editor.id, mode_id="yolo"), -32602, "acceptEdits"),
        (editor.prompt(words(" ")), -32602, "empty"),
        (image("image/tiff", "SUkqAAgAAAA="), -32602, "Convert"),
        (image("image/png", "not base64!"), -32602, "base64"),
    ]:
        with pytest.raises(RequestError, match=why) as refused:
            await request
        assert refused.value.code == code
    assert await editor.prompt() == "end_turn"
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    with pytest.raises(RequestError, match="ANTHROPIC_API_KEY") as refused:
        await editor.new()
    assert refused.value.code == -32000


async def test_an_editor_can_set_up_pick_a_model_and_give_a_command_its_words(editor, rig):
    capabilities = schema.ClientCapabilities(auth=schema.AuthCapabilities(terminal=True))
    (method,) = (await editor.agent.initialize(protocol_version=1, client_capabilities=capabilities)).auth_methods
    assert method.args == ["--login"]
    rig.server.pages["/v1/models"] = {"data": [{"id": "claude-opus-5-6"}]}
    session = await editor.agent.new_session(cwd=editor.cwd, mcp_servers=[])
    editor.id, model = session.session_id, session.config_options[1]
    for key, value in (("model", model.options[1].value), ("effort", "high")):
        reply = await editor.agent.set_config_option(session_id=editor.id, config_id=key, value=value)
    assert [option.current_value for option in reply.config_options] == ["default", "claude-opus-5-6", "high"]
    await editor.prompt()
    assert (rig.last.body["model"], rig.last.body["output_config"]) == ("claude-opus-5-6", {"effort": "high"})
    offered = (await eventually(lambda: editor.of("available_commands_update")))[0].available_commands
    assert all(command.input for command in offered)
