-- Rebuilds a table with other types, in one commit.

-- Loaded with the defaults, total is a STRING.
CREATE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/orders';
CREATE EXTERNAL TABLE bronze STORED AS DELTA LOCATION 'out/rebuild/orders';
INSERT INTO bronze SELECT * FROM landing;
SELECT id, total FROM bronze ORDER BY id;

-- A stored schema is never inferred again, so the new types need an empty schemaLocation. Keep that option afterwards.
CREATE OR REPLACE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/orders'
  OPTIONS (schemaLocation 'out/rebuild/typed_schema', inferColumnTypes 'true', schemaHints 'total DECIMAL(10,2)');
CREATE OR REPLACE EXTERNAL TABLE bronze STORED AS DELTA LOCATION 'out/rebuild/orders'
  OPTIONS (overwriteSchema 'true');
INSERT OVERWRITE bronze SELECT * FROM landing;
SELECT id, total, arrow_typeof(total) AS total_type FROM bronze ORDER BY id;

-- The stream goes on from the files of the rebuild, so this loads nothing.
INSERT INTO bronze SELECT * FROM landing;
