//! The library inside someone else's session.

use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cloudfiles::{CloudFiles, Error, ErrorKind, Event};
use futures::StreamExt;
use parking_lot::Mutex;

use crate::zone::{Zone, cells};

async fn plain(zone: &Zone, sql: &str) -> datafusion::error::Result<String> {
    Ok(cells(&zone.session.context().sql(&zone.expand(sql)).await?.collect().await?).concat().join(" "))
}

/// On a runtime with one thread, which cannot simply block.
#[tokio::test]
async fn plain_sql_loads_once_if_the_columns_match() {
    let zone = Zone::new();
    zone.land("a.json", r#"{"k":"1","v":"a"}"#);
    plain(&zone, "CREATE EXTERNAL TABLE src STORED AS CLOUDFILES LOCATION '$DIR/in'").await.unwrap();
    plain(&zone, "CREATE EXTERNAL TABLE t (k TEXT, v TEXT, _rescued_data TEXT) STORED AS DELTA LOCATION '$DIR/t'")
        .await
        .unwrap();
    assert_eq!(plain(&zone, "SELECT v FROM read_files('$DIR/in', format => 'json')").await.unwrap(), "a");
    assert_eq!(plain(&zone, "INSERT INTO t SELECT * FROM src").await.unwrap(), "1");
    assert_eq!(plain(&zone, "INSERT INTO t SELECT * FROM src").await.unwrap(), "0");
    assert_eq!(plain(&zone, "SELECT * FROM t").await.unwrap(), "1 a NULL");
    let swapped = plain(&zone, "INSERT INTO t SELECT v, k, _rescued_data FROM src").await.unwrap_err();
    assert!(swapped.to_string().contains("CloudFiles::sql"), "{swapped}");
    assert_eq!(plain(&zone, "DELETE FROM t WHERE k = '1'").await.unwrap(), "1");
}

#[tokio::test(flavor = "multi_thread")]
async fn installing_keeps_the_hosts_tables_and_functions() {
    let mut zone = Zone::new();
    let context = SessionContext::new();
    context.sql("CREATE TABLE names AS VALUES ('1', 'one')").await.unwrap();
    context.register_udf(datafusion::functions::string::upper().as_ref().clone().with_aliases(["shout"]));
    zone.session = CloudFiles::install(&context).unwrap();
    zone.land("a.json", r#"{"k":1}"#);
    zone.create("format 'json'").await;
    let script = "INSERT INTO t SELECT shout(column2) AS name FROM src JOIN names ON k = column1; SELECT * FROM t";
    assert_eq!(zone.lines(script).await, ["ONE"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn events_and_error_kinds_reach_the_host() {
    let (mut zone, seen) = (Zone::new(), Arc::new(Mutex::new(Vec::new())));
    let log = Arc::clone(&seen);
    zone.session = zone.session.clone().on_event(move |event| match event {
        Event::Committed(commit) => log.lock().push(format!("{} rows, {} to go", commit.rows, commit.backlog_files)),
        Event::SchemaChanged { changes, .. } => log.lock().extend(changes.clone()),
        _ => {}
    });
    zone.land("a.json", r#"{"k":1}"#);
    zone.land("b.json", r#"{"k":2}"#);
    zone.create("maxFilesPerTrigger '1'").await;
    zone.sql("INSERT INTO t SELECT * FROM src").await;
    zone.land("c.json", r#"{"k":3,"new":1}"#);
    let error = zone.try_sql("INSERT INTO t SELECT * FROM src").await.unwrap_err();
    assert_eq!(Error::find(&error).map(Error::kind), Some(ErrorKind::SchemaEvolved));
    assert_eq!(*seen.lock(), ["1 rows, 1 to go", "1 rows, 0 to go", "added new STRING"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_scan_counts_its_memory_in_the_pool() {
    let mut zone = Zone::new();
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(GreedyMemoryPool::new(1000))).build_arc().unwrap();
    zone.session = CloudFiles::install(&SessionContext::new_with_config_rt(SessionConfig::new(), runtime)).unwrap();
    zone.land("a.json", "{\"k\":\"some text\"}\n".repeat(5000));
    zone.create("format 'json'").await;
    assert!(zone.try_sql("SELECT * FROM src").await.unwrap_err().to_string().contains("CloudFilesExec"));
}

#[tokio::test(flavor = "multi_thread")]
async fn unbounded_statements_follow_files_until_they_are_dropped() {
    for discovery in ["triggerInterval '20 milliseconds'", "useNotifications 'true', minFileAge '50 milliseconds'"] {
        let zone = Zone::new();
        zone.land("a.json", r#"{"k":1}"#);
        zone.sql(&format!(
            "CREATE UNBOUNDED EXTERNAL TABLE src STORED AS CLOUDFILES LOCATION '$DIR/in' OPTIONS ({discovery});
             CREATE EXTERNAL TABLE t STORED AS DELTA LOCATION '$DIR/t'"
        ))
        .await;
        let start = async |sql| zone.session.sql(sql).await.unwrap().execute_stream().await.unwrap();
        let mut streams = [start("INSERT INTO t SELECT * FROM src").await, start("SELECT k FROM src").await];
        for (k, next) in [("1", "new/folder/b.json"), ("2", "c.json")] {
            for (stream, expected) in streams.iter_mut().zip(["1", k]) {
                let batch =
                    tokio::time::timeout(Duration::from_secs(60), stream.next()).await.unwrap().unwrap().unwrap();
                assert_eq!(cells(&[batch])[0][0], expected, "{discovery}");
            }
            if k == "1" {
                zone.land(next, r#"{"k":2}"#);
            }
        }
        drop(streams);
        zone.land("c.json", r#"{"k":3}"#);
        tokio::time::sleep(Duration::from_millis(300)).await;
        assert_eq!(zone.lines("SELECT k FROM t ORDER BY k").await, ["1", "2"]);
    }
}
