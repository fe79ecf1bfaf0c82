-- Loads chosen files again after a bad deploy, and leaves the rows of all other files as they are.
CREATE EXTERNAL TABLE bronze STORED AS DELTA LOCATION 'out/reload_files/orders';

-- The first file loads well. The second meets a query with a wrong factor.
CREATE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/orders'
  OPTIONS (schemaHints 'total DECIMAL(10,2)', pathGlobFilter 'orders-1.json');
INSERT INTO bronze
SELECT id, day, CAST(total * 100 AS BIGINT) AS cents, _rescued_data, _metadata.file_path AS _source_file FROM landing;
CREATE OR REPLACE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/orders';
INSERT INTO bronze
SELECT id, day, CAST(total * 10 AS BIGINT) AS cents, _rescued_data, _metadata.file_path AS _source_file FROM landing;
SELECT id, cents FROM bronze ORDER BY id;

-- The repair. Take reloadFiles out afterwards, or each run reloads these files.
CREATE OR REPLACE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/orders'
  OPTIONS (reloadFiles 'SELECT DISTINCT _source_file FROM bronze WHERE day = ''2026-03-02''');
INSERT INTO bronze
SELECT id, day, CAST(total * 100 AS BIGINT) AS cents, _rescued_data, _metadata.file_path AS _source_file FROM landing;
SELECT id, cents FROM bronze ORDER BY id;
