-- Loads the sample orders into a Delta table. Run it again, and nothing loads.
-- Add a file under sql/landing/orders, and only that file loads.
CREATE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/orders'
  OPTIONS (inferColumnTypes 'true', schemaEvolutionMode 'rescue');
CREATE EXTERNAL TABLE bronze STORED AS DELTA LOCATION 'out/quickstart/orders';

INSERT INTO bronze SELECT *, now() AS _ingested_at FROM landing;

SELECT id, customer.name AS name, total, day, _rescued_data FROM bronze ORDER BY id;
