"""Records the README's animation from the real app in a real terminal: `python -m tests.recording`.

It needs the DejaVu fonts.
"""

import os
import tempfile
import time
from pathlib import Path

from PIL import Image

from tests.support.app import ARMED, CTRL_T, ENTER, ESCAPE, App
from tests.support.picture import picture

SIZE = (116, 32)
FRAME = 0.2  # seconds


class Recorder:
    def __init__(self, app):
        self.app = app
        self.frames = []

    def hold(self, seconds):
        for _ in range(round(seconds / FRAME)):
            time.sleep(FRAME)
            self.app.screen()
            self.frames.append(self.app.cells())

    def until(self, *texts):
        deadline = time.monotonic() + 60
        while not all(text in self.app.screen() for text in texts):
            assert time.monotonic() < deadline, f"{texts} never came:\n{self.app.screen()}"
            self.hold(FRAME)

    def type(self, line):
        for start in range(0, len(line), 3):
            self.app.press(line[start : start + 3])
            self.hold(FRAME)
        self.hold(0.4)
        self.app.press(ENTER)

    def answer(self, card, letter, look=0.8):
        self.until(card, ARMED)
        self.hold(look)
        self.type(letter)


def play(recorder):
    recorder.answer("always bash(sh build", "y")
    recorder.answer("always bash(sh lint", "y", 0.4)
    recorder.answer("always bash(python3", "a", 0.4)
    recorder.answer("Change file", "y", 2.4)
    recorder.answer("in a terminal ─", "y", 0.4)
    recorder.answer("Type into bg_0003", "y")
    recorder.until("Done in")
    recorder.hold(1.2)
    recorder.app.press(CTRL_T + ENTER)
    recorder.until("ctrl-] leaves")
    recorder.type("cart.total([80], discount=25)")
    recorder.hold(1.2)
    recorder.app.press("\x1d")
    recorder.hold(0.8)
    recorder.type("/diff")
    recorder.until("hunk 1 of 1")
    recorder.hold(1.2)
    recorder.type("refuse a discount over 100")
    recorder.hold(1.6)
    recorder.app.press(ESCAPE)
    recorder.hold(2.4)


def main():
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "PATH": os.environ["PATH"], "TERM": "xterm-256color", "COLORTERM": "truecolor"}
        with App(Path(home), {**env, "LANG": "C.UTF-8", "TMPDIR": home}, "--demo", size=SIZE) as app:
            app.see("I'll read")
            play(recorder := Recorder(app))
    images = [picture(frame) for frame in recorder.frames]
    # One palette for all, so that a frame holds only what changed.
    samples = images[:: len(images) // 12]
    sheet = Image.new("RGB", (images[0].width, images[0].height * len(samples)))
    for place, image in enumerate(samples):
        sheet.paste(image, (0, place * image.height))
    colours = sheet.quantize(128, Image.Quantize.MAXCOVERAGE)
    first, *rest = (image.quantize(palette=colours, dither=Image.Dither.NONE) for image in images)
    first.save(
        Path(__file__).parents[1] / "docs/demo.gif", save_all=True, append_images=rest, duration=FRAME * 1000, loop=0
    )


if __name__ == "__main__":
    main()
