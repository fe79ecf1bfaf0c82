"""Runs a program and measures it."""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

GNU_TIME = Path("/usr/bin/time")


class RunError(Exception):
    """A program failed or gave a wrong result, so its time does not count."""


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_rss: int
    stdout: str


def run(
    command: Sequence[str | Path], keep_output: bool = True, environment: Mapping[str, str] | None = None
) -> Finished:
    # Otherwise this run's fsync would pay for what the last one left unwritten.
    os.sync()
    with NamedTemporaryFile("r") as usage:
        # A child's peak RSS starts at its parent's, so the parent must be small: GNU time, not Python.
        start = time.perf_counter()
        done = subprocess.run(
            [GNU_TIME, "--format=%M", f"--output={usage.name}", *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE if keep_output else subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env=environment,
            check=False,
        )
        seconds = time.perf_counter() - start
        if done.returncode != 0:
            raise RunError(f"exit status {done.returncode}: {done.stderr.strip()[-1000:]}")
        return Finished(seconds, int(usage.read()) * 1024, done.stdout or "")


def expect(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise RunError(f"{what}: expected {expected}, got {actual}")
