"""Makes a stream's checkpoint list more files than there is time to load."""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.random import Generator

from .process import expect

_HEADER_KEY = b"cloudfiles"
# The product holds an object's bytes in memory, so these follow its writer: src/checkpoint/object.rs.
_ROW_GROUP = 1024 * 1024
_DICTIONARIES = ["state", "trace"]
_DELTAS = ["size", "modified", "rows", "rescued_rows", "version", "time"]


def pad(table: Path, files: int, rng: Generator) -> Path:
    """Adds made-up files to the one checkpoint object of a table that has loaded one file, and returns it."""
    objects = list(table.glob("_cloudfiles/streams/*/files/*.parquet"))
    expect("checkpoint objects", len(objects), 1)
    [path] = objects
    with pq.ParquetFile(path) as original:
        real, header = original.read(), original.metadata.metadata[_HEADER_KEY]
    expect("files in the checkpoint", real.num_rows, 1)
    with pq.ParquetWriter(
        path,
        real.schema,
        compression="snappy",
        use_dictionary=_DICTIONARIES,
        column_encoding=dict.fromkeys(_DELTAS, "DELTA_BINARY_PACKED"),
        write_statistics=False,
        store_schema=False,
    ) as writer:
        for first in range(0, files, _ROW_GROUP):
            writer.write_table(_made_up(real, first, min(_ROW_GROUP, files - first), rng))
        # Last, so that a run which stops reading early loads it again, and is caught.
        writer.write_table(real)
        writer.add_key_value_metadata({_HEADER_KEY: header})
    return path


def _made_up(real: pa.Table, first: int, files: int, rng: Generator) -> pa.Table:
    """A file a second, with 60-byte paths: `events/date=2024-01-01/part-<serial>-<random>.json`."""
    numbers = np.arange(first, first + files)
    dates = pl.Series(np.datetime64("2024-01-01") + numbers // 86_400).cast(pl.String)
    serials = pl.Series(numbers).cast(pl.String).str.zfill(10)
    tokens = pl.Series(np.frombuffer(rng.bytes(8 * files).hex().encode(), "S16")).cast(pl.String)
    modified = real["modified"][0].as_py() + numbers * 10**9 + rng.integers(0, 10**9, files)
    varied = {
        "path": ("events/date=" + dates + "/part-" + serials + "-" + tokens + ".json").to_arrow(),
        "size": pa.array(rng.integers(1_000, 1_000_000, files)),
        "modified": pa.array(modified),
        "hash": pa.array(rng.integers(1, 2**64, files, dtype=np.uint64)),
        "rows": pa.array(rng.integers(1, 3_000, files)),
    }
    columns = [
        varied[name] if name in varied else pa.repeat(real[name][0], files) for name in real.column_names
    ]
    return pa.Table.from_arrays(columns, schema=real.schema)
