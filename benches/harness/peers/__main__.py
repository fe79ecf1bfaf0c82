"""Runs one job of one peer in a process of its own, and prints how long the job alone took."""

import importlib
import json
import sys
import time

from .job import Job


def main() -> None:
    peer, job = sys.argv[1:]
    work = importlib.import_module(f"{__package__}.{peer}").prepare(Job(**json.loads(job)))
    start = time.perf_counter()
    answer = work()
    print(json.dumps({"seconds": time.perf_counter() - start, "answer": answer}))


if __name__ == "__main__":
    main()
