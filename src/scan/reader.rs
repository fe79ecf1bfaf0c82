//! The bytes of one file, exactly as it was listed, from a disk or an object store.

use std::collections::VecDeque;
use std::fs::File;
use std::hash::Hasher;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::{Buf, Bytes};
use datafusion::common::runtime::SpawnedTask;
use object_store::GetOptions;
use parking_lot::Mutex;
use twox_hash::XxHash3_64;

use crate::discover::SourceFile;
use crate::error::{Result, error};
use crate::format::{FileInput, Format, RandomAccess};
use crate::store::Location;

/// The size of one request.
pub const BLOCK: u64 = 4 << 20;
const BLOCKS_AHEAD: usize = 4;

/// How a file stopped being the one that was listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Vanished,
    Changed,
}

type Fetched = object_store::Result<Bytes>;

#[derive(Default)]
struct Position {
    at: u64,
    hasher: Option<XxHash3_64>,
    block: Bytes,
    requested: u64,
    ahead: VecDeque<SpawnedTask<Fetched>>,
}

pub struct Reader {
    root: Location,
    file: SourceFile,
    local: OnceLock<File>,
    runtime: tokio::runtime::Handle,
    /// The first block of a remote file.
    head: OnceLock<Bytes>,
    position: Mutex<Position>,
    fault: OnceLock<Fault>,
    progress: Arc<AtomicU64>,
}

impl Reader {
    /// Opens nothing yet. `progress` counts the bytes read.
    pub fn new(root: &Location, file: SourceFile, progress: Arc<AtomicU64>) -> Arc<Self> {
        let (root, runtime) = (root.clone(), tokio::runtime::Handle::current());
        let (local, head, fault) = Default::default();
        Arc::new(Self { root, file, local, runtime, head, position: Mutex::default(), fault, progress })
    }

    /// Makes [`Self::finish`] give the hash of the content.
    pub fn hashing(self: Arc<Self>) -> Arc<Self> {
        self.position.lock().hasher = Some(XxHash3_64::new());
        self
    }

    /// Whether reading may wait for the network, and so must not happen on a runtime thread.
    pub fn may_wait(&self) -> bool {
        self.root.local().is_none() && self.file.size > self.head.get().map_or(0, |head| head.len() as u64)
    }

    /// Fetches the start of a remote file. A failure is left for the read that needs it.
    pub async fn prefetch(self: Arc<Self>) {
        if self.may_wait()
            && let Ok(Ok(head)) = self.request(0..self.file.size.min(BLOCK)).await
        {
            let _ = self.head.set(head);
        }
    }

    fn request(&self, range: Range<u64>) -> SpawnedTask<Fetched> {
        let (root, path, if_match) = (self.root.clone(), self.file.path.clone(), self.file.e_tag.clone());
        let _runtime = self.runtime.enter();
        SpawnedTask::spawn(async move {
            let location = object_store::path::Path::parse(format!("{}/{path}", root.prefix()))?;
            let options = GetOptions { if_match, range: Some(range.into()), ..GetOptions::default() };
            root.store().get_opts(&location, options).await?.bytes().await
        })
    }

    fn wait(&self, request: SpawnedTask<Fetched>) -> io::Result<Bytes> {
        futures::executor::block_on(request)?.map_err(|cause| match cause {
            object_store::Error::NotFound { .. } => self.fail(Fault::Vanished),
            object_store::Error::Precondition { .. } => self.fail(Fault::Changed),
            other => io::Error::other(crate::Error::from(other)),
        })
    }

    fn fail(&self, fault: Fault) -> io::Error {
        let _ = self.fault.set(fault);
        io::Error::other("it changed or vanished while it was read")
    }

    /// A disk's refusal is not the file's damage, so `ignoreCorruptFiles` must not skip it.
    fn disk_error(&self, cause: io::Error) -> io::Error {
        if cause.kind() == io::ErrorKind::NotFound {
            self.fail(Fault::Vanished)
        } else {
            io::Error::other(error!(Storage, "{cause}"))
        }
    }

    fn read_local(&self, folder: &std::path::Path, buffer: &mut [u8], at: u64) -> io::Result<usize> {
        let file = match self.local.get() {
            Some(file) => file,
            None => {
                let opened = File::open(folder.join(&self.file.path)).map_err(|cause| self.disk_error(cause))?;
                self.local.get_or_init(|| opened)
            }
        };
        #[cfg(unix)]
        let read = std::os::unix::fs::FileExt::read_at(file, buffer, at);
        #[cfg(windows)]
        let read = std::os::windows::fs::FileExt::seek_read(file, buffer, at);
        match read.map_err(|cause| self.disk_error(cause))? {
            0 => Err(self.fail(Fault::Changed)),
            read => Ok(read),
        }
    }

    fn read_remote(&self, position: &mut Position, buffer: &mut [u8]) -> io::Result<usize> {
        if position.block.is_empty() {
            let head = self.head.get().filter(|_| position.at == 0);
            position.requested = position.requested.max(head.map_or(0, |head| head.len() as u64));
            while position.ahead.len() < BLOCKS_AHEAD && position.requested < self.file.size {
                let range = position.requested..self.file.size.min(position.requested + BLOCK);
                position.requested = range.end;
                position.ahead.push_back(self.request(range));
            }
            position.block = match head {
                Some(head) => head.clone(),
                None => self.wait(position.ahead.pop_front().ok_or_else(|| self.fail(Fault::Changed))?)?,
            };
        }
        let length = buffer.len().min(position.block.len());
        position.block.copy_to_slice(&mut buffer[..length]);
        if length == 0 { Err(self.fail(Fault::Changed)) } else { Ok(length) }
    }

    fn read_next(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut position = self.position.lock();
        let length = (self.file.size - position.at).min(buffer.len() as u64) as usize;
        let read = match self.root.local() {
            _ if length == 0 => return Ok(0),
            Some(folder) => self.read_local(folder, &mut buffer[..length], position.at)?,
            None => self.read_remote(&mut position, &mut buffer[..length])?,
        };
        position.at += read as u64;
        if let Some(hasher) = &mut position.hasher {
            hasher.write(&buffer[..read]);
        }
        self.progress.fetch_add(read as u64, Ordering::Relaxed);
        Ok(read)
    }

    fn read_range(&self, range: Range<u64>) -> io::Result<Bytes> {
        match (self.root.local(), self.head.get()) {
            (None, Some(head)) if range.end <= head.len() as u64 => {
                Ok(head.slice(range.start as usize..range.end as usize))
            }
            (None, _) => self.wait(self.request(range)),
            (Some(folder), _) => {
                let (mut bytes, mut filled) = (vec![0; (range.end - range.start) as usize], 0);
                while filled < bytes.len() {
                    filled += self.read_local(folder, &mut bytes[filled..], range.start + filled as u64)?;
                }
                Ok(bytes.into())
            }
        }
    }

    pub fn stream(self: &Arc<Self>) -> Box<dyn Read + Send> {
        Box::new(Stream(Arc::clone(self)))
    }

    pub fn input(self: &Arc<Self>, format: Format) -> FileInput {
        if !format.is_columnar() {
            return FileInput::Stream(self.stream());
        }
        let reader = Arc::clone(self);
        FileInput::Random(RandomAccess::new(
            self.file.size,
            Arc::new(move |range| reader.read_range(range)),
            self.may_wait(),
        ))
    }

    /// The hash of the whole file, which reads whatever of it has not passed yet.
    pub fn finish(self: &Arc<Self>) -> Result<u64> {
        let unread = self.file.size - self.position.lock().at;
        let mut buffer = vec![0; unread.min(256 << 10) as usize];
        while self.read_next(&mut buffer)? > 0 {}
        Ok(self.position.lock().hasher.as_ref().map_or(0, Hasher::finish))
    }

    /// The hash of the whole file, from a second pass that leaves this reader where it is.
    pub fn hash_apart(&self) -> Result<u64> {
        let _runtime = self.runtime.enter();
        let second = Self::new(&self.root, self.file.clone(), Arc::default()).hashing();
        let _ = self.head.get().map(|head| second.head.set(head.clone()));
        let hash = second.finish();
        let _ = second.fault().map(|fault| self.fault.set(fault));
        hash
    }

    /// Whether what was read may not be what was listed. A store checks that with each request; a disk does not.
    pub fn fault(&self) -> Option<Fault> {
        let has_changed = |file: &File| {
            !file.metadata().is_ok_and(|now| SourceFile::on_disk(String::new(), &now).is_same_version(&self.file))
        };
        self.fault.get().copied().or_else(|| self.local.get().is_some_and(has_changed).then_some(Fault::Changed))
    }
}

struct Stream(Arc<Reader>);

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_next(buffer)
    }
}
