"""What the model and the user will do in each round. The seed alone decides it, whatever the timing turns out to be."""

import itertools
import random
from dataclasses import dataclass, field

from tests.support.model import Reply, call, text, thinking

ENDINGS = ("kill -9", "hang-up", "SIGTERM", "kill the host")
HARMLESS = ("kill -9", "hang-up", "stall", "second screen")  # the turn goes on
FAULTS = ("drop", "stall", "error", "end", "529")
UPSETS = ("ctrl-c", "ctrl-b", *ENDINGS, "stall", "second screen")
FOREVER = 600  # seconds
_ANSWERS = ("y\r", "n\r", "a\r", "\x1b[17~", "n not now\r", "yes\r", "\x1b[19~", "always\r")
_WINDOW_NEARLY_FULL = {"input_tokens": 190_000, "output_tokens": 10}
_OVERFLOW = ("invalid_request_error", "prompt is too long: 210000 tokens > 200000 maximum")


@dataclass
class Work:
    """One tool call, whose name is in its command or path."""

    name: str
    block: dict
    files: dict[str, str]
    code: int = 0
    answer: str = ""  # the keys for its card, if it must ask
    cut_off: bool = False  # its reply never arrives whole


@dataclass
class Act:
    """Something that the user does, `delay` seconds after the cue."""

    kind: str
    cue: tuple[str, object]  # ("reply", its place in the round), ("ran", a name) or ("answered", a name)
    delay: float
    again: float | None = None  # seconds until a second Ctrl-C, or a second ending while the app starts


@dataclass
class Round:
    replies: list[Reply] = field(default_factory=list)
    works: list[Work] = field(default_factory=list)
    acts: list[Act] = field(default_factory=list)
    compact_first: bool = False


class Planner:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._names = (f"w{number:04d}" for number in itertools.count(1))
        self._upsets = self._deck(*UPSETS, "ctrl-c", "ctrl-c", "second screen", *[None] * 3)
        self._troubles = self._deck(*FAULTS, "overflow", "full", "/compact", *[None] * 4)
        self._kinds = self._deck("ask", "ask to edit", *["edit"] * 2, *["background"] * 4, *["foreground"] * 5)
        self._answers = self._deck(*_ANSWERS)

    def _deck(self, *cards):
        """Dealt without replacement, so that a short run meets every card too."""
        while True:
            yield from self._random.sample(cards, len(cards))

    def _chance(self, share):
        return self._random.random() < share

    def _instant(self):
        """From 0.5 ms to 0.25 s, with most of them where the races are."""
        return 0.0005 * 500 ** self._random.random()

    def round(self):
        plan, pick = Round(), self._random
        upset, trouble = next(self._upsets), next(self._troubles)
        for _ in range(pick.randint(1, 2)):
            works = [self._work(next(self._kinds)) for _ in range(pick.randint(1, 2))]
            plan.replies.append(self._reply(plan, works))
        if trouble == "full":
            plan.replies[0].usage = _WINDOW_NEARLY_FULL
        elif trouble == "/compact":
            # Ctrl-C would return the command to the input, where it would take the next message for its focus.
            plan.compact_first, upset = True, "kill -9" if upset == "ctrl-c" else upset
        elif trouble:
            plan.replies.insert(pick.randrange(len(plan.replies) + 1), self._fault(plan, trouble))
        if upset:
            self._upset(plan, upset)
        if upset == "ctrl-c" and self._chance(0.15):
            plan.acts.append(Act(pick.choice(ENDINGS), self._cue(plan), self._instant()))
        for _ in range(pick.randint(0, 2)):
            plan.acts.append(Act("message", self._cue(plan), self._instant()))
        return plan

    def _upset(self, plan, kind):
        cue, delay = self._cue(plan), self._instant()
        if kind not in HARMLESS and self._chance(
            0.8 if kind == "ctrl-b" else 0.3
        ):  # in a command that nothing else would end
            endless = self._command(FOREVER)
            plan.replies.append(self._reply(plan, [endless]))
            cue = ("ran", endless.name)
        if kind == "second screen":  # with a card for both to answer
            plan.replies.append(self._reply(plan, [self._work("ask")]))
            cue = ("reply", self._random.randrange(len(plan.replies)))
        if self._chance(0.6):
            plan.acts.append(Act("message", cue, delay * self._random.random()))
        plan.acts.append(Act(kind, cue, delay, self._random.uniform(0, 0.6) if self._chance(0.2) else None))

    def _cue(self, plan):
        cues = [("reply", place) for place in range(len(plan.replies) + 1)]
        cues += [("answered", work.name) for work in plan.works if work.answer]
        return self._random.choice(cues)

    def _reply(self, plan, works):
        plan.works += works
        blocks = [thinking("Which step is next?")] * self._chance(0.3) + [text("On it.")] * self._chance(0.6)
        return Reply([*blocks, *(work.block for work in works)], chunk=16, pace=self._random.choice((0, 0, 0.004)))

    def _fault(self, plan, kind):
        if kind == "529":
            return Reply(status=529)
        if kind == "overflow":
            return Reply(status=400, error=_OVERFLOW)
        work = self._command(0)
        work.cut_off = True
        plan.works.append(work)
        # Events 0 to 3 open the message and carry the text; 4 opens the call, 5 to 10 carry it and 11 closes it.
        after = self._random.choice((5, 8, 10, 11) if kind == "end" else (2, 4, 8, 11, 12))
        return Reply([text("Next."), work.block], chunk=6, fault=kind, fault_after=after)

    def _work(self, kind):
        if kind == "background":
            return self._command(self._random.choice((0, 0.01, 0.05, 0.3, 1, 2, FOREVER)), run_in_background=True)
        if kind == "foreground":
            return self._command(self._random.choice((0, 0, 0.02, 0.1)))
        if kind == "ask":
            return self._command(0.02, next(self._answers), run_in_background=self._chance(0.3))
        name = next(self._names)
        # "Always" would let every later edit pass, those meant to be denied too.
        answer = self._random.choice(("y\r", "n\r")) if kind == "ask to edit" else ""
        path = f"{'asked' if answer else 'free'}/{name}.txt"
        block = call("edit_file", path=path, old_text="edits:", new_text="edits:+")
        return Work(name, block, {path: "edits:\n"}, answer=answer)

    def _command(self, seconds, answer="", **more):
        name, code = next(self._names), self._random.choice((0, 0, 1, 3, 42))
        lines = [f"echo {name} >> ../runs", "echo working"]
        if seconds == FOREVER and self._chance(0.3):
            lines.append(f"setsid sleep {FOREVER} &")
        if seconds == FOREVER and self._chance(0.1):
            lines.append("trap '' TERM")
        if self._chance(0.15):
            lines.append(f"sleep {FOREVER} &")
        script = "\n".join([*lines, f"sleep {seconds}", f"exit {code}\n"])
        command = f"sh {name}.sh" if answer else f"sh free.sh {name}"
        return Work(name, call("bash", command=command, **more), {f"{name}.sh": script}, code, answer)
