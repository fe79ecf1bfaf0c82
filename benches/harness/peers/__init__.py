"""The other engines, each at its fastest recipe.

A peer is a module here named after its package, with a function `prepare(job)`. That does all the
start-up and returns the work to be timed. All of them write Snappy, which is quicker than the
Zstandard that some choose by default.
"""

FORMATS = {
    # DuckDB reads Avro only through an extension that it downloads at run time.
    "duckdb": {"json", "csv", "parquet"},
    "polars": {"json", "csv", "parquet", "avro"},
    "chdb": {"json", "csv", "parquet", "avro", "orc"},
    "datafusion": {"json", "csv", "parquet", "avro"},
    # These two stand in where few of the engines, or none, read a format.
    "pyarrow": {"orc"},
    "pandas": {"xml"},
}
