"""A program in a real window on the virtual screen, and the means to work it from outside."""

import contextlib
import subprocess
import sys
import time

import numpy as np
from PIL import ImageGrab


class Program:
    def __init__(self, process, environment):
        self.process, self.environment = process, environment

    def ask(self, line):
        """The program runs a line of Python, or replies to it in some way of its own."""
        print(line, file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        assert reply, self.process.stderr.read()
        return reply.strip()

    def xdotool(self, *arguments):
        done = subprocess.run(
            ["xdotool", *map(str, arguments)],
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        return done.stdout.strip()

    def window(self, title):
        return self.xdotool("search", "--sync", "--onlyvisible", "--name", f"^{title}$").split()[0]

    def focus(self, title):
        self.xdotool("windowactivate", "--sync", window := self.window(title))
        return window

    def screen(self):
        return np.asarray(ImageGrab.grab(xdisplay=self.environment["DISPLAY"]).convert("RGB"))

    def until(self, condition, expected=True):
        deadline = time.monotonic() + 60
        check = (lambda: self.ask(condition)) if isinstance(condition, str) else condition
        while str(found := check()) != str(expected):
            assert time.monotonic() < deadline, f"{condition} is {found}, not {expected}"
            time.sleep(0.02)


@contextlib.contextmanager
def running(environment, *arguments, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, *arguments], env=environment, text=True, **pipes, **options
    ) as process:
        try:
            yield Program(process, environment)
        finally:
            process.kill()
