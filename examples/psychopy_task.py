"""An adaptive whole- and partial-report task for PsychoPy.

Set COMMAND, then run this file from PsychoPy's Coder, or as

    python psychopy_task.py SUBJECT

Escape breaks off, and running it again for the same subject goes on from there. It talks to
tva-bayes through the standard library alone, and keeps to what PsychoPy's own Python can run.
"""

import json
import math
import subprocess
import sys
import time

from psychopy import event, gui, visual

COMMAND = "tva-bayes"  # Or its full path, such as r"C:\tva\.venv\Scripts\tva-bayes.exe".
OPTIONS = ["--trials", "200"]
RADIUS, LETTER = 0.25, 0.1  # As shares of the screen's height.
FIXATION_MS, MASK_MS = 1000, 500
TARGET, DISTRACTOR = "red", "#4070ff"
# Positions 1 to 3 run down the left, and 4 to 6 up the right.
ANGLES = [math.radians(degrees) for degrees in (120, 180, 240, 300, 0, 60)]
PLACES = [(RADIUS * math.cos(angle), RADIUS * math.sin(angle)) for angle in ANGLES]
INSTRUCTIONS = (
    "Look at the cross. Letters will flash around it.\n\n"
    "Type the RED letters that you are fairly sure of, in any order, and press Enter. "
    "Ignore blue ones. Sometimes you will see nothing: then just press Enter.\n\n"
    "Press Space to begin."
)


class Test:
    """The program that chooses the displays."""

    def __init__(self, subject, refresh_rate):
        words = [COMMAND, "adaptive", "--out", f"results/{subject}", *OPTIONS]
        words += ["--refresh-rate", str(refresh_rate)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(words, **pipes, encoding="utf-8")

    def receive(self):
        line = self.process.stdout.readline()
        reply = json.loads(line) if line else {"type": "failed", "message": "It has stopped."}
        if reply["type"] == "failed":
            raise RuntimeError(f"tva-bayes: {reply['message']}")
        return reply

    def send(self, **message):
        print(json.dumps(message), file=self.process.stdin, flush=True)
        return self.receive()

    def close(self):
        self.process.communicate()


class Screen:
    def __init__(self):
        self.window = visual.Window(fullscr=True, color="black", units="height", allowGUI=False)
        measured = self.window.getActualFrameRate()
        if measured is None:
            raise RuntimeError("The screen's frames are too uneven for brief exposures.")
        # The nearest usual rate, so that it is the same when a test is taken up again.
        usual = (60, 75, 85, 90, 100, 120, 144, 165, 200, 240, 360)
        self.rate = min(usual, key=lambda rate: abs(rate - measured))
        self.cross, self.message = self.text("+"), self.text("", height=0.04)
        self.letters = [self.text("", place, LETTER) for place in PLACES]
        self.masks = [
            self.text(sign, place, 1.3 * LETTER, colour)
            for place in PLACES
            for sign, colour in (("#", TARGET), ("@", DISTRACTOR), ("W", TARGET), ("&", DISTRACTOR))
        ]

    def text(self, text, place=(0, 0), height=0.06, colour="white"):
        return visual.TextStim(self.window, text, pos=place, height=height, color=colour)

    def show(self, stimuli, frames):
        """Give the time in seconds at which the first of the frames appeared."""
        onsets = []
        for _ in range(frames):
            for stimulus in stimuli:
                stimulus.draw()
            self.window.flip()
            onsets.append(time.perf_counter())
        return onsets[0]

    def say(self, text):
        self.message.text = text
        self.show([self.message], 1)

    def flash(self, display):
        """Give the measured exposure in ms."""
        shown = []
        for place, letter in enumerate(self.letters):
            for part, colour in ("targets", TARGET), ("distractors", DISTRACTOR):
                if display[part][place] != "0":
                    letter.text, letter.color = display[part][place], colour
                    shown.append(letter)
        for stimulus in shown + self.masks:  # A first drawing is slow, so it is done unseen.
            stimulus.draw()
        self.window.clearBuffer()
        self.show([self.cross], round(FIXATION_MS * self.rate / 1000))
        onset = self.show([self.cross, *shown], display["frames"])
        offset = self.show([self.cross, *self.masks], round(MASK_MS * self.rate / 1000))
        return round(1000 * (offset - onset), 2)

    def typed(self, alphabet):
        """The letters, or None after Escape."""
        letters = ""
        while True:
            self.say(letters or "?")
            for key in event.waitKeys(clearEvents=False):
                if key in ("return", "num_enter", "escape"):
                    return None if key == "escape" else letters
                if key == "backspace":
                    letters = letters[:-1]
                elif len(key) == 1 and key.upper() in alphabet and key.upper() not in letters:
                    letters += key.upper()


def run(screen, test):
    screen.say("Getting ready …")
    reply = test.receive()
    screen.say(INSTRUCTIONS)
    event.waitKeys(keyList=["space"])
    while reply["type"] == "display":
        event.clearEvents()
        exposure = screen.flash(reply)
        letters = screen.typed(reply["alphabet"])
        if letters is None:
            return
        # Spaces keep letters that spell LEFT or HOME from being taken for a word.
        reply = test.send(trial=reply["trial"], response=" ".join(letters), exposure=exposure)
        if reply["type"] == "error":  # The exposure was far from the one asked for.
            print(reply["message"])
            reply = test.send(command="skip")
    screen.say("That was all. Thank you.")
    print("The report is", test.receive()["report"])


def main():
    about = {"Subject": sys.argv[1] if len(sys.argv) > 1 else ""}
    if not about["Subject"] and not (gui.DlgFromDict(about).OK and about["Subject"]):
        return
    screen = Screen()
    test = Test(about["Subject"], screen.rate)
    try:
        run(screen, test)
    finally:
        screen.window.close()
        test.close()


if __name__ == "__main__":
    main()
