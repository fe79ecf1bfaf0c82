"""Has Spark read Parquet files and write what it saw to a folder: `python -m harness.spark OUT FILE...`."""

import os
import sys

from pyspark.sql import SparkSession

_CONFIG = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
}


def main() -> None:
    output, *files = sys.argv[1:]
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable, AWS_EC2_METADATA_DISABLED="true"
    )
    with SparkSession.builder.master("local[*]").config(map=dict(_CONFIG)).getOrCreate() as spark:
        spark.read.parquet(*files).write.parquet(output)


if __name__ == "__main__":
    main()
