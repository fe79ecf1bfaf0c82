//! Each row lands once, whichever operation fails and whoever else is writing.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use datafusion::error::Result;
use datafusion_cloudfiles::CloudFiles;
use deltalake_core::logstore::{StorageConfig, default_logstore};
use futures::{StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::flaky::{Flaky, Moment, Trouble};
use crate::zone::{cells, run, session};

const LOAD: &str = "INSERT INTO t SELECT *, _metadata.file_path AS origin FROM src";

struct Lake {
    store: Arc<InMemory>,
    options: &'static str,
}

impl Lake {
    fn new(options: &'static str) -> Self {
        Self { store: Arc::default(), options }
    }

    fn fork(&self) -> Self {
        Self { store: Arc::new(self.store.fork()), options: self.options }
    }

    async fn land(&self, name: usize, record: &str) {
        self.store.put(&format!("in/{name:03}.json").into(), record.to_owned().into()).await.unwrap();
    }

    async fn land_keys(&self, keys: std::ops::Range<usize>) {
        for k in keys {
            self.land(k, &format!(r#"{{"k":{k},"n":1}}"#)).await;
        }
    }

    /// A new process.
    async fn connect(&self, store: &Flaky) -> Result<CloudFiles> {
        let session = session(1);
        session.context().register_object_store(&"mem://lake".parse().unwrap(), Arc::new(store.clone()));
        let script = format!(
            "CREATE EXTERNAL TABLE src STORED AS CLOUDFILES LOCATION 'mem://lake/in/' OPTIONS (inferColumnTypes 'true',
                 schemaEvolutionMode 'addNewColumnsWithTypeWidening', schemaHints 'n INT', maxFilesPerTrigger '1',
                 schemaInference.sampleSize.numFiles '1' {});
             CREATE EXTERNAL TABLE t STORED AS DELTA LOCATION 'mem://lake/t' OPTIONS (mergeSchema 'true')",
            self.options
        );
        run(&session, &script).await.map(|_| session)
    }

    async fn sql(&self, store: &Flaky, sql: &str) -> Result<Vec<String>> {
        Ok(cells(&run(&self.connect(store).await?, sql).await?).concat())
    }

    async fn calmly(&self, sql: &str) -> Vec<String> {
        self.sql(&Flaky::new(&self.store, Trouble::None), sql).await.unwrap()
    }

    async fn names(&self, prefix: &str) -> Vec<String> {
        self.store.list(Some(&prefix.into())).map_ok(|object| object.location.to_string()).try_collect().await.unwrap()
    }
}

const CONTENT: &str = "SELECT concat(k, ':', n) FROM t ORDER BY k";

/// Loads `lake` once for each way in which each operation can fail, and then again in peace. In between, the table
/// must hold one of `interim`, if that is given.
async fn sweep(lake: &Lake, expected: &[String], interim: Option<[&[String]; 2]>) -> Lake {
    let (whole, lake) = (lake.fork(), &lake);
    let counter = Flaky::new(&whole.store, Trouble::None);
    whole.sql(&counter, LOAD).await.unwrap();
    assert_eq!(whole.calmly(CONTENT).await, expected);
    let troubles =
        |at| [Trouble::Once(at, Moment::Before), Trouble::Once(at, Moment::After), Trouble::From(at, Moment::Before)];
    let case = async |trouble| {
        let lake = lake.fork();
        let first = lake.sql(&Flaky::new(&lake.store, trouble), LOAD).await;
        if let Some(states) = interim {
            assert!(states.contains(&&lake.calmly(CONTENT).await[..]), "{trouble:?}");
        }
        // A run that claims success is not helped by a second.
        let rerun = if first.is_ok() && lake.options.is_empty() { "" } else { LOAD };
        assert_eq!(lake.calmly(&format!("{rerun}; {CONTENT}")).await, expected, "{trouble:?}: {first:?}");
        assert!(
            !lake.options.contains("cleanSource") || lake.names("in").await.iter().all(|name| name.starts_with("in/_")),
            "{trouble:?}"
        );
    };
    futures::stream::iter((0..counter.operations()).flat_map(troubles)).map(case).buffer_unordered(2).count().await;
    whole
}

fn content(keys: std::ops::Range<usize>, more: &[&str]) -> Vec<String> {
    keys.map(|k| format!("{k}:1")).chain(more.iter().map(|row| (*row).to_owned())).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn any_failure_in_creation_evolution_and_widening() {
    let lake = Lake::new("");
    lake.land_keys(0..1).await;
    lake.land(1, r#"{"k":1,"n":5000000000,"new":true}"#).await;
    lake.land(2, r#"{"k":2,"n":1}"#).await;
    let whole = sweep(&lake, &content(0..1, &["1:5000000000", "2:1"]), None).await;
    assert_eq!(
        whole.calmly("SELECT change FROM cloud_files_schema_history('t') WHERE version > 0 ORDER BY 1").await,
        ["added", "widened"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn any_failure_in_folding_and_garbage_collection() {
    let lake = Lake::new("");
    lake.land_keys(0..15).await;
    lake.calmly(LOAD).await;
    lake.land_keys(15..17).await;
    let whole = sweep(&lake, &content(0..17, &[]), None).await;
    assert_eq!(whole.names("t/_cloudfiles/streams/src/files").await.len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_swap_shows_the_old_rows_or_the_new() {
    let lake = Lake::new(", allowOverwrites 'replace'");
    lake.land_keys(0..2).await;
    lake.calmly(LOAD).await;
    lake.land(1, r#"{"k":7,"n":7}"#).await;
    let (old, new) = (content(0..2, &[]), content(0..1, &["7:7"]));
    sweep(&lake, &new, Some([&old, &new])).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn any_failure_in_cleaning() {
    let lake = Lake::new(
        ", cleanSource 'MOVE', cleanSource.moveDestination 'mem://lake/done', cleanSource.retentionDuration '0 seconds'",
    );
    lake.land_keys(0..1).await;
    assert_eq!(sweep(&lake, &content(0..1, &[]), None).await.names("done").await, ["done/000.json"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn rivals_under_seeded_interleavings() {
    for seed in 0..4 {
        let lake = Lake::new("");
        lake.land_keys(0..18).await;
        lake.land(18, r#"{"k":18,"n":5000000000,"new":true}"#).await;
        lake.land(19, r#"{"k":19,"n":1}"#).await;
        let [first, second] = [0, 1].map(|rival| Flaky::new(&lake.store, Trouble::Delays(2 * seed + rival)));
        let (first, second) = tokio::join!(lake.sql(&first, LOAD), lake.sql(&second, LOAD));
        let loaded = [first, second].map(|result| result.unwrap()[0].parse::<usize>().unwrap());
        assert_eq!(loaded[0] + loaded[1], 20, "seed {seed}");
        assert_eq!(lake.calmly(CONTENT).await, content(0..18, &["18:5000000000", "19:1"]), "seed {seed}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn beside_another_engines_append_delete_and_optimize() {
    for seed in 0..3 {
        let lake = Lake::new("");
        lake.land_keys(0..2).await;
        lake.calmly(LOAD).await;
        lake.land_keys(2..12).await;
        let (ours, theirs) = (
            Flaky::new(&lake.store, Trouble::Delays(seed)),
            Arc::new(Flaky::new(&lake.store, Trouble::Delays(seed + 100))),
        );
        let log = default_logstore(
            Arc::new(PrefixStore::new(Arc::clone(&theirs), "t")),
            theirs,
            &"mem://lake/t/".parse().unwrap(),
            &StorageConfig::default(),
        );
        let open = async || {
            let mut table = deltalake_core::DeltaTable::new(Arc::clone(&log));
            table.load().await.unwrap();
            table
        };
        let other_engine = async {
            let row = RecordBatch::try_from_iter([("k", Arc::new(Int64Array::from(vec![99])) as _)]).unwrap();
            let merge = deltalake_core::operations::write::SchemaMode::Merge;
            // delta-rs gives up when it loses a race, and its users try again.
            while open().await.write([row.clone()]).with_schema_mode(merge).await.is_err() {}
            while open().await.delete().with_predicate("k = 0").await.is_err() {}
            while open().await.optimize().await.is_err() {}
        };
        tokio::join!(lake.sql(&ours, LOAD), other_engine).0.unwrap();
        assert_eq!(lake.calmly(&format!("{LOAD}; {CONTENT}")).await, content(1..12, &["99:"]), "seed {seed}");
    }
}
