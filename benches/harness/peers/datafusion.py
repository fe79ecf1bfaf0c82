"""Stock DataFusion: `COPY` from a listing table into a folder."""

from tempfile import TemporaryDirectory

from datafusion import SessionConfig, SessionContext

from ..sql import literal
from .job import AGGREGATE, Job, Work


def prepare(job: Job) -> Work:
    config = SessionConfig().set("datafusion.execution.listing_table_ignore_subdirectory", "false")
    context = SessionContext(config)
    # The first write of a process pays for one-off set-up, which is start-up.
    with TemporaryDirectory() as folder:
        warm_up = literal(f"{folder}/warm-up.parquet")
        context.sql(f"COPY (SELECT 1) TO {warm_up}").collect()

    def register() -> None:
        path = f"{job.zone}/"
        match job.format:
            case "json":
                compression = "gzip" if job.extension.endswith(".gz") else None
                context.register_json(
                    "zone", path, job.schema, file_extension=job.extension, file_compression_type=compression
                )
            case "csv":
                context.register_csv("zone", path, job.schema)
            case "parquet":
                context.register_parquet("zone", path)
            case _:
                context.register_avro("zone", path)

    def load() -> None:
        register()
        target = literal(f"{job.output}/")
        context.sql(f"COPY zone TO {target} STORED AS PARQUET OPTIONS (compression 'snappy')").collect()

    def aggregate() -> int:
        register()
        return int(sum(context.sql(AGGREGATE.format("zone")).to_pydict()["orders"]))

    return load if job.task == "load" else aggregate
