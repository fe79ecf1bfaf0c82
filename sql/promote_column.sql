-- Gives a key that has been piling up in _rescued_data a column, and fills it for the rows that are loaded.
CREATE EXTERNAL TABLE bronze STORED AS DELTA LOCATION 'out/promote_column/sensors' OPTIONS (mergeSchema 'true');

-- At first the zone shows one file, and the schema comes from it: id BIGINT, reading BIGINT.
CREATE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/sensors'
  OPTIONS (inferColumnTypes 'true', schemaEvolutionMode 'rescue', pathGlobFilter '1-*');
INSERT INTO bronze SELECT * FROM landing;

-- A file with the key `unit` arrives, and the key is rescued.
CREATE OR REPLACE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/sensors'
  OPTIONS (inferColumnTypes 'true', schemaEvolutionMode 'rescue', pathGlobFilter '[12]-*');
INSERT INTO bronze SELECT * FROM landing;

-- 1. Approve the column. It reaches the table with the next file that loads.
CREATE OR REPLACE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/sensors'
  OPTIONS (inferColumnTypes 'true', schemaEvolutionMode 'rescue', schemaHints 'unit STRING');
INSERT INTO bronze SELECT * FROM landing;

-- 2. Fill it in the earlier rows.
UPDATE bronze SET unit = json_as_text(_rescued_data, 'unit') WHERE json_contains(_rescued_data, 'unit');

SELECT id, unit FROM bronze ORDER BY id;
