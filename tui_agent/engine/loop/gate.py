"""The one way that any tool call runs: validate, hooks, permissions, run, bound the output."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tui_agent.engine import events as ev
from tui_agent.engine.loop.approvals import Approvals
from tui_agent.engine.loop.hooks import Halt, HookRunner, halt_if_told
from tui_agent.engine.loop.steering import Steering
from tui_agent.engine.loop.validation import checked_arguments
from tui_agent.engine.ports import Policy, Secrets, Verdict
from tui_agent.engine.session.spans import Spans
from tui_agent.engine.session.state import State
from tui_agent.engine.tool import MAX_RESULT_CHARACTERS, Action, Call, Tool, ToolError, ToolResult, target_of
from tui_agent.errors import UserError
from tui_agent.system.log import describe_bug
from tui_agent.system.text import Json, clean, clip, one_line

NOT_RUN = "Cancelled before it ran. Nothing was changed."
_CHANGING = ("write", "command", "external")
_TITLES = {"command": "Run command", "write": "Change file", "read": "Read", "fetch": "Fetch"}


class Denied(ToolError):
    def __init__(self, why: str, summary: str = "denied", advice: str = "") -> None:
        """`advice` is for the model alone."""
        super().__init__(f"Permission denied: {why}")
        self.advice = advice
        self.summary = summary


class HeldBack(Exception):
    """The model must hear from the user first. The message says why."""


def finished(block: Json, result: ToolResult) -> ev.ToolFinished:
    text = clean(clip(result.text, MAX_RESULT_CHARACTERS))
    return ev.ToolFinished(
        block["id"],
        block["name"],
        target_of(block["input"]),
        result.outcome,
        text,
        clean(result.summary),
        clean(clip(result.diff, 4 * MAX_RESULT_CHARACTERS)),
        result.images,
    )


def _options(arguments: Json) -> tuple[str, ...]:
    return tuple(f"{name}:{value}".lower() for name, value in arguments.items() if isinstance(value, int | float))


class Gate:
    def __init__(
        self,
        project: Path,
        state: State,
        policy: Policy,
        secrets: Secrets,
        approvals: Approvals,
        hooks: HookRunner,
        spans: Spans,
        emit: ev.Emit,
    ) -> None:
        self._project = project
        self._state = state
        self._policy = policy
        self._secrets = secrets
        self._approvals = approvals
        self._hooks = hooks
        self._spans = spans
        self._emit = emit

    async def run(
        self,
        block: Json,
        tools: Mapping[str, Tool],
        emit: ev.Emit,
        steering: Steering | None = None,
        asker: str = "",
        by_user: bool = False,
    ) -> tuple[ev.ToolFinished, Action | None]:
        """Emits exactly one ToolFinished for the tool_use `block`, whatever happens.

        What the user typed (`by_user`) needs no approval, though deny rules and hooks still hold.
        """
        call = Call(block["id"], block["name"], block["input"], asker, by_user)
        action: Action | None = None
        result = ToolResult(NOT_RUN, "cancelled", "not run")

        def check_steering() -> None:
            """Called again after each wait, in which the user may have spoken."""
            if not steering:
                return
            changes = steering.holds_changes and action is not None and self._changes(tool, action)
            if why := steering.why_not(changes):
                raise HeldBack(why)

        try:
            check_steering()
            tool = self._validate(call, tools)
            action = tool.action(call)._replace(options=_options(call.arguments))
            check_steering()
            approved = await self._clear(tool, call, action, check_steering)
            call.approved |= approved
            await self._check_for_masks(call, action)
            if steering:
                call.user_speaks = steering.user_speaks
            async with self._watching(action, call):
                if not approved:
                    check_steering()
                emit(ev.ToolStarted(call.id, call.name, target_of(call.arguments)))
                try:
                    result = await tool.run(call)
                except asyncio.CancelledError:
                    so_far = f" Output so far:\n{call.partial}" if call.partial else ""
                    result = ToolResult(f"Cancelled while it ran.{so_far}", "cancelled", "cancelled")
                    raise
                result = await self._after(call, result)
        except Halt as halt:
            if result.text == NOT_RUN:
                result = ToolResult(f"Permission denied: {halt}", "denied", "blocked by a hook")
            raise
        except HeldBack as held:
            result, action = ToolResult(str(held), "cancelled", "not run"), None
        except Exception as error:
            result, action = self._failure(error, action), None
        finally:
            if steering and result.outcome == "denied":
                steering.note_denial()
            elif steering and (call.name, result.outcome) == ("ask_user", "ok"):
                steering.note_answer()
            if not call.approved:
                result = result._replace(text=self._secrets.mask(result.text))
            emit(event := finished(block, result))
        return event, action

    def _validate(self, call: Call, tools: Mapping[str, Tool]) -> Tool:
        if (tool := tools.get(call.name)) is None:
            raise ToolError(f"There is no tool named {call.name}. The tools are: {', '.join(tools)}.")
        if not call.name.startswith("mcp__"):  # a server knows its own schema best
            call.arguments = checked_arguments(call.arguments, tool.schema)
        call.authorize = functools.partial(self.authorize, call_id=call.id, asker=call.asker)
        return tool

    async def _check_for_masks(self, call: Call, action: Action) -> None:
        given = str(call.arguments) if action.kind in _CHANGING else ""
        if not call.approved or "[masked:" in given:
            await asyncio.to_thread(self._secrets.refresh)
        if self._secrets.holds_mask(given):
            raise ToolError("This holds a [masked:…] in place of a secret, so it was not done. Leave that text alone.")

    def _watching(self, action: Action, call: Call) -> contextlib.AbstractAsyncContextManager[None]:
        if call.by_user or action.kind not in _CHANGING:
            return contextlib.nullcontext()
        return self._spans.changing(action.target if action.kind == "write" else "")

    def _changes(self, tool: Tool, action: Action) -> bool:
        """What plan mode would refuse."""
        return tool.may_change or (
            action.kind in _CHANGING and self._policy.judge(action, "plan", []).decision == "deny"
        )

    async def _clear(self, tool: Tool, call: Call, action: Action, check_steering: Callable[[], None]) -> bool:
        """Returns if the call may run; true if the user has just said so on its card."""
        name = action.own_name or call.name
        said = await self._hooks.run("PreToolUse", tool_name=name, tool_input=call.arguments, tool_use_id=call.id)
        halt_if_told(said)
        if said.block:
            raise Denied(f"a hook blocked this call.\n{said.block}", "blocked by a hook")
        call.notes["hook_context"] = said.context
        # The call runs as it is judged, even if the sandbox is switched while it waits.
        sandbox = self._state.sandbox
        call.confined = sandbox and not action.leaves_sandbox
        judge = functools.partial(self._judge, action, sandbox, call.by_user, said.allows)
        verdict = await asyncio.to_thread(judge) if "git" in action.target else judge()  # it may have to ask git
        diff = await tool.preview(call)
        waived = call.by_user or (said.permission == "allow" and verdict.grants)
        if said.permission != "ask" and (verdict.decision != "ask" or waived):
            call.approved = bool(waived) or verdict.by_rule or self._state.mode == "bypassPermissions"
            return False
        async with self._approvals.floor:
            check_steering()
            if said.permission == "ask":
                await self._ask(action, Verdict("ask", "a hook asks"), diff, call)
                return True
            return await self._ask_unless_granted(action, sandbox, diff, call)

    async def _after(self, call: Call, result: ToolResult) -> ToolResult:
        response = {"output": result.text, "outcome": result.outcome}
        said = await self._hooks.run(
            "PostToolUse", tool_name=call.name, tool_input=call.arguments, tool_use_id=call.id, tool_response=response
        )
        halt_if_told(said)
        if feedback := "\n".join(filter(None, (call.notes["hook_context"], said.block, said.context))):
            feedback = f"\n\n[From a hook]\n{clip(feedback, 10_000)}"
            return result._replace(text=clip(result.text, MAX_RESULT_CHARACTERS - len(feedback)) + feedback)
        return result

    async def authorize(self, action: Action, call_id: str = "", asker: str = "") -> None:
        """Returns if the action may happen, after asking if need be. Raises Denied otherwise."""
        sandbox = self._state.sandbox
        if self._judge(action, sandbox).decision == "ask":
            async with self._approvals.floor:
                await self._ask_unless_granted(action, sandbox, "", Call(call_id, action.tool, {}, asker=asker))

    def _judge(self, action: Action, sandbox: bool, by_user: bool = False, allows: Sequence[str] = ()) -> Verdict:
        state = self._state
        action = action._replace(leaves_sandbox=action.leaves_sandbox and sandbox)
        mode = "bypassPermissions" if by_user else state.mode
        verdict = self._policy.judge(action, mode, [*state.grants, *allows], sandbox)
        if verdict.decision == "deny":
            raise Denied(verdict.reason)
        return verdict

    async def _ask_unless_granted(self, action: Action, sandbox: bool, diff: str, call: Call) -> bool:
        verdict = self._judge(action, sandbox)  # the card before this one may have granted it
        if verdict.decision == "ask":
            await self._ask(action, verdict, diff, call)
        return verdict.decision == "ask"

    async def _ask(self, action: Action, verdict: Verdict, diff: str, call: Call) -> None:
        if not self._approvals.attended:
            why = f"this needs an approval ({verdict.reason}) and nobody is there to give one."
            raise Denied(why, advice="Go on without it.")
        body = action.target
        if action.kind in ("read", "write") and Path(body).is_relative_to(self._project):
            body = str(Path(body).relative_to(self._project))
        title = _TITLES.get(action.kind, f"Use {action.tool}")
        if call.arguments.get("run_in_background") is True:
            title += " in the background"
        if call.asker:
            title += f" · {one_line(call.asker, 20)}"
        reason = action.cause or verdict.reason
        card = ev.Card("", "approval", title, body, diff, reason, verdict.warning, verdict.grants, (), call.id)
        answer = await self._approvals.ask(card)
        if answer.choice == "no":
            why = f"Their reason: {answer.text}" if answer.text else "Do not try it another way; ask what they want."
            raise Denied("the user said no.", advice=why)
        if answer.choice == "always":
            for rule in verdict.grants:
                self._emit(ev.Granted(rule))

    def _failure(self, error: Exception, action: Action | None) -> ToolResult:
        if isinstance(error, Denied):
            return ToolResult(f"{error}\n{error.advice}".rstrip(), "denied", error.summary)
        if not isinstance(error, ToolError | UserError | OSError):
            return ToolResult(f"The tool hit a bug in tui-agent: {describe_bug(error, 'a tool')}", "error", "failed")
        text = str(error)
        if isinstance(error, ToolError) and error.excerpt and action:
            reading = Action("read_file", "read", action.target)
            if self._policy.judge(reading, self._state.mode, self._state.grants).decision == "allow":
                text += f"\n{error.excerpt}"
        return ToolResult(text, "error", "failed")
