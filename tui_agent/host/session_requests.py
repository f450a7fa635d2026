"""Answers the requests that are about the open session."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import os
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from tui_agent.engine import events as ev
from tui_agent.engine import prompts
from tui_agent.engine.history.messages import encode, size_of, text_block
from tui_agent.engine.loop.compaction import COMPACT_AT
from tui_agent.engine.model import ModelError
from tui_agent.engine.session.export import as_markdown
from tui_agent.engine.session.session import Session
from tui_agent.errors import UserError
from tui_agent.host.history import history_page
from tui_agent.protocol import requests as rq
from tui_agent.protocol.replies import ContextUsage, RestorePreview, TurnInfo
from tui_agent.protocol.values import Extension, FileDiff, RevertPlan, Review, ReviewScope, Rule, ServerState
from tui_agent.settings.claude_code import existing_folder
from tui_agent.settings.schema import checked_agents
from tui_agent.system.text import Json, clean, counted, one_line

MAX_NAME_CHARACTERS = 100


class SessionRequests:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._state = session.state
        self._deps = session.dependencies
        self._plans: dict[str, RevertPlan] = {}  # the latest preview, by its turn; "" for a redo

    def handle(self, request: rq.SessionRequest[Any]) -> Any:
        """Returns the reply, or a coroutine that gives it."""
        session, state, deps = self._session, self._state, self._deps
        match request:
            case rq.ReadTail(key, characters):
                return session.tasks.tail(key, characters)
            case rq.ReadTaskAddress(task_id):
                return session.tasks.address(task_id)
            case rq.SendPrompt(id=prompt_id) if session.queue.has_taken(prompt_id):
                session.send_queue()
            case rq.SendPrompt(text, attachments, dropped, typed, prompt_id):
                names = [clean(attachment.name) for attachment in attachments if attachment.name]
                session.queue.say(
                    text, list(map(_block_of, attachments)), names, dropped=dropped, typed=typed, prompt_id=prompt_id
                )
            case rq.RunCommand(text):
                session.queue.submit(text, "shell")
            case rq.StartTerminal(command):
                return session.commands.start_terminal(command)
            case rq.HoldWakeUps(held):
                session.hold_wake_ups(held)
            case rq.SendQueue():
                session.send_queue()
            case rq.TakeBackPrompt():
                session.queue.take_back(1)
            case rq.AnswerCard(answer):
                return session.approvals.answer(answer)
            case rq.WaitUntilIdle():
                return session.idle()
            case rq.ChangeSettings(mode, model, effort, sandbox, provider):
                if model:
                    session.use_model(model, provider)
                if (mode, effort) != (None, None):
                    session.emit(ev.SettingsChanged(mode, effort=effort))
                    session.approvals.reconsider()
                return None if sandbox is None else session.set_sandbox(sandbox)
            case rq.Rename(name):
                session.emit(ev.Renamed(one_line(clean(name), MAX_NAME_CHARACTERS)))
            case rq.ReadHistory(start):
                return history_page(state.conversation.log, start, session.tools)
            case rq.ListTurns():
                return [TurnInfo(turn.id, turn.text, bool(turn.spans)) for turn in session.undo.turns()]
            case rq.GetTurnChanges(turn):
                return session.undo.stats(turn)
            case rq.GetReview(scope):
                return self._review(scope)
            case rq.RevertChange(scope, file, hunk):
                return session.undo.revert(scope, file, hunk)
            case rq.PreviewUndo(turn):
                return self._preview(turn)
            case rq.PreviewRedo():
                return self._preview("")
            case rq.Undo(turn, files, conversation, overwrite):
                return session.undo.rewind(turn, self._previewed(turn) if files else None, conversation, overwrite)
            case rq.Redo(overwrite):
                return session.undo.redo(self._previewed(""), overwrite)
            case rq.Export(name):
                return self._export(name)
            case rq.MoveToBackground():
                return session.subagents.move_to_background() or session.tasks.move_to_background()
            case rq.RerunTask(task_id):
                if (task := session.tasks.info(task_id)).is_agent:
                    raise UserError("A subagent cannot be run again from here. Ask the model for it.")
                return session.commands.start_task(task.command, description=task.name, cwd=task.folder, tty=task.tty)
            case rq.StopTask(task_id):
                return session.tasks.stop(task_id, by_user=True)
            case rq.ReadTaskLog(task_id):
                return asyncio.to_thread(session.tasks.read_log, task_id)
            case rq.ReadTaskErrors(task_id):
                return session.tasks.error_lines(task_id)
            case rq.MarkTaskSeen(task_id):
                if task_id not in state.seen_tasks:
                    session.emit(ev.TaskSeen(task_id))
            case rq.AddSchedule(line, reserved):
                return session.scheduler.add(line, reserved).id
            case rq.RunSchedule(schedule_id):
                return session.scheduler.run(schedule_id)
            case rq.Dismiss(panel_id) if panel_id in state.schedules:
                session.scheduler.remove(panel_id)
            case rq.Dismiss(panel_id):
                session.emit(ev.PanelDismissed(panel_id))
            case rq.GetContextWindow():
                return deps.model.context_window(state.model, state.provider)
            case rq.GetContextUsage():
                return self._context_usage()
            case rq.GetUsage():
                return dict(state.usage_by_model)
            case rq.ListEfforts():
                return deps.model.efforts(state.model, state.provider)
            case rq.ListEveryModel():
                return self._every_model()
            case rq.ListCommands():
                return deps.guidance.commands()
            case rq.ListExtensions(kind):
                return self._extensions(kind)
            case rq.AddAgents(agents):
                deps.guidance.add_agents(checked_agents(agents))
            case rq.AddFolder(path):
                folder = str(existing_folder(path, deps.project, "/add-dir"))
                deps.add_folder(folder)
                session.emit(ev.FolderAdded(folder))
                return folder
            case rq.SignIn(server):
                if not deps.servers:
                    raise UserError("There are no MCP servers. See `tui-agent mcp add --help`.")
                return deps.servers.sign_in(server, lambda text: session.recorder.publish(ev.Notice(text)))
            case rq.HasCommand(name):
                return deps.guidance.expand(name, "") is not None
            case rq.ListTools():
                return [tool.name for tool in session.gate.offered(session.tools)]
            case rq.ListServers(wait):
                return self._servers(wait)
            case rq.ListRules():
                return [*(Rule("allow", grant, "session") for grant in state.grants), *deps.policy.rules]
            case rq.LoadGuidance():
                return self._load_guidance()
            case rq.PruneStorage():
                return deps.prune()
            case _:
                raise NotImplementedError(type(request).__name__)
        return None

    def replace_rule(self, rule: Rule, saved: Rule | None) -> None:
        """Takes a rule out of the session, and puts in its saved copy, if any."""
        rules, limits = self._deps.policy.rules, self._state.limits
        if saved:
            rules.append(saved)
        if rule.source == "session":
            self._session.emit(ev.RuleGranted(rule.text, revoked=True))
        elif rule in rules:
            rules.remove(rule)
        if not saved and rule.source == "flag" and limits:
            self._session.emit(limits.replace(denied=[text for text in limits.denied if text != rule.text]))

    def _extensions(self, kind: str) -> list[Extension]:
        guidance, hooks = self._deps.guidance, self._deps.hooks
        if kind == "agents":
            return [Extension(each.name, each.description, each.source) for each in guidance.agents().values()]
        return guidance.skills() if kind == "skills" else hooks.listed() if hooks else []

    async def _review(self, scope: ReviewScope) -> Review:
        review, deps = await self._session.undo.review(scope), self._deps

        def marked() -> Iterator[FileDiff]:
            deps.secrets.refresh()
            for file in review.files:
                text = "".join(hunk.text for hunk in file.hunks)
                yield file._replace(
                    secret=deps.policy.hidden(deps.project / file.path) or deps.secrets.mask(text) != text
                )

        return review._replace(files=await asyncio.to_thread(tuple, marked()))

    async def _preview(self, turn: str) -> RestorePreview:
        undo, self._plans = self._session.undo, {}
        self._plans[turn] = plan = await (undo.plan(turn) if turn else undo.plan_redo())
        warnings = plan.warnings
        later = 0 if turn else sum(bool(each.prompts) for each in self._state.turns_since_undo())
        if later:
            aside = f"This sets aside the {counted(later, 'turn')} since the undo. A later /redo brings that work back."
            warnings = (aside, *warnings)
        only_a_revert = not turn and bool(self._state.redo[-1].reverted) and not self._state.turns_since_undo()
        return RestorePreview(plan.files, plan.diff, plan.left_out, warnings, only_a_revert)

    def _previewed(self, turn: str) -> RevertPlan:
        if turn not in self._plans:
            raise UserError("Files are restored only after a preview. Try again.")
        return self._plans[turn]

    def _export(self, name: str) -> str:
        session = self._session
        name = name or f"session-{session.id[:8]}-{time.strftime('%H%M%S')}.md"
        path = self._deps.project / os.path.expanduser(name)
        text = as_markdown(
            session.id, self._state.conversation.log, session.tasks.background(), self._deps.policy.hidden
        )
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                path.unlink(missing_ok=True)  # half an export would pass for a whole one
            raise UserError(f"Cannot write {path}: {error.strerror}. Give /export another name.") from error
        return str(path)

    async def _context_usage(self) -> ContextUsage:
        state = self._state
        window = await self._deps.model.context_window(state.model, state.provider)
        sizes: Counter[str] = Counter()
        if prepared := state.prepared:
            sizes.update({"System prompt": len(prepared.system), "Tool definitions": len(encode(prepared.tools))})
        tool_names: dict[str, str] = {}
        for message in state.conversation.history.messages:
            for block in message["content"]:
                if block["type"] == "tool_use":
                    tool_names[block["id"]] = block["name"]
                if tool := tool_names.get(block.get("id") or block.get("tool_use_id")):
                    sizes[f"Calls of {tool}"] += size_of(block)
                elif message["role"] == "user":
                    sizes["Your messages"] += size_of(block)
                else:
                    sizes["Replies" if block["type"] == "text" else "Thinking"] += size_of(block)
        shares = tuple((part, size / max(1, sizes.total())) for part, size in sizes.most_common())
        return ContextUsage(state.context_tokens, window, COMPACT_AT, shares)

    async def _every_model(self) -> dict[str, list[str]]:
        model = self._deps.model

        async def names(provider: str) -> list[str]:
            with contextlib.suppress(ModelError, UserError):  # many servers list none
                return await model.models(provider)
            return []

        providers = list(dict.fromkeys([self._state.provider, *model.providers()]))
        return dict(zip(providers, await asyncio.gather(*map(names, providers)), strict=True))

    async def _servers(self, wait: bool) -> list[ServerState]:
        if not (servers := self._deps.servers):
            return []
        if wait:
            await servers.tools()
        return servers.states()

    async def _load_guidance(self) -> None:
        await asyncio.to_thread(self._deps.guidance.system_text)
        self._session.preparation.report_guidance_problems()


def _block_of(attachment: rq.Attachment) -> Json:
    if attachment.image:
        from tui_agent.system.images import from_base64

        return from_base64(attachment.image, "An image").block
    return text_block(
        clean(prompts.attachment(attachment.name, attachment.text) if attachment.name else attachment.text)
    )
