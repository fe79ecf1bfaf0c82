"""PyArrow, for ORC: a file a thread."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet

from .job import Job, Work


def prepare(job: Job) -> Work:
    def convert(file: Path) -> None:
        pyarrow.parquet.write_table(pyarrow.orc.read_table(file), f"{job.output}/{file.stem}.parquet")

    def load() -> None:
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            list(pool.map(convert, job.files()))

    return load
