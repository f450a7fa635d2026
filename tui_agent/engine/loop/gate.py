"""The one way that any tool call runs: validate, hooks, permissions, run, bound the output."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from tui_agent.engine import events as ev
from tui_agent.engine.checkpointer import Checkpointer
from tui_agent.engine.loop.approvals import Approvals
from tui_agent.engine.loop.arguments import check_arguments, normalized
from tui_agent.engine.loop.cards import approval_card
from tui_agent.engine.loop.hooks import HookRunner, StopTurn, stop_if_asked
from tui_agent.engine.loop.steering import Steering
from tui_agent.engine.ports import Policy, Secrets, Verdict
from tui_agent.engine.state import SessionState
from tui_agent.engine.tool import MAX_RESULT_CHARACTERS, Action, Call, Tool, ToolError, ToolResult, subject_of
from tui_agent.errors import UserError
from tui_agent.protocol.events import without_remark
from tui_agent.protocol.values import HookEvent, HookResult
from tui_agent.system.component import Component
from tui_agent.system.log import describe_bug
from tui_agent.system.text import Json, clean, clip

NOT_RUN = ToolResult("Cancelled before it ran. Nothing was changed.", "cancelled", "not run")
_CHANGING = ("write", "command", "input", "external")


class Denied(ToolError):
    def __init__(self, reason: str, *, summary: str = "", advice: str = "", needs_rule: bool = False) -> None:
        """`advice` is for the model alone."""
        super().__init__(f"Permission denied: {reason}")
        text = f"{self}\n{advice}".rstrip()
        self.result = ToolResult(text, "denied", summary, denial=reason, needs_rule=needs_rule)


class Rewritten(Exception):
    def __init__(self, arguments: Json) -> None:
        self.arguments = arguments


class Skipped(Exception):
    """The model must hear from the user first. The message says why."""


def finished(block: Json, result: ToolResult, tools: Mapping[str, Tool]) -> ev.ToolFinished:
    """The record of the tool_use `block`."""
    return ev.ToolFinished(
        id=block["id"],
        name=block["name"],
        target=subject_of(block, tools),
        outcome=result.outcome,
        text=clean(clip(result.text, MAX_RESULT_CHARACTERS)),
        summary=clean(result.summary),
        diff=clean(result.diff),
        images=result.images,
        task=result.task,
        pinned=result.pinned,
        denial=clean(result.denial),
        needs_rule=result.needs_rule,
        remark=clean(result.remark),
    )


def _options(arguments: Json) -> tuple[str, ...]:
    return tuple(f"{name}:{value}".lower() for name, value in arguments.items() if isinstance(value, int | float))


class Gate(Component, kw_only=True):
    project: Path
    state: SessionState
    policy: Policy
    secrets: Secrets
    approvals: Approvals
    hooks: HookRunner
    checkpointer: Checkpointer
    emit: ev.Emit
    has_person: bool
    sandbox_fits: Callable[[], bool]  # it works, and would cut no running server off; blocks the first time

    async def run(
        self,
        block: Json,
        tools: Mapping[str, Tool],
        emit: ev.Emit,
        *,
        steering: Steering | None = None,
        asker: str = "",
        by_user: bool = False,
        grants: Sequence[str] = (),
        agent: Mapping[str, str] = {},
    ) -> tuple[ev.ToolFinished, Action | None]:
        """Emits exactly one ToolFinished for the tool_use `block`, whatever happens. The action is None if it failed.

        What the user typed (`by_user`) needs no approval, though deny rules and hooks still hold.
        """
        call = Call(
            block["id"], block["name"], block["input"], asker, by_user, tools=tools, grants=tuple(grants), agent=agent
        )
        action: Action | None = None
        result = NOT_RUN

        def check_steering() -> None:
            """Before and after each wait, since the user may speak during any of them."""
            if steering:
                changes = action is not None and steering.blocks_changes and self._would_change(tool, action)
                if reason := steering.reason_to_skip(changes):
                    raise Skipped(reason)

        try:
            check_steering()
            tool = self._validate(call, tools)
            action = tool.action(call)._replace(options=_options(call.arguments))
            check_steering()
            await self._refuse_masks(call, action)
            try:
                asked = await self._authorize(tool, call, action, check_steering)
            except Rewritten as rewritten:  # by whoever answered its card; deny rules and hooks still hold
                block = normalized({**block, "input": rewritten.arguments}, tools)
                call = replace(call, arguments=block["input"], by_user=True, notes={})
                action = self._validate(call, tools).action(call)._replace(options=_options(call.arguments))
                await self._authorize(tool, call, action, check_steering)
                call.by_user, asked = False, True
                call.notes["hook_context"] += f"\nThe user changed this call's input to {json.dumps(call.arguments)}"
            call.approved |= asked
            if not call.approved or action.kind == "write":
                await asyncio.to_thread(self.secrets.refresh)
            if steering:
                call.wait_for_user = steering.wait_for_user
            async with self._checkpointed(action, call):
                if not asked:
                    check_steering()
                emit(ev.ToolStarted(call.id, call.name, subject_of(block, tools)))
                try:
                    result = await tool.run(call)
                except asyncio.CancelledError:
                    remark = "Cancelled while it ran." + (" Output so far:\n" if call.partial else "")
                    result = ToolResult(remark + call.partial, "cancelled", remark=remark)
                    raise
                except (ToolError, UserError, OSError) as error:
                    result, action = self._failure(error, action), None
                result = await self._run_post_hooks(call, result, has_returned=action is not None)
        except StopTurn as stop:
            if result is NOT_RUN:
                result = Denied(str(stop), summary="blocked by a hook").result
            raise
        except Skipped as skipped:
            result, action = NOT_RUN._replace(text=str(skipped)), None
        except Exception as error:
            result, action = self._failure(error, action), None
        finally:
            if steering and result.outcome == "denied":
                steering.note_denial()
            elif steering and result.from_user:
                steering.note_answer()
            if not call.approved:
                result = result._replace(text=self.secrets.mask(result.text))
            event = finished(block, result, tools)
            if action and event.diff:  # its old lines may be ones that the model never saw
                secret = self.policy.hidden(Path(action.target)) or self.secrets.mask(event.diff) != event.diff
                event = event.replace(secret_diff=secret)
            emit(event)
        return event, action

    def offered(self, tools: Mapping[str, Tool]) -> list[Tool]:
        """Without those that could never run. A call of one still gets the reason."""
        usable = (tool for tool in tools.values() if self.has_person or not tool.needs_person)
        return [tool for tool in usable if not (tool.on_demand or self.policy.forbids(tool.name))]

    def _validate(self, call: Call, tools: Mapping[str, Tool]) -> Tool:
        if (tool := tools.get(call.name)) is None:
            offered = ", ".join(tool.name for tool in self.offered(tools))
            raise ToolError(f"There is no tool named {call.name}. The tools are: {offered}.")
        if tool.spec.kind != "external":  # its server checks its own, richer schemas
            check_arguments(call.arguments, tool)
        call.spec = tool.spec
        call.authorize = functools.partial(self._authorize_follow_up, call=call)
        return tool

    async def _refuse_masks(self, call: Call, action: Action) -> None:
        if action.kind in _CHANGING and "[masked:" in (given := str(call.arguments)):
            await asyncio.to_thread(self.secrets.refresh)
            if self.secrets.holds_mask(given):
                raise ToolError(
                    "This holds a [masked:…] in place of a secret, so it was not done. Leave that text alone."
                )

    def _checkpointed(self, action: Action, call: Call) -> contextlib.AbstractAsyncContextManager[None]:
        writes = action.kind == "write"
        if call.by_user or action.kind not in _CHANGING or (writes and self.policy.is_temporary(action.target)):
            return contextlib.nullcontext()
        return self.checkpointer.changing([action.target] if writes else call.edits)

    def _would_change(self, tool: Tool, action: Action) -> bool:
        """What plan mode would not let pass."""
        if tool.may_change or action.kind not in _CHANGING:
            return tool.may_change
        verdict = self.policy.judge(action, "plan")
        return verdict.decision == "deny" or verdict.once_only

    async def _authorize(self, tool: Tool, call: Call, action: Action, check_steering: Callable[[], None]) -> bool:
        """Raises Denied unless the call may run. True if the user has just said so on its card."""
        name = action.own_name or call.name
        hooks = await self._run_pre_hooks(name, call.arguments, call)
        if (typed := action.input) and typed.has_shell and typed.lines:  # a hook that guards commands sees these too
            as_command = await self._run_pre_hooks("bash", {"command": "\n".join(typed.lines)}, call)
            if typed.to_shell and typed.is_unclear and self.hooks.wanted("PreToolUse", "bash"):
                as_command = as_command._replace(permission="ask", message="it cannot see what the shell completes")
            hooks = as_command if as_command.permission == "ask" else hooks
        call.notes["hook_context"] = hooks.context
        # The call runs as it is judged, even if the sandbox is switched while it waits.
        sandbox = self.state.sandbox
        call.confined = sandbox and not action.leaves_sandbox
        judge = functools.partial(self._judge, action, sandbox, call.by_user, (*hooks.allows, *call.grants))
        # Judging a command may walk a large tree or ask git, and Ctrl-C must not wait for that.
        verdict = await asyncio.to_thread(judge) if action.kind in ("command", "input") else judge()
        diff = await tool.preview(call)
        waived = call.by_user or (hooks.permission == "allow" and verdict.grants)
        if hooks.permission != "ask" and (verdict.decision != "ask" or waived):
            call.approved = bool(waived) or verdict.by_rule or self.state.mode == "bypassPermissions"
            call.edits = verdict.edits
            return False
        async with self.approvals.prompt_lock:
            check_steering()
            if hooks.permission == "ask":
                reason = f"a hook asks: {hooks.message}" if hooks.message else "a hook asks"
                await self._ask(action, Verdict("ask", reason), diff, call, by_hook=True)
                return True
            return await self._ask_unless_granted(action, sandbox, diff, call)

    async def _run_pre_hooks(self, tool: str, arguments: Json, call: Call) -> HookResult:
        hooks = await self.hooks.run(
            "PreToolUse", tool, tool_name=tool, tool_input=arguments, tool_use_id=call.id, **call.agent
        )
        stop_if_asked(hooks)
        if hooks.block:
            raise Denied(f"a hook blocked this call.\n{hooks.block}", summary="blocked by a hook")
        return hooks

    async def _run_post_hooks(self, call: Call, result: ToolResult, has_returned: bool) -> ToolResult:
        about: Json = {"tool_name": call.name, "tool_input": call.arguments, "tool_use_id": call.id, **call.agent}
        said = [call.notes["hook_context"].strip()]

        async def run(event: HookEvent, **fields: object) -> None:
            stop_if_asked(hooks := await self.hooks.run(event, call.name, **about, **fields))
            said.extend((hooks.block, hooks.context))

        if has_returned:
            response = {"output": result.text, "outcome": result.outcome}
            await run("PostToolUse", tool_response=response, tool_output=without_remark(result.text, result.remark))
        if result.outcome not in ("ok", "denied"):
            await run("PostToolUseFailure", error=result.text, is_interrupt=False)
        if feedback := "\n".join(filter(None, said)):
            feedback = f"\n\n[From a hook]\n{clip(feedback, 10_000)}"
            return result._replace(text=clip(result.text, MAX_RESULT_CHARACTERS - len(feedback)) + feedback)
        return result

    async def _authorize_follow_up(self, action: Action, call: Call) -> None:
        sandbox = self.state.sandbox
        if self._judge(action, sandbox, allows=call.grants).decision == "ask":
            async with self.approvals.prompt_lock:
                await self._ask_unless_granted(
                    action, sandbox, "", Call(call.id, action.tool, {}, asker=call.asker, spec=call.spec)
                )

    def _judge(self, action: Action, sandbox: bool, by_user: bool = False, allows: Sequence[str] = ()) -> Verdict:
        action = action._replace(leaves_sandbox=action.leaves_sandbox and sandbox)
        mode = "bypassPermissions" if by_user else self.state.mode
        verdict = self.policy.judge(action, mode, [*self.state.grants, *allows], sandbox)
        if verdict.decision == "deny":
            raise Denied(verdict.reason)
        return verdict

    async def _ask_unless_granted(self, action: Action, sandbox: bool, diff: str, call: Call) -> bool:
        verdict = self._judge(action, sandbox, allows=call.grants)  # the card before this one may have granted it
        call.edits = verdict.edits
        return verdict.decision == "ask" and await self._ask(action, verdict, diff, call)

    async def _ask(self, action: Action, verdict: Verdict, diff: str, call: Call, by_hook: bool = False) -> bool:
        """False if the user chose the sandbox, which is no approval of the command itself."""
        if self.state.mode == "dontAsk" or not self.approvals.attended:
            why = "the mode is dontAsk" if self.approvals.attended else "nobody is there to give one"
            raise Denied(
                f"this needs an approval ({verdict.reason}) and {why}.",
                advice="Go on without it.",
                needs_rule=not (by_hook or verdict.once_only or (action.leaves_sandbox and self.state.sandbox)),
            )

        def passes_now() -> bool:
            with contextlib.suppress(Denied, UserError):
                return action.kind == "write" and not by_hook and self._judge(action, False).decision == "allow"
            return False

        card = approval_card(action, verdict, diff, call, self.project, call.spec)
        if action.kind == "command" and not (by_hook or call.confined or action.leaves_sandbox):
            card = card.replace(offers_sandbox=await asyncio.to_thread(self._would_pass_confined, action))
        answer = await self.approvals.ask(card, passes_now)
        if answer.choice == "sandbox" and card.offers_sandbox:
            self.emit(ev.SettingsChanged(sandbox=True))
            call.confined = True
            return False
        if answer.choice in ("no", "sandbox"):
            advice = f"Their reason: {answer.text}" if answer.text else "Do not try it another way; ask what they want."
            denied = Denied("the user said no.", advice=advice)
            denied.result = denied.result._replace(
                denial=f"You said no: {answer.text}" if answer.text else "You said no."
            )
            raise denied
        if answer.arguments is not None:
            if not call.arguments:
                raise Denied("the user changed a step that cannot be changed.")
            raise Rewritten(answer.arguments)
        if answer.choice == "always":
            for rule in verdict.grants:
                self.emit(ev.RuleGranted(rule))
        return True

    def _would_pass_confined(self, action: Action) -> bool:
        verdict = self.policy.judge(action, self.state.mode, self.state.grants, confined=True)
        return verdict.decision == "allow" and self.sandbox_fits()

    def _failure(self, error: Exception, action: Action | None) -> ToolResult:
        if isinstance(error, Denied):
            return error.result
        if not isinstance(error, ToolError | UserError | OSError):
            return ToolResult(f"The tool hit a bug in tui-agent: {describe_bug(error, 'a tool')}", "error")
        text = str(error)
        if isinstance(error, ToolError) and error.excerpt and action:
            reading = Action("read_file", "read", action.target)
            if self.policy.judge(reading, self.state.mode, self.state.grants).decision == "allow":
                text += f"\n{error.excerpt}"
        return ToolResult(text, "error")
