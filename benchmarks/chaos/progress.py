"""The lines that a run prints as it goes, and the time and memory that it reports."""

import resource
import sys
import threading
import time

EVERY_SECONDS = 15


def peak_megabytes():
    """Of the driver's process."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)


class Progress:
    """Prints from a thread of its own, so that a phase that hangs is seen to."""

    def __init__(self, found):
        self.seconds = {}
        """Of each phase that has ended."""
        self._found, self._began, self._stopped = found, time.monotonic(), threading.Event()
        self._phase = ("start", self._began, str)

    def begin(self, name, describe=str):
        """`describe()` says how far the phase has come."""
        self._print()
        self.seconds[self._phase[0]] = round(time.monotonic() - self._phase[1])
        self._phase = (name, time.monotonic(), describe)

    def _print(self):
        (name, _, describe), seconds = self._phase, time.monotonic() - self._began
        violations = {kind: len(where) for kind, where in self._found.faults.copy().items()}
        parts = (describe(), f"driver: {time.process_time():.0f} s of CPU, {peak_megabytes()} MB", violations)
        print(f"{seconds:6.0f} s  {name}:", "; ".join(str(part) for part in parts if part), file=sys.stderr, flush=True)

    def _repeat(self):
        while not self._stopped.wait(EVERY_SECONDS):
            self._print()

    def __enter__(self):
        threading.Thread(target=self._repeat, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
