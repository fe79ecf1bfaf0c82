"""A zone into a new Delta table, beside peers that write bare Parquet."""

import math

from .. import report, rivals
from ..comparison import US, Comparison
from ..data.text import RESCUE_EVERY
from ..data.workloads import INGEST
from ..ours import Load
from ..settings import Settings


def run(settings: Settings) -> None:
    comparison, variants = Comparison(settings.runs), []
    for name in settings.chosen(INGEST):
        zone = settings.zone(name)
        peers = rivals.loading(settings, zone)
        with settings.scratch() as schemas:
            ours = {
                US: Load(settings, zone).with_stored_schema(schemas / "typed"),
                "all-string": Load(settings, zone, typed=False).with_stored_schema(schemas / "strings"),
                "first run": Load(settings, zone).fresh,
            }
            if name == "flat":
                dirty = settings.zone("dirty")
                load = Load(settings, dirty, rescued_rows=math.ceil(dirty.rows / RESCUE_EVERY))
                ours["a tenth rescued"] = load.with_stored_schema(schemas / "typed", inferred_from=zone)
            results = comparison.add(name, ours, peers)
        variants += [
            [
                name,
                variant,
                results[variant].cell(),
                report.ratio(results[variant].seconds, results[US].seconds),
                report.ratio(results[results.fastest(peers)].seconds, results[variant].seconds),
                report.megabytes(results[variant].peak_rss),
            ]
            for variant in ours
            if variant != US
        ]

    comparison.print(
        "Ingest",
        "We run as a whole process into Delta, with a stored, typed schema. "
        "Peers are given the schema and write Snappy Parquet; their start-up is not counted.",
    )
    report.table(
        "Ingest variants",
        "From the same rounds. A first run infers a typed schema; the others have a stored one.",
        ["Workload", "Variant", "Seconds", "Time against typed", "Speed-up", "Peak RSS"],
        variants,
    )
