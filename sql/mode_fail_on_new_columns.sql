-- failOnNewColumns: no column enters the table until a person approves it with a hint.
CREATE EXTERNAL TABLE bronze STORED AS DELTA LOCATION 'out/mode_fail_on_new_columns/sensors' OPTIONS (mergeSchema 'true');

-- At first the zone shows one file, and the schema comes from it: id BIGINT, reading BIGINT.
CREATE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/sensors'
  OPTIONS (inferColumnTypes 'true', schemaEvolutionMode 'failOnNewColumns', pathGlobFilter '1-*');
INSERT INTO bronze SELECT * FROM landing;

-- A file with a new key arrives. An INSERT would now fail on every run; the dry run shows why.
CREATE OR REPLACE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/sensors'
  OPTIONS (inferColumnTypes 'true', schemaEvolutionMode 'failOnNewColumns', pathGlobFilter '[12]-*');
SELECT column_name, kind, rows, suggested_hint FROM cloud_files_drift('bronze') ORDER BY column_name;

-- The hint is the approval.
CREATE OR REPLACE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/sensors'
  OPTIONS (inferColumnTypes 'true', schemaEvolutionMode 'failOnNewColumns', pathGlobFilter '[12]-*',
    schemaHints 'unit STRING');
INSERT INTO bronze SELECT * FROM landing;

SELECT id, reading, unit FROM bronze ORDER BY id;
