"""Polars: a streaming scan into a sink, in any order."""

from concurrent.futures import ThreadPoolExecutor

import polars as pl

from .job import Job, Work


def prepare(job: Job) -> Work:
    schema = pl.DataFrame(job.schema.empty_table()).schema
    # Starts the thread pools before the clock does.
    pl.LazyFrame({"n": [1]}).sum().collect(engine="streaming")

    def scan() -> pl.LazyFrame:
        match job.format:
            case "json":
                return pl.scan_ndjson(job.glob, schema=schema)
            case "csv":
                return pl.scan_csv(job.glob, schema=schema)
            case "parquet":
                return pl.scan_parquet(job.glob)
            case _:
                # Avro has no scan, and its reader takes one file on one thread.
                with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
                    return pl.concat(pool.map(pl.read_avro, job.files())).lazy()

    def load() -> None:
        scan().sink_parquet(f"{job.output}/data.parquet", compression="snappy", maintain_order=False)

    def aggregate() -> int:
        matches = scan().filter(pl.col("event") == "view", pl.col("quantity") > 5)
        totals = matches.group_by("country").agg(orders=pl.len(), revenue=pl.col("amount").sum())
        return int(totals.collect(engine="streaming")["orders"].sum())

    return load if job.task == "load" else aggregate
