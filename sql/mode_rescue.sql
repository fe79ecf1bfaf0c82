-- rescue: the schema stays as it is, and all that it has no place for goes to _rescued_data.
CREATE EXTERNAL TABLE bronze STORED AS DELTA LOCATION 'out/mode_rescue/sensors';

-- At first the zone shows one file, and the schema comes from it: id BIGINT, reading BIGINT.
CREATE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/sensors'
  OPTIONS (inferColumnTypes 'true', schemaEvolutionMode 'rescue', pathGlobFilter '1-*');
INSERT INTO bronze SELECT * FROM landing;

-- Two more files arrive, with a new key and two readings that are no integers.
CREATE OR REPLACE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/sensors'
  OPTIONS (inferColumnTypes 'true', schemaEvolutionMode 'rescue');
INSERT INTO bronze SELECT * FROM landing;

SELECT id, reading,
  json_as_text(_rescued_data, 'unit') AS rescued_unit,
  json_as_text(_rescued_data, 'reading') AS rescued_reading
FROM bronze ORDER BY id;
