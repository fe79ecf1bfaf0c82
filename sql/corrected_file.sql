-- A file is sent again under its old name, and its new rows take the place of its old ones.
COPY (SELECT * FROM (VALUES ('tea', 3), ('cake', 400)) AS t (item, price)) TO 'out/corrected_file/landing/cafe.csv';
COPY (SELECT 'soup' AS item, 6 AS price) TO 'out/corrected_file/landing/kitchen.csv';

-- minFileAge only spares this script a wait. The path column is what finds a file's rows again.
CREATE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'out/corrected_file/landing'
  OPTIONS (allowOverwrites 'replace', minFileAge '0 seconds');
CREATE EXTERNAL TABLE bronze STORED AS DELTA LOCATION 'out/corrected_file/prices';
INSERT INTO bronze SELECT *, _metadata.file_path AS _source_file FROM landing;

-- The correction.
COPY (SELECT * FROM (VALUES ('tea', 3), ('cake', 4)) AS t (item, price)) TO 'out/corrected_file/landing/cafe.csv';
INSERT INTO bronze SELECT *, _metadata.file_path AS _source_file FROM landing;

SELECT item, price FROM bronze ORDER BY item;
