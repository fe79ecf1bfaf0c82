-- addNewColumns, the default mode: a new key becomes a column, and a value that does not fit is rescued.
CREATE EXTERNAL TABLE bronze STORED AS DELTA LOCATION 'out/mode_add_new_columns/sensors' OPTIONS (mergeSchema 'true');

-- At first the zone shows one file, and the schema comes from it: id BIGINT, reading BIGINT.
CREATE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/sensors'
  OPTIONS (inferColumnTypes 'true', schemaEvolutionMode 'addNewColumns', pathGlobFilter '1-*');
INSERT INTO bronze SELECT * FROM landing;

-- Two more files arrive. Without restartOnSchemaChange, this INSERT would store the new column and fail with
-- UNKNOWN_FIELD_EXCEPTION, and the next one would load.
CREATE OR REPLACE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/sensors'
  OPTIONS (inferColumnTypes 'true', schemaEvolutionMode 'addNewColumns', restartOnSchemaChange 'true');
INSERT INTO bronze SELECT * FROM landing;

SELECT id, reading, unit, json_as_text(_rescued_data, 'reading') AS rescued_reading FROM bronze ORDER BY id;
