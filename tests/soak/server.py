"""The soak's model: plays a round's replies, and then names the latest message that it has heard."""

import itertools
import re
import threading
from collections import Counter

from tests.support.model import Reply, text, violation
from tests.support.openai_model import PATHS, AnyModel, chat_events

MESSAGE = re.compile(r"\bm\d{4}\b")
SUMMARY = re.compile(r"Summary (\d+)\.")


class SoakModel(AnyModel):
    def __init__(self):
        super().__init__()
        self.heard = set()
        self.tally = Counter()
        self.replied = 0  # in this round
        self._summary_numbers = itertools.count(1)
        self._turn_to_answer = threading.Lock()  # a cancelled request can arrive beside the next one

    def begin(self, replies):
        with self._turn_to_answer:
            self.script, self.replied = list(replies), 0

    def answer(self, request):
        with self._turn_to_answer:
            if violation(request.body):
                return super().answer(request)
            if not request.body.get("tools"):
                return Reply([text(f"Summary {next(self._summary_numbers)}.")], chunk=2, pace=0.01)
            self.requests.append(request)
            messages = MESSAGE.findall(request.history().replace("\\n", " "))
            self.heard.update(messages)
            self.replied += 1
            if self.script:
                reply = self.script.pop(0)
                if reply.fault or reply.status != 200:
                    self.tally[f"fault {reply.fault or reply.status}"] += 1
                if reply.fault and request.path == PATHS["chat"]:  # its last three events follow a whole reply
                    reply.fault_after = min(reply.fault_after, len(list(chat_events(reply, request.body))) - 3)
                return reply
            return Reply([text(f"Finished-{max(messages, default='').upper()}")], chunk=4, pace=0.002)
