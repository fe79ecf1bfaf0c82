//! Sends a file to its store in parts, while the rest is still being encoded.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::runtime::JoinSet;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutPayload};

use crate::error::Result;

/// All parts but the last have one size, as some stores demand.
const PART_SIZE: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 4;

/// Dropping one that is unfinished aborts it.
pub struct Upload {
    store: Arc<dyn ObjectStore>,
    path: Path,
    waiting: Vec<Bytes>,
    waiting_size: usize,
    size: u64,
    multipart: Option<Box<dyn MultipartUpload>>,
    parts: JoinSet<object_store::Result<()>>,
}

impl Upload {
    pub fn new(store: Arc<dyn ObjectStore>, path: Path) -> Self {
        Self { store, path, waiting: Vec::new(), waiting_size: 0, size: 0, multipart: None, parts: JoinSet::new() }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn memory(&self) -> usize {
        self.waiting_size + self.parts.len() * PART_SIZE
    }

    pub async fn write(&mut self, pieces: Vec<Bytes>) -> Result<()> {
        for mut bytes in pieces {
            self.size += bytes.len() as u64;
            while self.waiting_size + bytes.len() >= PART_SIZE {
                self.waiting.push(bytes.split_to(PART_SIZE - self.waiting_size));
                self.send_part().await?;
            }
            self.waiting_size += bytes.len();
            self.waiting.extend(Some(bytes).filter(|bytes| !bytes.is_empty()));
        }
        Ok(())
    }

    async fn send_part(&mut self) -> Result<()> {
        while let Some(sent) =
            if self.parts.len() < PARTS_IN_FLIGHT { self.parts.try_join_next() } else { self.parts.join_next().await }
        {
            sent??;
        }
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            None => self.multipart.insert(self.store.put_multipart(&self.path).await?),
        };
        self.waiting_size = 0;
        self.parts.spawn(multipart.put_part(PutPayload::from_iter(self.waiting.drain(..))));
        Ok(())
    }

    pub async fn finish(mut self) -> Result<()> {
        if self.multipart.is_none() {
            self.store.put(&self.path, PutPayload::from_iter(self.waiting.drain(..))).await?;
            return Ok(());
        }
        if !self.waiting.is_empty() {
            self.send_part().await?;
        }
        while let Some(sent) = self.parts.join_next().await {
            sent??;
        }
        if let Some(multipart) = &mut self.multipart {
            multipart.complete().await?;
        }
        self.multipart = None;
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some((mut multipart, runtime)) = self.multipart.take().zip(tokio::runtime::Handle::try_current().ok()) {
            runtime.spawn(async move { multipart.abort().await });
        }
    }
}
