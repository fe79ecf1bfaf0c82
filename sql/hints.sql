-- Hints type the columns that they name, and the others stay STRING. `paid` is in no file yet, so its hint adds it.
CREATE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/invoices'
  OPTIONS (schemaHints 'invoice INT, issued DATE, amount DECIMAL(10,2), paid BOOLEAN',
    dateFormat 'dd.MM.yyyy', decimalSeparator ',');
CREATE EXTERNAL TABLE bronze STORED AS DELTA LOCATION 'out/hints/invoices';
INSERT INTO bronze SELECT * FROM landing;

-- A hint is no cast: 9,999 has too many decimals, so it is rescued, not rounded.
SELECT invoice, issued, amount, postcode, paid, json_as_text(_rescued_data, 'amount') AS rescued_amount
FROM bronze ORDER BY invoice;

-- A dotted path reaches into a nested value.
DESCRIBE SELECT customer FROM read_files('sql/landing/orders', schemaHints => 'customer.vip BOOLEAN');
