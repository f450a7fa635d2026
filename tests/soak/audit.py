"""Judges a finished session by what the model was sent and what ran. Each check yields its faults."""

import re
from collections import Counter

from tests.soak.server import MESSAGE, SUMMARY

_NOTIFICATION = re.compile(r"<task_notification>\s*<task_id>(\w+)")
_ENDING = re.compile(r"<task_id>(\w+).*?<status>(\w+).*?<exit_code>(\d*).*?<command>.*?(w\d{4})", re.S)
_STARTED = re.compile(r"\[Background task (\w+) started\]")
_NOT_RUN = re.compile(r"^Permission denied|^Not run|before (it|this call) ran")
# OpenAI's formats have no mark for an error.
_FAILED = re.compile(r"^Cancelled|interrupted|was cut off|may have had effects", re.I)


def _said(messages):
    blocks = (block for message in messages if message["role"] == "user" for block in message["content"])
    return [block["text"] for block in blocks if block["type"] == "text"]


def _length(request):
    """Alike in every format, though they join and leave out blocks in their own ways."""
    return len(request.results()), sum(len("".join(block.get("text", "").split())) for block in request.blocks())


class Hearing:
    """The requests in the order of the conversation, which a cancelled request may not have arrived in."""

    def __init__(self, requests):
        self.requests = sorted(requests, key=lambda request: (self.era(request), _length(request)))
        self.results = {
            result["tool_use_id"]: result for request in reversed(self.requests) for result in request.results()
        }
        self.texts = {words for request in requests for words in _said(request.body["messages"])}

    @staticmethod
    def era(request):
        """The number of the summary that it begins with."""
        found = SUMMARY.search("\n".join(_said(request.body["messages"][:1])))
        return int(found[1]) if found else 0

    def times(self, pattern, may_be_restated=False):
        """How often each name was put into the history, and the names that left it other than by compaction."""
        added, vanished = Counter(), set()
        before, answered, era = Counter(), set(), 0
        for request in self.requests:
            messages = request.body["messages"]
            now = Counter(pattern.findall("\n".join(_said(messages))))
            added += now - before
            if self.era(request) == era:
                vanished.update(before - now)
            elif not may_be_restated:  # a compaction may keep only what the model has yet to answer
                added.update(answered & set(now))
            answered = set(pattern.findall("\n".join(_said(messages[:-1]))))
            before, era = now, self.era(request)
        return added, vanished

    def announced_tasks(self):
        return {found[1] for result in self.results.values() if (found := _STARTED.match(result["content"]))}

    def returned_messages(self):
        """Those that Ctrl-C put back in the input, as they then share a prompt with the next one."""
        return sum(len(MESSAGE.findall(words)[1:]) for words in self.texts)


def messages(hearing, accepted):
    added, vanished = hearing.times(MESSAGE, may_be_restated=True)
    for name in sorted(accepted - set(added) | vanished):
        yield f"lost message: {name}"
    for name in sorted(name for name, count in added.items() if count > 1):
        yield f"repeated message: {name} was heard {added[name]} times"


def notifications(hearing, tasks, works):
    added, vanished = hearing.times(_NOTIFICATION)
    for task in sorted({*tasks, *hearing.announced_tasks(), *added}):
        if not added[task] or task in vanished:
            yield f"lost notification: {task}"
        elif added[task] > 1:
            yield f"repeated notification: {task} was heard {added[task]} times"
    codes = {work.name: work.code for work in works}
    for task, status, code, name in (found.groups() for words in hearing.texts if (found := _ENDING.search(words))):
        if status != "stopped" and (status, code) != ("failed" if codes[name] else "completed", str(codes[name])):
            yield f"false notification: {task} is {status} with exit code {code!r}, but {name} exits with {codes[name]}"


def commands(hearing, works, runs, approved):
    for work in works:
        count, result = runs[work.name], hearing.results.get(work.block["id"])
        if count > 1:
            yield f"run twice: {work.name} ran {count} times"
        if count and work.answer and work.name not in approved:
            yield f"run without approval: {work.name}, whose answer is {work.answer!r}"
        if count and work.cut_off:
            yield f"run from an unfinished reply: {work.name}"
        told = result["content"] if result else ""
        if count and _NOT_RUN.search(told):
            yield f"false result: {work.name} ran, but the model was told {told!r}"
        if told and not count and not any(pattern.search(told) for pattern in (_NOT_RUN, _FAILED, _STARTED)):
            yield f"false result: {work.name} never ran, but the model was told {told!r}"
