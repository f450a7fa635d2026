"""Gets one whole reply from the model, through the one retry loop."""

from __future__ import annotations

import asyncio
import random

from tui_agent.engine import events as ev
from tui_agent.engine.history.messages import words_in
from tui_agent.engine.loop.assembly import Assembly, Reply
from tui_agent.engine.model import Model, ModelError, Request

FIRST_DELAY = 0.5
LONGEST_DELAY = 15.0
LONGEST_RETRY_AFTER = 300.0


async def ask(model: Model, request: Request, emit: ev.Emit) -> Reply:
    """If it is cancelled or gives up, the most that any attempt had brought is emitted as an interrupted message."""
    attempts: list[Assembly] = []
    try:
        while True:
            attempts.append(Assembly(request.model))
            try:
                return await _attempt(model, request, attempts[-1], emit)
            except ModelError as error:
                if not _may_pass(error) or len(attempts) >= error.attempts:
                    raise
                backoff = min(LONGEST_DELAY, FIRST_DELAY * 2 ** (len(attempts) - 1)) * random.uniform(0.8, 1)
                delay = max(backoff, error.retry_after or 0)
                emit(ev.Retrying(str(error), len(attempts), error.attempts, delay))
            await asyncio.sleep(delay)
    except BaseException:
        if partials := [partial for attempt in attempts if (partial := attempt.partial())]:
            most = max(partials, key=lambda partial: sum(len(words_in(block)) for block in partial["content"]))
            emit(ev.AssistantMessage(most, interrupted=True))
        raise


def _may_pass(error: ModelError) -> bool:
    return error.fault in ("transient", "timeout") and (error.retry_after or 0) <= LONGEST_RETRY_AFTER


async def _attempt(model: Model, request: Request, assembly: Assembly, emit: ev.Emit) -> Reply:
    try:
        await model.stream(request, lambda event: emit(assembly.feed(event)))
    finally:
        if assembly.usage:
            emit(ev.Spent(request.model, assembly.usage, model.price(request.model, assembly.usage)))
    return assembly.finish(request.history.call_ids)
