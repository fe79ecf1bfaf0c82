"""Drives cloudfiles-cli, always as a whole process, and checks what it did."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from deltalake import DeltaTable

from . import outputs, process
from .data.zones import Zone
from .race import Contender, Sample
from .settings import Settings
from .sql import literal


def query(
    settings: Settings, sql: str, cores: Sequence[int] = (), environment: Mapping[str, str] | None = None
) -> tuple[process.Finished, list[dict[str, Any]]]:
    pin = ["taskset", "--cpu-list", ",".join(map(str, cores))] if cores else []
    done = process.run(
        [*pin, settings.binary, "-q", "--format", "nd-json", "-c", sql], environment=environment
    )
    # Not splitlines(), which also breaks at characters that JSON strings may hold.
    return done, [json.loads(line) for line in done.stdout.split("\n") if line.startswith("{")]


def data_files(table: Path) -> list[Path]:
    return [Path(uri) for uri in DeltaTable(table).file_uris()]


@dataclass(frozen=True)
class Load:
    """The main job: one `INSERT` from a zone into a Delta table."""

    settings: Settings
    zone: Zone
    typed: bool = True
    options: Mapping[str, str] = field(default_factory=dict)
    partition_by: str | None = None
    cores: Sequence[int] = ()
    rescued_rows: int = 0
    location: str | None = None
    """Where a store serves the zone, if it is not to be read from disk."""
    environment: Mapping[str, str] | None = None

    def into(self, table: Path, schema: Path, rows: int | None = None) -> process.Finished:
        """Loads what the table lacks. That must be `rows` rows, by default the whole zone."""
        done, results = query(self.settings, self._sql(table, schema), self.cores, self.environment)
        result = results[-1] if results else {}
        process.expect("count", result.get("count"), self.zone.rows if rows is None else rows)
        process.expect("rescued_rows", result.get("rescued_rows"), self.rescued_rows)
        return done

    def fresh(self, schema: Path | None = None) -> Sample:
        """Loads into a new table. Without a stored schema, the time includes inference."""
        with self.settings.scratch() as scratch:
            table = scratch / "table"
            done = self.into(table, schema or scratch / "schema")
            return outputs.sample(done.seconds, data_files(table), self.zone.rows, done.peak_rss)

    def with_stored_schema(self, schema: Path, inferred_from: Zone | None = None) -> Contender:
        """A contender whose first call stores the schema in `schema`, untimed, unless it is there."""

        def contender() -> Sample:
            if not schema.exists():
                try:
                    replace(self, zone=inferred_from or self.zone, rescued_rows=0).fresh(schema)
                except process.RunError:
                    shutil.rmtree(schema, ignore_errors=True)
                    raise
            return self.fresh(schema)

        return contender

    def _sql(self, table: Path, schema: Path) -> str:
        options = {"schemaEvolutionMode": "rescue", "schemaLocation": str(schema), **self.options}
        if self.typed:
            options["inferColumnTypes"] = "true"
        if self.zone.workload.format == "xml":
            options["rowTag"] = "row"
        pairs = ", ".join(f"{key} {literal(value)}" for key, value in options.items())
        partitions = f"PARTITIONED BY ({self.partition_by}) " if self.partition_by else ""
        location = self.location or self.zone.path
        return (
            f"CREATE EXTERNAL TABLE src STORED AS CLOUDFILES LOCATION {literal(location)} "
            f"OPTIONS ({pairs}); "
            f"CREATE EXTERNAL TABLE t STORED AS DELTA {partitions}LOCATION {literal(table)}; "
            "INSERT INTO t SELECT * FROM src"
        )
