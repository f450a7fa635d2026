"""Plays planned rounds at the real app's keyboard, knowing only what a person could see."""

import itertools
import os
import re
import signal
import subprocess
import time
from collections import Counter

from tests.soak.plan import ENDINGS
from tests.support.app import ARMED, BACKSPACE, CTRL_B, CTRL_C, CTRL_D, EMPTY, ENTER, F6, F8, App
from tests.support.hosts import live_hosts
from tests.support.launching import MODEL

PATIENCE = 40  # seconds
_FLAGS = ("--allowedTools", "bash(sh free.sh *)", "--allowedTools", "edit_file(free/**)")
_STATUSES = {"kill -9": -9, "hang-up": 129, "SIGTERM": 143}
_CARD = re.compile(r"^╭─+ (?:Run command|Change file).*\n│.*?(w\d{4})", re.M)
_ENTRY = re.compile(r"^(?:❯.*m\d{4}|.{0,4}(?:Finished-M\d{4}|On it\.)|  [✓✗■⊘] [A-Z].*?w\d{4})", re.M)
_TRANSCRIPT_COLUMNS = 74


def _entries(screen):
    return _ENTRY.findall("\n".join(line[:_TRANSCRIPT_COLUMNS] for line in screen.split("\n")))


class Stuck(Exception):
    pass


class User:
    def __init__(self, project, env, model, switches=None):
        """`switches` picks a provider for each round."""
        self._switches = switches
        self.sent = []
        self.accepted = set()  # messages that the screen showed as sent or queued
        self.approved = set()
        self.mishaps = []
        self.tally = Counter()
        self.diary = []
        self._project, self._env, self._model = project, env, model
        self._message_numbers = itertools.count(1)
        self._answers = {}
        self._answered = set()
        self._card = None
        self._answering = None
        self._second = None
        self._compare = False
        self._launch()

    def _launch(self, *flags):
        self.app = App(self._project, self._env, *_FLAGS, *flags)
        self._screen, self._looked = "", None
        self._card = self._answering = self._unconfirmed = None
        self._has_recovered = False

    def _note(self, kind, detail=""):
        self.tally[kind] += 1
        self.diary.append(f"{time.time():.3f} {kind} {detail}")

    def _look(self):
        # Reading the screen is slow, so it is done when output has come, or may have been on its way last time.
        if (moment := (len(self.app.raw), time.monotonic() // 0.1)) != self._looked:
            self._looked, self._screen = moment, self.app.screen()
        if (message := self._unconfirmed) and (
            re.search(rf"^(?!│).*{message}", self._screen, re.M) or message in self._model.heard
        ):
            self.accepted.add(message)
            self._unconfirmed = None
        self._card = match[1] if (match := _CARD.search(self._screen)) else None
        if self._answering != self._card:
            self._answering = None

    def _wait(self, condition, what):
        deadline = time.monotonic() + PATIENCE
        while True:
            self._look()
            if condition():
                return
            if (status := self.app.process.poll()) is not None and not condition():
                raise Stuck(f"the app exited with status {status} before {what}\n{self.app.screen()}")
            if time.monotonic() > deadline:
                raise Stuck(f"waited {PATIENCE} s for {what}\n{self._screen}")
            time.sleep(0.002)

    def _send(self):
        """Whatever Ctrl-C returned to the input goes out again with it, so each message must be heard once."""
        self._unconfirmed = message = f"m{next(self._message_numbers):04d}"
        self.sent.append(message)
        self._note("message", message)
        self.app.press(f" {message}{ENTER}")

    def _say(self):
        self._send()
        self._wait(lambda: not self._unconfirmed, f"{self._unconfirmed} to be accepted")

    def ran(self):
        return (self._project.parent / "runs").read_text().split()

    def _command(self, line):
        self._note(line.split()[0])
        self.app.press(line)
        self._wait(lambda: f"│ {line}" in self._screen, "the command to be typed")
        self.app.press(ENTER)  # with more keys right behind it, it would count as part of a paste
        self._wait(lambda: EMPTY in self._screen, "the command to be taken")

    def play(self, plan):
        self._wait(lambda: EMPTY in self._screen, "the input")
        for work in plan.works:
            self._answers[work.name] = work.answer
            for path, content in work.files.items():
                (self._project / path).write_text(content)
        self._model.begin(plan.replies)
        if self._switches:
            self._command(f"/model {self._switches.choice(['chat', 'responses', f'anthropic:{MODEL}'])}")
        if plan.compact_first:
            self._command("/compact briefly")
        self._say()
        waiting, due = list(plan.acts), []

        def step():
            for act in [act for act in waiting if self._has_come(*act.cue)]:
                waiting.remove(act)
                due.append((time.monotonic() + act.delay, act))
                due.sort(key=lambda entry: entry[0])
            hands_free = not (self._unconfirmed or self._answering)
            if due and due[0][0] <= time.monotonic() and (hands_free or due[0][1].kind in ENDINGS):
                self._do(due.pop(0)[1])
            elif hands_free:
                self._answer_card()
                return not due and f"Finished-{self.sent[-1].upper()}" in self._screen
            return False

        self._wait(step, "the round to finish")
        if self._compare:
            self._compare_screens()
        self._note("rounds")

    def _attach_second(self):
        self._second = self._second or App(self._project, self._env, "--continue", size=(120, 60))
        return self._second

    def _compare_screens(self):
        """The second has read from the history what the first saw happen, so an event lost or doubled shows."""
        second = self._attach_second()

        def agree():
            ours, theirs = _entries(self._screen), _entries(second.screen())
            return ours and ours == theirs[-len(ours) :]

        try:
            self._wait(agree, "two screens to agree")
        except Stuck as error:
            raise Stuck(f"{error}\nThe second:\n{second.screen()}") from None
        self._note("screens compared")
        second.hang_up()
        second.process.wait(PATIENCE)
        self._second, self._compare = None, False

    def _host(self):
        self._wait(lambda: len(live_hosts(self._env["HOME"])) == 1, "there to be one host")
        return live_hosts(self._env["HOME"])[0]["pid"]

    def _answer_on_both(self, name, key):
        """The host is held still until both have sent their answer."""
        self._wait(lambda: self._card != name or name in _CARD.findall(self._second.screen()), "the second's card")
        if self._card != name:
            return
        os.kill(host := self._host(), signal.SIGSTOP)
        try:
            for app in (self._second, self.app):
                app.press(f"{key}x")
                app.wait("│ x")
                app.press(BACKSPACE)
        finally:
            os.kill(host, signal.SIGCONT)
        self._note("cards answered on two screens", name)

    def _has_come(self, kind, what):
        if kind == "reply":
            return self._model.replied > what
        return what in (self._answered if kind == "answered" else self.ran())

    def _answer_card(self):
        name = self._card
        if name and ARMED in self._screen:
            if not (keys := self._answers[name]):
                raise Stuck(f"{name} asks, though a rule allows it\n{self._screen}")
            if keys[0] != "n" and keys != F8:
                self.approved.add(name)
            self._answering = name
            self._answered.add(name)
            self._note(f"answer {keys[0]}" if keys[0].isalpha() else "answer by key", name)
            if self._second:
                self._answer_on_both(name, F6 if name in self.approved else F8)
            else:
                self.app.press(keys)

    def _do(self, act):
        if act.kind == "message":
            self._send()
        elif act.kind == "ctrl-b":
            self._note(act.kind)
            self.app.press(CTRL_B)
        elif act.kind == "ctrl-c":
            self._note(act.kind)
            # A second press may find the app idle and clear the draft, so it comes only with nothing to return.
            twice = act.again is not None and self.accepted <= self._model.heard
            self.app.press(CTRL_C * (1 + twice))
            self._answering = self._card  # it is about to go
            self._say()
        elif act.kind == "second screen":
            self._note(act.kind)
            self._attach_second()
            self._compare = True
        elif act.kind == "stall":
            self._note(act.kind)
            self.app.process.send_signal(signal.SIGSTOP)
            time.sleep(act.delay * 4)
            self.app.process.send_signal(signal.SIGCONT)
            self._compare = True
        elif act.kind == "kill the host":
            self._kill_host()
        else:
            self._restart(act.kind, act.again)

    def _kill_host(self):
        self._note("kill the host")
        os.kill(host := self._host(), signal.SIGKILL)
        if self._has_recovered:  # twice in a minute, it waits to be asked
            self._wait(lambda: "Press Enter" in self._screen, "the screen to tell of the host's death")
            self._restart("kill -9")
            return
        self._has_recovered = True
        self._wait(
            lambda: any(each["screens"] for each in live_hosts(self._env["HOME"]) if each["pid"] != host), "a new host"
        )
        self._wait(lambda: "was recovered" in self._screen and not self._unconfirmed, "the session to be recovered")
        self._answering = None
        self._say()

    def _end(self, kind):
        self._note(kind)
        if kind == "hang-up":
            self.app.hang_up()
        else:
            self.app.process.send_signal(signal.SIGKILL if kind == "kill -9" else signal.SIGTERM)
        try:
            status = self.app.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            raise Stuck(f"the app outlived {kind} by {PATIENCE} s\n{self.app.screen()}") from None
        self.app.hang_up()
        self._looked = None
        self._look()
        if trouble := re.search(rb"(Traceback|hit a bug).{0,1500}", self.app.raw, re.S):
            self.mishaps.append(f"before or after {kind}, the screen said {trouble[0].decode(errors='replace')!r}")
        return status

    def _restart(self, kind, again=None):
        if (status := self._end(kind)) != _STATUSES[kind]:
            self.mishaps.append(f"{kind} gave exit status {status}, not {_STATUSES[kind]}")
        self._launch("--continue")
        if again is not None:
            time.sleep(again)
            self._note("ending during start-up")
            self._end(kind)
            self._launch("--continue")
        self._wait(lambda: EMPTY in self._screen, "the session to come back")
        self._say()

    def finish(self):
        """Ends every task, lets the model hear of it, and quits."""
        self._restart("SIGTERM")
        self._wait(lambda: f"Finished-{self.sent[-1].upper()}" in self._screen, "the last reply")
        self._wait(lambda: "ctrl-c stop" not in self._screen, "the last turn to end")
        self.app.press(CTRL_D)
        self._wait(lambda: self.app.process.poll() is not None, "the app to quit, with no task left to ask about")
        if self.app.process.returncode:
            self.mishaps.append(f"quitting gave exit status {self.app.process.returncode}")
