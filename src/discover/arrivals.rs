//! Tells a run without end when to look, and at which files.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use notify::event::{AccessKind, AccessMode, ModifyKind, RenameMode};
use notify::{EventKind, RecursiveMode, Watcher};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::LandingZone;
use crate::error::{Result, error, fail};

/// Events past this many are dropped, and a listing makes up for them.
const BUFFERED_EVENTS: usize = 100_000;

pub enum Arrival {
    /// Anything may have changed: list the zone.
    Anything,
    /// These files were closed, or renamed into place, so they need no time to settle.
    Finished(Vec<String>),
}

enum Heard {
    Finished(PathBuf),
    /// Written to, or linked, by a program that may not be done.
    Touched(PathBuf),
    /// The system has lost events.
    Unknown,
}

struct Notifications {
    _watcher: notify::RecommendedWatcher,
    heard: mpsc::Receiver<Heard>,
    overflowed: std::sync::Arc<std::sync::atomic::AtomicBool>,
    root: PathBuf,
}

pub struct Arrivals {
    zone: LandingZone,
    notifications: Option<Notifications>,
    listing_interval: Duration,
    next_listing: Instant,
    min_file_age: Duration,
    /// Files that were touched and not closed, with when they count as settled.
    unsettled: HashMap<String, Instant>,
}

impl Arrivals {
    /// Lists at every `interval`.
    pub fn polling(zone: LandingZone, interval: Duration) -> Self {
        let (next_listing, min_file_age) = (Instant::now(), Duration::ZERO);
        Self {
            zone,
            notifications: None,
            listing_interval: interval,
            next_listing,
            min_file_age,
            unsettled: HashMap::new(),
        }
    }

    /// Hears of files from the file system, and lists at every `backfill_interval`.
    pub fn listening(zone: LandingZone, backfill_interval: Duration, min_file_age: Duration) -> Result<Self> {
        let Some(root) = zone.root.local().map(std::fs::canonicalize).transpose()? else {
            fail!(
                Unsupported,
                "useNotifications works on local folders only. Without it, {} is listed at every triggerInterval.",
                zone.root
            )
        };
        let (sender, heard) = mpsc::channel(BUFFERED_EVENTS);
        let overflowed = std::sync::Arc::<std::sync::atomic::AtomicBool>::default();
        let lost = std::sync::Arc::clone(&overflowed);
        let watch = || {
            let mut watcher = notify::recommended_watcher(move |event| {
                for heard in interpret(event) {
                    lost.fetch_or(sender.try_send(heard).is_err(), std::sync::atomic::Ordering::Relaxed);
                }
            })?;
            watcher.watch(&root, RecursiveMode::Recursive).map(|()| watcher)
        };
        let _watcher = watch().map_err(|cause| error!(Storage, "{} cannot be watched: {cause}", zone.root))?;
        let notifications = Some(Notifications { _watcher, heard, overflowed, root });
        Ok(Self { notifications, min_file_age, ..Self::polling(zone, backfill_interval) })
    }

    /// Makes the next arrival a listing, no later than `delay` from now.
    pub fn list_within(&mut self, delay: Duration) {
        self.next_listing = self.next_listing.min(Instant::now() + delay);
    }

    /// Safe to cancel: nothing heard is lost.
    pub async fn next(&mut self) -> Arrival {
        loop {
            let now = Instant::now();
            if now >= self.next_listing {
                self.next_listing = now + self.listing_interval;
                return Arrival::Anything;
            }
            let settled: Vec<_> = self.unsettled.extract_if(|_, due| *due <= now).map(|(path, _)| path).collect();
            if !settled.is_empty() {
                return Arrival::Finished(settled);
            }
            let deadline = self.unsettled.values().copied().fold(self.next_listing, Instant::min);
            let Some(notifications) = &mut self.notifications else {
                tokio::time::sleep_until(deadline).await;
                continue;
            };
            let mut heard = Vec::new();
            let _ = tokio::time::timeout_at(deadline, notifications.heard.recv_many(&mut heard, BUFFERED_EVENTS)).await;
            let now = Instant::now();
            if notifications.overflowed.swap(false, std::sync::atomic::Ordering::Relaxed) {
                self.next_listing = now;
            }
            for event in heard {
                let (path, due) = match event {
                    Heard::Finished(path) => (path, now),
                    Heard::Touched(path) => (path, now + self.min_file_age),
                    Heard::Unknown => {
                        self.next_listing = now;
                        continue;
                    }
                };
                let relative = path.strip_prefix(&notifications.root).ok().and_then(|way| way.to_str());
                match relative.map(|way| way.replace(std::path::MAIN_SEPARATOR, "/")) {
                    Some(way) if path.is_dir() => {
                        let files = files_under(&path).into_iter().map(|inner| format!("{way}/{inner}"));
                        for file in files.filter(|file| self.zone.admits(file)) {
                            self.unsettled.entry(file).or_insert(now + self.min_file_age);
                        }
                    }
                    Some(way) if self.zone.admits(&way) => drop(self.unsettled.insert(way, due)),
                    _ => {}
                }
            }
        }
    }
}

/// The files of a new folder, which may have been there before it was watched.
fn files_under(folder: &std::path::Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let files = entries.filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        Some(match entry.file_type().ok()?.is_dir() {
            true => files_under(&entry.path()).into_iter().map(|inner| format!("{name}/{inner}")).collect(),
            false => vec![name],
        })
    });
    files.flatten().collect()
}

fn interpret(event: notify::Result<notify::Event>) -> Vec<Heard> {
    let Some(event) = event.ok().filter(|event| !event.need_rescan()) else { return vec![Heard::Unknown] };
    let heard = match event.kind {
        EventKind::Access(AccessKind::Close(AccessMode::Write))
        | EventKind::Modify(ModifyKind::Name(RenameMode::To)) => Heard::Finished,
        EventKind::Modify(ModifyKind::Name(RenameMode::From | RenameMode::Both) | ModifyKind::Metadata(_)) => {
            return Vec::new();
        }
        EventKind::Create(_) | EventKind::Modify(_) => Heard::Touched,
        _ => return Vec::new(),
    };
    event.paths.into_iter().map(heard).collect()
}
