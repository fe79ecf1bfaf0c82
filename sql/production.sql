-- One source feeds two tables: bronze gets every record, and audit those with something rescued.
-- Each table keeps its own progress, so the script is safe to run on a schedule, and to kill.
CREATE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/sensors'
  OPTIONS (format 'json', schemaLocation 'out/production/schema', schemaHints 'id BIGINT, reading DOUBLE',
    restartOnSchemaChange 'true');
CREATE EXTERNAL TABLE bronze STORED AS DELTA LOCATION 'out/production/bronze' OPTIONS (mergeSchema 'true');
CREATE EXTERNAL TABLE audit STORED AS DELTA LOCATION 'out/production/audit';

-- With _source_file in the table, a file's rows can be swapped later.
INSERT INTO bronze SELECT *, _metadata.file_path AS _source_file, now() AS _ingested_at FROM landing;

INSERT INTO audit
SELECT _metadata.file_name AS file_name, _metadata.position AS position, _rescued_data, now() AS _ingested_at
FROM landing WHERE _rescued_data IS NOT NULL;

SELECT id, reading, unit FROM bronze ORDER BY id;
SELECT file_name, position, json_as_text(_rescued_data, 'reading') AS rescued_reading
FROM audit ORDER BY file_name, position;
