"""ClickHouse, embedded: no Bloom filters and no order."""

from tempfile import TemporaryDirectory
from typing import Any, cast

import pyarrow as pa
from chdb.session import Session

from ..sql import literal
from .job import AGGREGATE, Job, Work

_FORMATS = {"json": "JSONEachRow", "csv": "CSVWithNames", "parquet": "Parquet", "avro": "Avro", "orc": "ORC"}
_SCALARS = {
    pa.int64(): "Int64",
    pa.float64(): "Float64",
    pa.bool_(): "Bool",
    pa.string(): "String",
    pa.timestamp("us"): "DateTime64(6, 'UTC')",
}
_SETTINGS = [
    "output_format_parquet_write_bloom_filter = 0",
    "output_format_parquet_compression_method = 'snappy'",
    "date_time_input_format = 'basic'",
]


def prepare(job: Job) -> Work:
    session = cast(Any, Session)()  # chdb has no type annotations.
    session.query(f"SET {', '.join(_SETTINGS)}")
    # The first write of a process pays for one-off set-up, which is start-up.
    with TemporaryDirectory() as folder:
        warm_up = literal(f"{folder}/warm-up.parquet")
        session.query(f"INSERT INTO FUNCTION file({warm_up}, Parquet) SELECT 1")
    source = f"file({literal(job.glob)}, {_FORMATS[job.format]}, {literal(_fields(job.schema))})"

    def load() -> None:
        target = literal(f"{job.output}/data.parquet")
        session.query(f"INSERT INTO FUNCTION file({target}, Parquet) SELECT * FROM {source}")

    def aggregate() -> int:
        lines = str(session.query(AGGREGATE.format(source), "CSV")).splitlines()
        return sum(int(line.split(",")[1]) for line in lines)

    return load if job.task == "load" else aggregate


def _fields(fields: pa.Schema | pa.StructType) -> str:
    return ", ".join(f"`{field.name}` {_type(field.type)}" for field in fields)


def _type(type_: pa.DataType) -> str:
    if pa.types.is_struct(type_):
        return f"Tuple({_fields(type_)})"
    if pa.types.is_list(type_):
        return f"Array({_type(type_.value_type)})"
    return f"Nullable({_SCALARS[type_]})"
