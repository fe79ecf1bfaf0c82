-- Takes over a table that another loader has filled, with no gap and no duplicate.

-- Stands for the other loader: it loaded the first day, and left a list of its files.
CREATE EXTERNAL TABLE bronze STORED AS DELTA LOCATION 'out/take_over/orders' OPTIONS (mergeSchema 'true');
INSERT INTO bronze SELECT id, total FROM read_files('sql/landing/orders/day=2026-03-01')
WHERE (SELECT count(*) FROM bronze) = 0;
COPY (SELECT 'day=2026-03-01/orders-1.json' AS path) TO 'out/take_over/loaded.csv';

-- The files on the list are recorded as ADOPTED, and the others load.
CREATE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/orders'
  OPTIONS (inferColumnTypes 'true', alreadyLoaded 'SELECT path FROM read_files(''out/take_over/loaded.csv'')');
INSERT INTO bronze SELECT id, total, _rescued_data FROM landing;

SELECT id, total FROM bronze ORDER BY id;
SELECT split_part(path, '/', -1) AS file_name, ingestion_state FROM cloud_files_state('bronze') ORDER BY path;
