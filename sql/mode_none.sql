-- none: new keys are dropped, and there is no rescue column. A value that does not fit would fail the INSERT.
CREATE EXTERNAL TABLE bronze STORED AS DELTA LOCATION 'out/mode_none/sensors';

-- At first the zone shows one file, and the schema comes from it: id BIGINT, reading BIGINT.
CREATE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/sensors'
  OPTIONS (inferColumnTypes 'true', schemaEvolutionMode 'none', pathGlobFilter '1-*');
INSERT INTO bronze SELECT * FROM landing;

-- A file with the new key `unit` arrives. A notice counts the values that were dropped.
CREATE OR REPLACE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/sensors'
  OPTIONS (inferColumnTypes 'true', schemaEvolutionMode 'none', pathGlobFilter '[12]-*');
INSERT INTO bronze SELECT * FROM landing;

SELECT * FROM bronze ORDER BY id;
