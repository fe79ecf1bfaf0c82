"""pandas on lxml, for XML: a file a process, because its reader holds the interpreter's lock."""

from functools import partial
from multiprocessing import get_context
from pathlib import Path

import lxml.etree  # noqa: F401 - pandas would import it on the clock.
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from .job import Job, Work


def prepare(job: Job) -> Work:
    pool = get_context("fork").Pool(pa.cpu_count())

    def load() -> None:
        with pool:
            pool.map(partial(_convert, job), job.files(), chunksize=1)

    return load


def _convert(job: Job, file: Path) -> None:
    frame = pd.read_xml(file, iterparse={"row": job.schema.names}, dtype=str)
    table = pa.Table.from_pandas(frame.reindex(columns=job.schema.names), preserve_index=False)
    pyarrow.parquet.write_table(table.cast(job.schema), f"{job.output}/{file.stem}.parquet")
