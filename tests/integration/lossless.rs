//! Seeded properties: no value is lost or changed, and a schema does not depend on the order of files.

use arrow::array::{Array, AsArray, RecordBatch, StructArray};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use serde_json::{Value, json};

use crate::random::Random;
use crate::zone::Zone;

/// A cell as JSON whose scalars are all text, so that nothing is rounded on the way.
fn cell(array: &dyn Array, row: usize) -> Value {
    match array.data_type() {
        _ if array.is_null(row) => Value::Null,
        DataType::Struct(fields) => fields
            .iter()
            .zip(array.as_struct().columns())
            .map(|(field, column)| (field.name().clone(), cell(column, row)))
            .collect(),
        DataType::List(_) => {
            let elements = array.as_list::<i32>().value(row);
            (0..elements.len()).map(|at| cell(&elements, at)).collect()
        }
        _ => json!(array_value_to_string(array, row).unwrap()),
    }
}

pub fn rows(batches: Vec<RecordBatch>) -> Vec<Value> {
    let of_batch = |batch: StructArray| (0..batch.len()).map(|row| cell(&batch, row)).collect::<Vec<_>>();
    batches.into_iter().map(StructArray::from).flat_map(of_batch).collect()
}

fn without_padding(number: &str) -> &str {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}

/// Whether `original` can be rebuilt from what its column holds and what was rescued of it.
fn rebuilds(original: &Value, stored: &Value, rescued: &Value) -> bool {
    match (original, stored) {
        _ if !rescued.is_null() && rescued == original => true,
        (Value::Object(members), Value::Object(columns)) => {
            let rescued_keys = rescued.as_object().into_iter().flat_map(|object| object.keys());
            members
                .keys()
                .chain(columns.keys())
                .chain(rescued_keys)
                .all(|key| rebuilds(&original[key], &stored[key], &rescued[key]))
        }
        _ if !rescued.is_null() => false,
        (Value::Array(elements), Value::Array(cells)) => {
            elements.len() == cells.len()
                && elements.iter().zip(cells).all(|(element, cell)| rebuilds(element, cell, &Value::Null))
        }
        (Value::String(text), Value::String(cell)) => {
            text == cell || text == without_padding(cell) || *cell == format!("{text}T00:00:00Z")
        }
        (Value::Number(number), Value::String(cell)) => without_padding(&number.to_string()) == without_padding(cell),
        (Value::Null, _) => stored.is_null(),
        (_, Value::String(cell)) => serde_json::from_str::<Value>(cell).is_ok_and(|parsed| parsed == *original),
        _ => false,
    }
}

fn assert_rebuilds(records: &[Value], rows: Vec<Value>, case: &str) {
    assert_eq!(rows.len(), records.len(), "{case}");
    for (record, mut row) in records.iter().zip(rows) {
        let rescued = row.as_object_mut().unwrap().remove("_rescued_data").unwrap();
        let mut rescued: Value = rescued.as_str().map_or(Value::Null, |json| serde_json::from_str(json).unwrap());
        if let Some(members) = rescued.as_object_mut() {
            assert!(members.remove("_file_path").is_some());
        }
        assert!(rebuilds(record, &row, &rescued), "{case}\nrecord  {record}\ncolumns {row}\nrescued {rescued}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn any_record_rebuilds_wherever_chunks_end() {
    for seed in 0..60 {
        let (zone, mut random) = (Zone::with_threads(3), Random::new(seed));
        let (drifted, sampled) =
            (random.records(0, 60, seed as usize, 0.2), random.records(60, 20, seed as usize, 0.0));
        zone.land("a.json", random.frame(&drifted));
        zone.land("b.json", random.frame(&sampled));
        let (typed, chunk) = (seed % 5 > 0, random.pick(&[1, 2, 7, 33, 100, 1000, 100_000]));
        zone.create(&format!(
            "inferColumnTypes '{typed}', chunkSize '{chunk}', schemaInference.sampleSize.numFiles '1'"
        ))
        .await;
        let found = rows(zone.sql("SELECT * FROM src ORDER BY CAST(id AS INT)").await);
        assert_rebuilds(&[drifted, sampled].concat(), found, &format!("seed {seed}"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_mode_loses_a_value_under_drift() {
    let modes = ["'addNewColumns'", "'addNewColumnsWithTypeWidening'", "'rescue'", "'failOnNewColumns'"];
    for (seed, mode) in (0..16).zip(modes.into_iter().cycle()) {
        let (zone, mut random, mut records, mut hints) =
            (Zone::new(), Random::new(seed), Vec::new(), "id INT".to_owned());
        for drift in [0.0, 0.05, 0.3] {
            let file = random.records(records.len(), 25, seed as usize, drift);
            zone.land(&format!("{}.json", records.len()), random.frame(&file));
            records.extend(file);
            for attempt in 0.. {
                zone.create(&format!("inferColumnTypes 'true', schemaEvolutionMode {mode}, schemaHints '{hints}'"))
                    .await;
                let Err(error) = zone.try_sql("INSERT INTO t SELECT * FROM src").await else { break };
                let message = error.to_string();
                assert!(
                    attempt == 0 && (message.contains("UNKNOWN_FIELD") || message.contains("schemaHints '")),
                    "seed {seed}: {message}"
                );
                hints.extend(
                    message
                        .split_once("schemaHints '")
                        .map(|(_, advice)| format!(", {}", advice.trim_end_matches("'."))),
                );
            }
        }
        let found = rows(zone.sql("SELECT * FROM t ORDER BY id").await);
        // Where a person has approved DOUBLE or TIMESTAMP, rounding is theirs too, so those records are not compared.
        let is_exact = |record: &Value| {
            !mode.contains("fail")
                || record.to_string().split(|letter: char| !letter.is_ascii_digit()).all(|digits| digits.len() < 9)
        };
        assert_eq!(found.len(), records.len());
        let (records, found): (Vec<_>, Vec<_>) =
            records.into_iter().zip(found).filter(|(record, _)| is_exact(record)).unzip();
        assert_rebuilds(&records, found, &format!("seed {seed}, {mode}"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn widening_keeps_every_value_in_its_column() {
    for seed in 0..8 {
        let (zone, mut random, mut numbers) = (Zone::new(), Random::new(seed), Vec::new());
        zone.create("schemaHints 'id INT, n TINYINT', schemaEvolutionMode 'addNewColumnsWithTypeWidening'").await;
        for (file, digits) in [2, 4, 9, 12, 18, 24].into_iter().enumerate() {
            let whole: String = (0..digits).map(|_| char::from(b'1' + random.below(9) as u8)).collect();
            // A fraction before BIGINT would make the column DOUBLE, which no wider type follows.
            let fraction = if digits > 12 { random.pick(&["", ".5", ".0625"]) } else { "" };
            numbers.push(format!("{}{whole}{fraction}", random.pick(&["", "-"])));
            zone.land(&format!("{file}.json"), format!(r#"{{"id":{file},"n":{}}}"#, numbers[file]));
            zone.sql("INSERT INTO t SELECT * FROM src").await;
        }
        let found = zone.lines("SELECT n FROM t WHERE _rescued_data IS NULL ORDER BY id").await;
        assert_eq!(found.iter().map(|number| without_padding(number)).collect::<Vec<_>>(), numbers, "seed {seed}");
    }
}

fn in_name_order(ty: &DataType) -> Value {
    match ty {
        DataType::Struct(fields) => {
            let sorted: std::collections::BTreeMap<_, _> =
                fields.iter().map(|field| (field.name().to_lowercase(), in_name_order(field.data_type()))).collect();
            json!(sorted)
        }
        DataType::List(element) => json!([in_name_order(element.data_type())]),
        scalar => json!(scalar.to_string()),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn inference_does_not_depend_on_file_order_or_threads() {
    for seed in 0..20 {
        let mut random = Random::new(seed);
        let mut files: Vec<_> = (0..5).map(|_| random.records(0, 4, seed as usize, 0.05)).collect();
        let infer = async |files: &[Vec<Value>], threads| {
            let zone = Zone::with_threads(threads);
            files
                .iter()
                .enumerate()
                .for_each(|(name, file)| zone.land(&format!("{name}.json"), json!(file).to_string()));
            zone.create("inferColumnTypes 'true', chunkSize '50'").await;
            DataType::Struct(zone.session.sql("SELECT * FROM src").await.unwrap().schema().fields().clone())
        };
        let first = infer(&files, 1).await;
        assert_eq!(infer(&files, 4).await, first, "seed {seed}");
        rand::seq::SliceRandom::shuffle(&mut files[..], &mut random.0);
        assert_eq!(in_name_order(&infer(&files, 2).await), in_name_order(&first), "seed {seed}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_varied_feed_evolves_one_table() {
    let (zone, mut random) = (Zone::new(), Random::new(1));
    for file in 0..300 {
        let leaves: Value =
            (0..10).map(|leaf| (format!("f{}", file % 10 * 10 + leaf), json!(random.below(100)))).collect();
        zone.land(&format!("{file}.json"), format!("{:#}", json!({ format!("g{}", file / 10): { "in": leaves } })));
    }
    zone.create("inferColumnTypes 'true', restartOnSchemaChange 'true', maxFilesPerTrigger '100', schemaInference.sampleSize.numFiles '1'").await;
    zone.sql("INSERT INTO t SELECT * FROM src").await;
    assert_eq!(zone.lines("SELECT count(*), count(_rescued_data), count(g7['in']['f33']) FROM t").await, ["300 0 1"]);
}
