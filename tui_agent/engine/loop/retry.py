"""Gets one whole reply from the model. This is the one retry loop, whatever the provider."""

from __future__ import annotations

import asyncio
import random

from tui_agent.engine import events as ev
from tui_agent.engine.history.messages import text_in
from tui_agent.engine.model import Attempt, Model, ModelError, Reply, Request

FIRST_DELAY = 0.5
LONGEST_DELAY = 15.0
LONGEST_RETRY_AFTER = 300.0


async def request_reply(model: Model, request: Request, emit: ev.Emit) -> Reply:
    """If it is cancelled or gives up, the most that any attempt had brought is emitted as an interrupted message."""
    attempts: list[Attempt] = []
    try:
        while True:
            attempts.append(model.attempt(request))
            try:
                return await _run(model, request, attempts[-1], emit)
            except ModelError as error:
                if not _is_retryable(error) or len(attempts) >= error.attempts:
                    raise
                backoff = min(LONGEST_DELAY, FIRST_DELAY * 2 ** (len(attempts) - 1)) * random.uniform(0.8, 1)
                delay = max(backoff, error.retry_after or 0)
                emit(ev.Retrying(str(error), len(attempts), error.attempts, delay))
            await asyncio.sleep(delay)
    except BaseException:
        if partials := [partial for attempt in attempts if (partial := attempt.partial())]:
            longest = max(partials, key=lambda partial: sum(len(text_in(block)) for block in partial["content"]))
            emit(ev.AssistantMessage(longest, interrupted=True))
        raise


def _is_retryable(error: ModelError) -> bool:
    return error.fault in ("transient", "timeout") and (error.retry_after or 0) <= LONGEST_RETRY_AFTER


async def _run(model: Model, request: Request, attempt: Attempt, emit: ev.Emit) -> Reply:
    reply = None
    try:
        return (reply := await attempt.run(emit))
    finally:
        if attempt.usage or reply:  # a reply whose tokens were not counted has no known price
            dollars = model.price(request.model, attempt.usage, request.provider) if attempt.usage else None
            emit(ev.UsageRecorded(request.model, attempt.usage, dollars))
