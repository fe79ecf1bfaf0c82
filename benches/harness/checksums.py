"""A summary of a table that depends on its values, but not on their order or the reader's types."""

from collections.abc import Iterable

import polars as pl
import pyarrow as pa

ROWS = "(row count)"


def of(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> dict[str, int]:
    """The row count, and a checksum for each column of `schema`."""
    totals = dict.fromkeys([ROWS, *schema.names], 0)
    hashes = [_hashable(field).hash().sum() for field in schema]
    for batch in batches:
        frame = pl.DataFrame(batch.select(schema.names).cast(schema))
        totals[ROWS] += len(frame)
        for name, value in frame.select(hashes).row(0, named=True).items():
            totals[name] = (totals[name] + value) % 2**64
    return totals


def _hashable(field: pa.Field) -> pl.Expr:
    # Equal nested values can lie in different buffers; their text is the same.
    return (
        pl.struct(field.name).struct.json_encode() if pa.types.is_nested(field.type) else pl.col(field.name)
    )
