//! Lists a local tree on all cores, with one `stat` a file. object_store makes three, on one thread, and gives up
//! at the first odd name.

use std::fs::{self, DirEntry};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Condvar, Mutex};

use super::{LandingZone, Listing, Selection, SourceFile};
use crate::error::Result;

/// A large folder is shared out in runs of this many entries.
const RUN: usize = 1024;

enum Job {
    Folder(String),
    Entries(String, Vec<DirEntry>),
}

#[derive(Default)]
struct Jobs {
    waiting: Vec<Job>,
    running: usize,
}

struct Walk<F> {
    zone: LandingZone,
    root: PathBuf,
    selection: Selection,
    jobs: Mutex<Jobs>,
    changed: Condvar,
    seen: AtomicU64,
    report: F,
    /// Held by the caller, so that the walk stops when its future is dropped.
    caller: std::sync::Weak<()>,
}

pub async fn list(
    zone: LandingZone,
    root: PathBuf,
    selection: Selection,
    report: impl Fn(u64) + Send + Sync + 'static,
) -> Result<Listing> {
    let waiting = Arc::new(());
    let jobs = Mutex::new(Jobs { waiting: vec![Job::Folder(String::new())], running: 0 });
    let walk = Walk {
        zone,
        root,
        selection,
        jobs,
        changed: Condvar::new(),
        seen: AtomicU64::new(0),
        report,
        caller: Arc::downgrade(&waiting),
    };
    let walk = Arc::new(walk);
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(16);
    let workers = (0..threads).map(|_| Arc::clone(&walk)).map(|walk| tokio::task::spawn_blocking(move || walk.work()));
    let mut listing = Listing::default();
    for part in futures::future::try_join_all(workers).await? {
        listing.files.extend(part.files);
        listing.problems.extend(part.problems);
    }
    Ok(listing)
}

impl<F: Fn(u64)> Walk<F> {
    fn work(&self) -> Listing {
        let (mut listing, mut jobs) = (Listing::default(), self.jobs.lock());
        while self.caller.strong_count() > 0 {
            match jobs.waiting.pop() {
                Some(job) => {
                    jobs.running += 1;
                    parking_lot::MutexGuard::unlocked(&mut jobs, || self.run(job, &mut listing));
                    jobs.running -= 1;
                }
                None if jobs.running == 0 => break,
                None => self.changed.wait(&mut jobs),
            }
        }
        self.changed.notify_all();
        listing
    }

    fn add(&self, job: Job) {
        self.jobs.lock().waiting.push(job);
        self.changed.notify_one();
    }

    fn run(&self, job: Job, listing: &mut Listing) {
        match job {
            Job::Entries(folder, entries) => self.entries(&folder, entries, listing),
            Job::Folder(folder) => {
                let result = self.folder(&folder, listing);
                self.note(&folder, result, listing);
            }
        }
    }

    fn note(&self, path: &str, result: io::Result<()>, listing: &mut Listing) {
        if let Err(cause) = result
            && cause.kind() != io::ErrorKind::NotFound
        {
            listing.problems.push(format!("{} cannot be listed: {cause}", self.zone.root.describe(path)));
        }
    }

    fn folder(&self, folder: &str, listing: &mut Listing) -> io::Result<()> {
        let mut entries = fs::read_dir(self.root.join(folder))?;
        while self.caller.strong_count() > 0 {
            let run = entries.by_ref().take(RUN).collect::<io::Result<Vec<_>>>()?;
            if run.len() < RUN {
                self.entries(folder, run, listing);
                break;
            }
            // Waiting runs hold their names in memory, and their folder open.
            if self.jobs.lock().waiting.len() < 32 {
                self.add(Job::Entries(folder.to_owned(), run));
            } else {
                self.entries(folder, run, listing);
            }
        }
        Ok(())
    }

    fn entries(&self, folder: &str, entries: Vec<DirEntry>, listing: &mut Listing) {
        let count = entries.len() as u64;
        for entry in entries {
            let name = entry.file_name();
            let path = [folder, if folder.is_empty() { "" } else { "/" }, &name.to_string_lossy()].concat();
            let result = self.entry(&entry, &path, name.to_str().is_some(), listing);
            self.note(&path, result, listing);
        }
        (self.report)(self.seen.fetch_add(count, Ordering::Relaxed) + count);
    }

    fn entry(&self, entry: &DirEntry, path: &str, is_unicode: bool, listing: &mut Listing) -> io::Result<()> {
        let (enters, admits) =
            (|| self.zone.enters(path) && self.selection.keeps_folder(path), self.zone.admits_name(path));
        let kind = entry.file_type()?;
        let linked = (kind.is_symlink() && (admits || enters())).then(|| fs::metadata(entry.path())).transpose()?;
        let kind = linked.as_ref().map_or(kind, fs::Metadata::file_type);
        if !((kind.is_dir() && enters()) || (kind.is_file() && admits)) {
            return Ok(());
        }
        if !is_unicode {
            return Err(io::Error::other("its name is not UTF-8. Rename it"));
        }
        if kind.is_dir() {
            // A link to a folder of the zone, or to one above it, would bring the same files twice.
            let seen_anyway = |target: PathBuf, root: PathBuf| -> io::Result<bool> {
                let inside = target.strip_prefix(&root).ok().and_then(|way| way.to_str());
                let mut passed =
                    entry.path().ancestors().skip(1).map(fs::canonicalize).collect::<io::Result<Vec<_>>>()?.into_iter();
                Ok(inside.is_some_and(|way| {
                    super::landing::folders_of(&format!("{way}/")).all(|folder| self.zone.enters(folder))
                }) || passed.any(|folder| folder.starts_with(&target)))
            };
            if linked.is_none() || !seen_anyway(entry.path().canonicalize()?, self.root.canonicalize()?)? {
                self.add(Job::Folder(path.to_owned()));
            }
            return Ok(());
        }
        let file = SourceFile::on_disk(path.to_owned(), &linked.map_or_else(|| entry.metadata(), Ok)?);
        if self.zone.admits_time(&file) && self.selection.keeps_file(&file) {
            listing.files.push(file);
        }
        Ok(())
    }
}
