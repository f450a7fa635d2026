"""The real app in a real terminal, driven as its user would."""

import re

from tests.support.launching import PROGRAM
from tests.support.terminal import Terminal

CTRL_B, CTRL_C, CTRL_D, CTRL_F, CTRL_G, CTRL_J = "\x02", "\x03", "\x04", "\x06", "\x07", "\n"
CTRL_O, CTRL_P, CTRL_R, CTRL_T, CTRL_U = "\x0f", "\x10", "\x12", "\x14", "\x15"
ENTER, ESCAPE, BACKSPACE, TAB, SHIFT_TAB = "\r", "\x1b", "\x7f", "\t", "\x1b[Z"
UP, DOWN, PAGE_UP, PAGE_DOWN = "\x1b[A", "\x1b[B", "\x1b[5~", "\x1b[6~"
F6, F7, F8, F9 = "\x1b[17~", "\x1b[18~", "\x1b[19~", "\x1b[20~"
RIGHT, LEFT = "\x1b[C", "\x1b[D"
FOCUS_IN, FOCUS_OUT = "\x1b[I", "\x1b[O"
EMPTY = "Ask anything"
ARMED = "Ask anything, or answer above"


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


class App(Terminal):
    def __init__(self, project, env, *flags, size=(120, 40)):
        super().__init__([*PROGRAM, *flags], project, env, size)

    def see(self, *texts):
        """Waits until the latest screen shows all of these literal texts, wrapped or not."""
        self.screen()
        patterns = (re.escape(text).replace(r"\ ", r"(?: |\n *)") for text in texts)
        self.wait(r"\A" + "".join(rf"(?=[\s\S]*{pattern})" for pattern in patterns))

    def miss(self, text):
        self.screen()
        self.wait(re.escape(text), gone=True)

    def draft(self, text):
        """Waits until the input's last line holds exactly this."""
        self.screen()
        self.wait(rf"│ {re.escape(text)} *│\n╰─+╯\n.*\Z")

    def send(self, line):
        self.press(line)
        self.wait(re.escape(line[-20:]) + r" *│\n╰─+╯\n.*\Z")
        self.press(ENTER)

    def answer(self, card, keys):
        self.see(card, ARMED)
        self.press(keys)
        self.miss(card)

    def idle(self):
        self.screen()
        self.wait("ctrl-c stop", gone=True)

    def click(self, text):
        row, line = next((n, line) for n, line in enumerate(self.screen().split("\n"), 1) if text in line)
        self.press("".join(f"\x1b[<0;{line.index(text) + 1};{row}{end}" for end in "Mm"))

    def drag(self, text):
        """Selects a text on the screen with the mouse."""
        row, line = next((n, line) for n, line in enumerate(self.screen().split("\n"), 1) if text in line)
        first = line.index(text) + 1
        last = first + len(text) - 1
        self.press(f"\x1b[<0;{first};{row}M\x1b[<32;{last};{row}M\x1b[<0;{last};{row}m")
