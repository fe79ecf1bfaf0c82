"""Checks and measures the Parquet files that a load wrote."""

from pathlib import Path

import pyarrow.parquet as pq

from .process import expect
from .race import Sample


def sample(seconds: float, files: list[Path], rows: int, peak_rss: int | None = None) -> Sample:
    expect("rows in the Parquet files", sum(pq.read_metadata(file).num_rows for file in files), rows)
    return Sample(seconds, sum(file.stat().st_size for file in files), peak_rss)
