"""The scripted server, in OpenAI's two formats as well. It is as strict as their strictest providers.

A request's `body` is in the Messages API's form whatever it came in, so that the same checks and scripts hold.
"""

import itertools
import json

from tests.support.model import Handler, Model, text

_ids = itertools.count(1)
PATHS = {"anthropic": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}


def tables(url):
    """Providers by the names of their formats, for config.toml."""
    return "".join(f'[providers.{api}]\napi = "{api}"\nbase_url = "{url}/v1"\nmodel = "m"\n' for api in list(PATHS)[1:])


def _cut(whole, reply):
    return [whole[start : start + reply.chunk] for start in range(0, len(whole), reply.chunk)]


def _blocks(content):
    if isinstance(content, str):
        return [text(content)]
    return [
        text(part["text"]) if "text" in part else {"type": "image", "url": part["image_url"]} for part in content or ()
    ]


def _call(call_id, function, longest_id):
    assert 0 < len(call_id) <= longest_id, "a call's id is too long"
    return {"type": "tool_use", "id": call_id, "name": function["name"], "input": json.loads(function["arguments"])}


def _result(call_id, content):
    return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": content}]}


def _seal(body, item_id):
    return f"{body['model']} sealed {item_id}"


def read_chat(body):
    for message in body["messages"]:
        assert set(message) <= {
            "role",
            "content",
            "tool_calls",
            "tool_call_id",
            "reasoning_content",
            "reasoning",
            "reasoning_details",
        }
        if message["role"] == "tool":
            assert isinstance(message["content"], str), "a tool message holds only text"
            yield _result(message["tool_call_id"], message["content"])
        elif message["role"] != "system":
            calls = [_call(each["id"], each["function"], 40) for each in message.get("tool_calls", ())]
            yield {"role": message["role"], "content": _blocks(message["content"]) + calls}


def read_responses(body):
    """An item's id is `r1.2` for the third of a response; `r1.2+` if reasoning came before it."""
    assert body["store"] is False and all(tool["strict"] is False for tool in body.get("tools", ()))
    items = body["input"]
    for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
        response, _, place = item.get("id", ".").rstrip("+").partition(".")
        if item.get("id", "").endswith("+"):
            assert before.get("id", "").rstrip("+") == f"{response}.{int(place) - 1}", "an item lacks its reasoning"
        if item["type"] == "reasoning" and place:
            assert item["encrypted_content"] == _seal(body, item["id"]), "the reasoning is another model's"
            assert after.get("id") == f"{response}.{int(place) + 1}+", "reasoning lacks the item that followed it"
        elif item["type"] == "function_call":
            yield {"role": "assistant", "content": [_call(item["call_id"], item, 64)]}
        elif item["type"] == "function_call_output":
            yield _result(
                item["call_id"], item["output"] if isinstance(item["output"], str) else _blocks(item["output"])
            )
        elif item["type"] == "message":
            yield {"role": item["role"], "content": _blocks(item["content"])}


def chunk(delta, finish=None):
    return {"id": "chat-1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def chat_events(reply, body):
    yield chunk({"role": "assistant"})
    for index, block in enumerate(reply.blocks):
        if block["type"] == "tool_use":
            yield chunk({"tool_calls": [{"index": index, "id": block["id"], "function": {"name": block["name"]}}]})
            for piece in _cut(json.dumps(block["input"]), reply):
                yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        else:
            field = "content" if block["type"] == "text" else "reasoning_content"
            yield from (chunk({field: piece}) for piece in _cut(block[block["type"]], reply))
    yield chunk({}, {"max_tokens": "length", "refusal": "content_filter"}.get(reply.stop_reason, "stop"))
    total, details, output = _usage(reply)
    yield {
        "choices": [],
        "usage": {"prompt_tokens": total, "prompt_tokens_details": details, "completion_tokens": output},
    }
    yield "[DONE]"


def responses_events(reply, body):
    response, follows_reasoning = f"r{next(_ids)}", False
    yield {"type": "response.created", "response": {"id": response}}
    for index, block in enumerate(reply.blocks):
        item = {"id": f"{response}.{index}{'+' * follows_reasoning}"}
        if block["type"] == "tool_use":
            kind, whole = "function_call_arguments", json.dumps(block["input"])
            item |= {"type": "function_call", "call_id": block["id"], "name": block["name"]}
            rest = {"arguments": whole, "status": "completed"}
        elif block["type"] == "text":
            kind, whole = "output_text", block["text"]
            item |= {"type": "message", "role": "assistant", "phase": "commentary"}
            rest = {"content": [{"type": "output_text", "text": whole, "annotations": []}], "status": "completed"}
        else:
            kind, whole, follows_reasoning = "reasoning_summary_text", block["thinking"], True
            item |= {"type": "reasoning"}
            rest = {"summary": [{"type": "summary_text", "text": whole}], "encrypted_content": _seal(body, item["id"])}
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        for piece in _cut(whole, reply):
            yield {"type": f"response.{kind}.delta", "output_index": index, "item_id": item["id"], "delta": piece}
        yield {"type": "response.output_item.done", "output_index": index, "item": item | rest}
    total, details, output = _usage(reply)
    ending = {"usage": {"input_tokens": total, "input_tokens_details": details, "output_tokens": output}}
    if reason := {"max_tokens": "max_output_tokens", "refusal": "content_filter"}.get(reply.stop_reason):
        yield {"type": "response.incomplete", "response": {**ending, "incomplete_details": {"reason": reason}}}
    else:
        yield {"type": "response.completed", "response": ending}


def _usage(reply):
    cached = reply.usage.get("cache_read_input_tokens", 0)
    return reply.usage["input_tokens"] + cached, {"cached_tokens": cached}, reply.usage["output_tokens"]


FORMATS = {"chat": (read_chat, chat_events), "responses": (read_responses, responses_events)}


class _Handler(Handler):
    def read(self, path, wire):
        self.api = next((api for api in self.server.apis if path.endswith(PATHS[api])), None)
        if self.api not in FORMATS:
            return wire if self.api else None
        try:
            return {**wire, "messages": list(FORMATS[self.api][0](wire))}
        except (AssertionError, LookupError, ValueError) as error:
            self.server.violations.append(f"{self.api}: {error!r}")
            return {"messages": []}

    def events(self, reply, body):
        return FORMATS[self.api][1](reply, body) if self.api in FORMATS else super().events(reply, body)

    def is_delta(self, event):
        return event != "[DONE]" and (bool(event.get("choices")) or event.get("type", "").endswith("delta"))


class AnyModel(Model):
    handler = _Handler
    apis = tuple(PATHS)
