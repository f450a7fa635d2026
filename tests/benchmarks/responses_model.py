"""The scripted server for Codex, which speaks only OpenAI's Responses API. It checks no history."""

from __future__ import annotations

import json
from collections.abc import Iterator

from tests.support.model import Handler, Json, Model, Reply, Request


class _ResponsesHandler(Handler):
    endpoint = "/v1/responses"
    delta_types = ("response.output_text.delta",)

    def events(self, reply: Reply, body: Json) -> Iterator[Json]:
        response = {"id": f"resp_{len(self.server.requests)}", "object": "response", "model": body["model"]}
        yield {"type": "response.created", "response": response}
        for index, block in enumerate(reply.blocks):
            place = {"output_index": index}
            item = {"id": f"{response['id']}_{index}"}
            if block["type"] == "tool_use":
                item |= {"type": "function_call", "call_id": block["id"], "name": block["name"]}
                item["arguments"] = json.dumps(block["input"])
            else:
                item |= {"type": "message", "role": "assistant", "content": []}
                yield {"type": "response.output_item.added", **place, "item": item}
                for start in range(0, len(block["text"]), reply.chunk):
                    piece = block["text"][start : start + reply.chunk]
                    yield {
                        "type": self.delta_types[0],
                        **place,
                        "item_id": item["id"],
                        "content_index": 0,
                        "delta": piece,
                    }
                item["content"] = [{"type": "output_text", "text": block["text"]}]
            yield {"type": "response.output_item.done", **place, "item": item}
        usage = {**reply.usage, "total_tokens": sum(reply.usage.values())}
        yield {"type": "response.completed", "response": {**response, "status": "completed", "usage": usage}}


class ResponsesModel(Model):
    handler = _ResponsesHandler

    def answer(self, request: Request) -> Reply:
        """The latest result is put where `Request.last_result` looks for it."""
        outputs = [item["output"] for item in request.body["input"] if item.get("type") == "function_call_output"]
        results = [{"type": "tool_result", "content": output} for output in outputs[-1:]]
        request.body["messages"] = [{"role": "user", "content": results}] if results else []
        return self.next_reply(request)
