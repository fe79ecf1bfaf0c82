//! The local file system, with writes that survive a power cut. object_store's own never syncs.

use std::fs::{self, File};
use std::io::{self, IoSlice, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMode,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use parking_lot::Mutex;

#[derive(Debug, Default)]
pub struct DurableFileSystem(LocalFileSystem);

impl std::fmt::Display for DurableFileSystem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("DurableFileSystem")
    }
}

/// A file under a temporary name, which is removed when this is dropped.
#[derive(Debug)]
struct Staged {
    file: Mutex<File>,
    temporary: PathBuf,
    destination: PathBuf,
}

impl Staged {
    fn create(destination: PathBuf) -> io::Result<Self> {
        let folder = destination.parent().ok_or(io::ErrorKind::InvalidInput)?;
        create_folder(folder)?;
        // A name that no Delta reader takes for its own, and that VACUUM collects after a crash.
        let temporary = folder.join(format!("staged-{}.tmp", uuid::Uuid::new_v4().simple()));
        Ok(Self { file: Mutex::new(File::create_new(&temporary)?), temporary, destination })
    }

    fn write_durably(&self, offset: u64, payload: &PutPayload) -> io::Result<()> {
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(offset))?;
        let mut slices: Vec<_> =
            payload.iter().filter(|part| !part.is_empty()).map(|part| IoSlice::new(part)).collect();
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            match file.write_vectored(rest) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(&mut rest, written),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        file.sync_data()
    }

    fn publish(&self, mode: &PutMode) -> io::Result<PutResult> {
        match mode {
            PutMode::Overwrite => fs::rename(&self.temporary, &self.destination)?,
            PutMode::Create => fs::hard_link(&self.temporary, &self.destination)?,
            PutMode::Update(_) => return Err(io::ErrorKind::Unsupported.into()),
        }
        sync_parent(&self.destination)?;
        Ok(PutResult { e_tag: None, version: None })
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.temporary);
    }
}

pub fn sync_parent(path: &std::path::Path) -> io::Result<()> {
    match path.parent() {
        // Only Unix can open a folder to sync it.
        Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
        _ => Ok(()),
    }
}

pub fn create_folder(folder: &std::path::Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    folder.parent().map_or(Ok(()), create_folder)?;
    match fs::create_dir(folder) {
        Err(error) if !folder.is_dir() => Err(io::Error::other(format!("{}: {error}", folder.display()))),
        _ => sync_parent(folder),
    }
}

async fn blocking<T: Send + 'static>(
    path: PathBuf,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?.map_err(|cause| match cause.kind() {
        io::ErrorKind::AlreadyExists => Error::AlreadyExists { path: path.display().to_string(), source: cause.into() },
        _ => Error::Generic { store: "disk", source: format!("cannot write {}: {cause}", path.display()).into() },
    })
}

#[derive(Debug)]
struct Upload {
    staged: Arc<Staged>,
    offset: u64,
}

#[async_trait]
impl MultipartUpload for Upload {
    /// Each part is synced as it comes, so that the disk works while the next is encoded.
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let (staged, offset) = (Arc::clone(&self.staged), self.offset);
        self.offset += data.content_length() as u64;
        Box::pin(blocking(staged.destination.clone(), move || staged.write_durably(offset, &data)))
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let staged = Arc::clone(&self.staged);
        blocking(staged.destination.clone(), move || staged.publish(&PutMode::Overwrite)).await
    }

    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl ObjectStore for DurableFileSystem {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let destination = self.0.path_to_filesystem(location)?;
        blocking(destination.clone(), move || {
            let staged = Staged::create(destination)?;
            staged.write_durably(0, &payload)?;
            staged.publish(&options.mode)
        })
        .await
    }

    async fn put_multipart_opts(&self, location: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        let destination = self.0.path_to_filesystem(location)?;
        let staged = blocking(destination.clone(), move || Staged::create(destination)).await?;
        Ok(Box::new(Upload { staged: Arc::new(staged), offset: 0 }))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.0.get_opts(location, options).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.0.get_ranges(location, ranges).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.0.delete_stream(locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list(prefix)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.0.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        let destination = self.0.path_to_filesystem(to)?;
        let folder = destination.clone();
        blocking(destination.clone(), move || folder.parent().map_or(Ok(()), create_folder)).await?;
        self.0.copy_opts(from, to, options).await?;
        blocking(destination.clone(), move || sync_parent(&destination)).await
    }
}
