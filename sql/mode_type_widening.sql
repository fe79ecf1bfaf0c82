-- addNewColumnsWithTypeWidening: columns are added and types grow, and the statement carries on.
CREATE EXTERNAL TABLE bronze STORED AS DELTA LOCATION 'out/mode_type_widening/sensors' OPTIONS (mergeSchema 'true');

-- At first the zone shows one file, and the schema comes from it: id BIGINT, reading BIGINT.
CREATE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/sensors'
  OPTIONS (inferColumnTypes 'true', schemaEvolutionMode 'addNewColumnsWithTypeWidening', pathGlobFilter '1-*');
INSERT INTO bronze SELECT * FROM landing;

-- Two more files arrive. 20.5 widens reading to a DECIMAL; "n/a" is rescued, as widenToString is off.
CREATE OR REPLACE EXTERNAL TABLE landing STORED AS CLOUDFILES LOCATION 'sql/landing/sensors'
  OPTIONS (inferColumnTypes 'true', schemaEvolutionMode 'addNewColumnsWithTypeWidening');
INSERT INTO bronze SELECT * FROM landing;

SELECT id, reading, unit, json_as_text(_rescued_data, 'reading') AS rescued_reading FROM bronze ORDER BY id;
SELECT version, change, column_name, old_type, new_type
FROM cloud_files_schema_history('bronze') ORDER BY version, column_name;
