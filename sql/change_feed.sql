-- Turns a feed of changes into the latest row of each key.
CREATE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/customer_changes'
  OPTIONS (inferColumnTypes 'true');
CREATE EXTERNAL TABLE bronze STORED AS DELTA LOCATION 'out/change_feed/changes';
CREATE EXTERNAL TABLE customers STORED AS DELTA LOCATION 'out/change_feed/customers';

INSERT INTO bronze SELECT *, _metadata.file_name AS _file_name, _metadata.position AS _position FROM landing;

-- Customer 1 moves twice in the same second. The record that is later in its file wins.
INSERT OVERWRITE customers
SELECT id, city FROM (
  SELECT *, row_number() OVER (PARTITION BY id ORDER BY changed_at DESC, _file_name DESC, _position DESC) AS age
  FROM bronze
) WHERE age = 1 AND op <> 'delete';

SELECT * FROM customers ORDER BY id;
