//! Runs the sqllogictest files under `tests/sql`, each in a fresh [`Zone`]. `SLT=word` picks files by their path.
//!
//! Besides SQL, a statement can be one of these, with paths from the scratch folder `$DIR`:
//!
//! | First line | Does |
//! |---|---|
//! | `LAND path [flags]` | writes the other lines to the file, each with a line feed; `%20` in the path is a space |
//! | `REMOVE path`, `MOVE from to`, `CLONE from to` | the same for a file or a folder |
//! | `FIXTURE name path` | copies a file or a folder from `tests/fixtures` |
//! | `FILES path` | a query: the files under a folder |
//!
//! Flags apply in order: `ESCAPED` (no line feeds but `\n`; also `\r`, `\t`, `\\`, `\xff`), `UTF16`, `GZIP`, `ZSTD`,
//! `BZIP2`, `XZ`, `CUT=bytes` (from the end), `APPEND`, `AT=seconds`. `$ENV{NAME}` is an environment variable: a
//! file that uses one that is not set is skipped.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::zone::{Zone, cells, copy_tree};

struct Database(Arc<Zone>);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Failure(String);

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

fn unescape(text: &[u8]) -> Vec<u8> {
    let (mut bytes, mut out) = (text.iter().copied().filter(|byte| *byte != b'\n'), Vec::new());
    while let Some(byte) = bytes.next() {
        out.push(match (byte == b'\\').then(|| bytes.next().unwrap()) {
            None => byte,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            Some(b'x') => u8::from_str_radix(&bytes.by_ref().take(2).map(char::from).collect::<String>(), 16).unwrap(),
            Some(other) => other,
        });
    }
    out
}

fn drain(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn land(zone: &Zone, path: &str, flags: &[&str], text: &str) {
    let (mut content, mut time) = (text.lines().flat_map(|line| [line, "\n"]).collect::<String>().into_bytes(), None);
    for flag in flags {
        content = match flag.split_once('=').unwrap_or((flag, "")) {
            ("ESCAPED", _) => unescape(&content),
            ("UTF16", _) => format!("\u{feff}{}", String::from_utf8(content).unwrap())
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect(),
            ("GZIP", _) => drain(flate2::read::GzEncoder::new(&content[..], Default::default())),
            ("ZSTD", _) => zstd::encode_all(&content[..], 1).unwrap(),
            ("BZIP2", _) => drain(bzip2::read::BzEncoder::new(&content[..], Default::default())),
            ("XZ", _) => drain(liblzma::read::XzEncoder::new(&content[..], 1)),
            ("CUT", bytes) => content[..content.len() - bytes.parse::<usize>().unwrap()].to_vec(),
            ("APPEND", _) => [std::fs::read(zone.path(path)).unwrap(), content].concat(),
            ("AT", seconds) => {
                time = Some(seconds.parse().unwrap());
                content
            }
            _ => panic!("unknown flag {flag}"),
        };
    }
    zone.write(path, content, time);
}

#[async_trait]
impl AsyncDB for Database {
    type Error = Failure;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Failure> {
        let (zone, (first, rest)) = (&self.0, sql.split_once('\n').unwrap_or((sql, "")));
        let mut rows: Vec<Vec<String>> = Vec::new();
        match first.split_whitespace().collect::<Vec<_>>()[..] {
            ["LAND", path, ref flags @ ..] => land(zone, &path.replace("%20", " "), flags, rest),
            ["REMOVE", path] => {
                std::fs::remove_file(zone.path(path)).or_else(|_| std::fs::remove_dir_all(zone.path(path))).unwrap()
            }
            ["MOVE", from, to] => std::fs::rename(zone.path(from), zone.path(to)).unwrap(),
            ["CLONE", from, to] => copy_tree(&zone.path(from), &zone.path(to)),
            ["FIXTURE", name, to] => copy_tree(&Path::new("tests/fixtures").join(name), &zone.path(to)),
            ["FILES", path] => {
                rows = files_under(&zone.path(path)).iter().map(|file| vec![file.display().to_string()]).collect()
            }
            _ => rows = cells(&zone.try_sql(sql).await.map_err(|error| Failure(zone.abridge(&error.to_string())))?),
        }
        let shown = |cell: &String| {
            if cell.is_empty() {
                "(empty)".to_owned()
            } else {
                zone.abridge(cell).replace('\n', "\\n").replace('\r', "\\r")
            }
        };
        Ok(DBOutput::Rows { types: Vec::new(), rows: rows.iter().map(|row| row.iter().map(shown).collect()).collect() })
    }

    async fn shutdown(&mut self) {}
}

/// `None` if a variable is not set.
fn with_variables(script: &str) -> Option<String> {
    let mut parts = script.split("$ENV{");
    let start = parts.next()?.to_owned();
    parts.try_fold(start, |done, part| {
        part.split_once('}').and_then(|(name, rest)| Some(done + &std::env::var(name).ok()? + rest))
    })
}

async fn run_file(path: PathBuf) -> Option<String> {
    let Some(script) = with_variables(&std::fs::read_to_string(&path).unwrap()) else {
        eprintln!("skipped {}: it needs a server", path.display());
        return None;
    };
    let zone = Arc::new(Zone::new());
    let mut runner = Runner::new(move || std::future::ready(Ok(Database(Arc::clone(&zone)))));
    runner
        .run_script_with_name_async(&script, path.display().to_string())
        .await
        .err()
        .map(|error| error.display(false).to_string())
}

#[tokio::test(flavor = "multi_thread")]
async fn sql_files_pass() {
    let wanted = std::env::var("SLT").unwrap_or_default();
    let files: Vec<_> = files_under(Path::new("tests/sql"))
        .into_iter()
        .filter(|path| path.to_string_lossy().contains(&wanted))
        .collect();
    assert!(!files.is_empty());
    let failures: Vec<_> =
        futures::stream::iter(files).map(run_file).buffer_unordered(4).filter_map(std::future::ready).collect().await;
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
