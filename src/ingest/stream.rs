//! A stream's progress: the table's log and the checkpoint, kept in step.

use std::sync::Arc;

use parking_lot::RwLock;

use crate::checkpoint::{CheckpointStore, EntryId, FileRecord, FileState, Header, Identity, Index, Link};
use crate::delta::{Commit, DeltaTable, Landing, Log};
use crate::error::{Result, fail};

/// A listing can miss both a fold and what it replaces, so a broken chain is looked at again before it is believed.
const LOOKS: usize = 3;

/// Why a stream's checkpoint does not describe its table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Doubt {
    CheckpointGone,
    TableReplaced,
    /// The checkpoint has commits that the log lacks.
    LogRolledBack,
    /// By the commit of this version.
    Restored(u64),
}

pub struct Stream {
    pub store: CheckpointStore,
    pub log: Log,
    /// Newest first.
    chain: Vec<Link>,
    /// The head's.
    pub header: Option<Header>,
    pub index: Arc<RwLock<Index>>,
    /// The highest id that was seen, committed or not.
    highest: Option<EntryId>,
    /// No version up to here takes back the head's commit.
    trusted_version: Option<u64>,
}

impl Stream {
    /// Reads only the log. [`Self::sync`] reads the checkpoint.
    pub async fn open(table: &DeltaTable, store: CheckpointStore) -> Result<Self> {
        let log = Log::open(&table.location, Some(store.app_id())).await?;
        Ok(Self {
            store,
            log,
            chain: Vec::new(),
            header: None,
            index: Arc::default(),
            highest: None,
            trusted_version: None,
        })
    }

    pub fn head(&self) -> Option<EntryId> {
        self.log.state.as_ref()?.txn.map(EntryId)
    }

    /// The head that the index stands for. The log may have moved past it.
    pub fn synced_head(&self) -> Option<EntryId> {
        self.chain.first().map(|link| link.id)
    }

    /// Brings the index to the head that the log names.
    pub async fn sync(&mut self) -> Result<Option<Doubt>> {
        let mut looks = 0;
        loop {
            let Some(doubt) = self.try_sync().await? else { return Ok(None) };
            // A rival that has moved on makes a sound checkpoint look wrong.
            let before = (self.head(), self.log.table_id().map(str::to_owned));
            self.log.refresh().await?;
            looks = if before == (self.head(), self.log.table_id().map(str::to_owned)) { looks + 1 } else { 0 };
            if looks == LOOKS || (looks > 0 && doubt != Doubt::CheckpointGone) {
                return Ok(Some(doubt));
            }
        }
    }

    async fn try_sync(&mut self) -> Result<Option<Doubt>> {
        let head = self.head();
        if head.is_none() || head != self.synced_head() {
            let links = self.store.links().await?;
            self.highest = links.iter().map(|link| link.id).max();
            if let Some(doubt) = self.read_chain(&links).await? {
                return Ok(Some(doubt));
            }
            if links.iter().any(|link| link.follows_more_than(head)) {
                return Ok(Some(Doubt::LogRolledBack));
            }
        }
        let Some(header) = &self.header else { return Ok(None) };
        if Some(header.table_id.as_str()) != self.log.table_id() {
            return Ok(Some(Doubt::TableReplaced));
        }
        if self.trusted_version != self.log.version() && Some(header.table_version) != self.log.version() {
            // A restore is judged against the stream's own commit, so only the need for a second look is saved.
            let is_quiet = match self.trusted_version {
                Some(trusted) => self.log.undone_at(trusted + 1).await?.is_none(),
                None => false,
            };
            if !is_quiet && let Some(version) = self.log.undone_at(header.table_version).await? {
                return Ok(Some(Doubt::Restored(version)));
            }
        }
        self.trusted_version = self.log.version();
        Ok(None)
    }

    async fn read_chain(&mut self, links: &[Link]) -> Result<Option<Doubt>> {
        let Some(head) = self.head() else {
            if self.header.take().is_some() {
                (self.chain, self.index) = Default::default();
            }
            let newest = links.iter().max_by_key(|link| link.id).copied();
            let objects = self.store.open(newest.as_slice()).await?.unwrap_or_default();
            let is_foreign = objects.iter().any(|object| Some(object.header.table_id.as_str()) != self.log.table_id());
            return Ok(is_foreign.then_some(Doubt::TableReplaced));
        };
        let Some(chain) = CheckpointStore::chain(links, head) else { return Ok(Some(Doubt::CheckpointGone)) };
        let known = self.chain.first().map_or(0, |link| link.id.sequence());
        let unread = match chain.iter().take_while(|link| link.id.sequence() > known).count() {
            0 => chain.len(),
            newer => newer,
        };
        let Some(objects) = self.store.open(&chain[..unread]).await? else { return Ok(Some(Doubt::CheckpointGone)) };
        let (header, index, starts_over) = (objects[0].header.clone(), Arc::clone(&self.index), unread == chain.len());
        // Until the index is whole again, it stands for no head.
        self.chain.clear();
        let fill = move || {
            let mut index = index.write();
            if starts_over {
                *index = Index::default();
            }
            index.reserve(objects.iter().map(|object| object.len).sum());
            objects.into_iter().rev().try_for_each(|object| {
                object.for_each(|record| {
                    index.insert(record);
                    Ok(())
                })
            })
        };
        tokio::task::spawn_blocking(fill).await??;
        (self.chain, self.header, self.trusted_version) = (chain, Some(header), None);
        Ok(None)
    }

    /// Hands `take` the latest record of each path.
    pub async fn for_each_record(&self, take: impl FnMut(&FileRecord) -> Result<()>) -> Result<()> {
        let Some(head) = self.head() else { return Ok(()) };
        for _ in 0..LOOKS {
            let Some(chain) = CheckpointStore::chain(&self.store.links().await?, head) else { continue };
            if let Some(objects) = self.store.open(&chain).await? {
                return CheckpointStore::for_each_latest(objects, take);
            }
        }
        fail!(
            Storage,
            "The checkpoint in {} is missing objects, or another loader was folding it. Try again.",
            self.store.home
        )
    }

    pub fn header_for(&self, identity: &Identity, schema_location: Option<String>) -> Header {
        let next_version = self.log.version().map_or(0, |version| version + 1);
        Header::new(
            &self.store.name,
            self.log.table_id().unwrap_or_default(),
            next_version,
            identity.clone(),
            schema_location,
        )
    }

    /// Writes the entry for `records`, and then the commit that makes both it and the rows count.
    pub async fn commit(
        &mut self,
        mut commit: Commit,
        mut header: Header,
        records: &mut [FileRecord],
        lineage: Lineage,
    ) -> Result<Landing> {
        let now = chrono::Utc::now().timestamp_micros();
        for record in records.iter_mut().filter(|record| record.time == 0) {
            (record.version, record.time) = (header.table_version, now);
        }
        let had_cleaned =
            lineage == Lineage::Continues && self.header.as_ref().is_some_and(|header| header.has_cleaned);
        header.has_cleaned = had_cleaned || records.iter().any(|record| record.state == FileState::Cleaning);
        let link = match lineage {
            Lineage::Continues => self.store.put(self.head(), self.head(), &header, records).await?,
            Lineage::StartsOver => self.store.put(self.head().max(self.highest), None, &header, records).await?,
        };
        commit.txn = Some(link.id.0);
        let Landing::At(version) = self.log.commit(&commit).await? else {
            // Best effort: the next fold collects it otherwise.
            let _ = self.store.withdraw(link).await;
            return Ok(Landing::Conflict);
        };
        if lineage == Lineage::StartsOver {
            (self.chain, self.index) = Default::default();
        }
        self.chain.insert(0, link);
        records.iter().for_each(|record| self.index.write().insert(record));

        // The batch has landed, so nothing from here on may fail it.
        let mut upkeep = Ok(());
        if version != header.table_version {
            records.iter_mut().filter(|record| record.time == now).for_each(|record| record.version = version);
            header.table_version = version;
            upkeep = self.store.correct(link, &header, records).await;
        }
        (self.header, self.trusted_version) = (Some(header), Some(version));
        if let Err(cause) = upkeep.and(self.store.tidy(&mut self.chain).await) {
            tracing::warn!("The checkpoint in {} is left untidy: {cause}", self.store.home);
        }
        Ok(Landing::At(version))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lineage {
    Continues,
    /// A full refresh: the stream goes on from just these files.
    StartsOver,
}

/// A stream that has committed to a table.
pub struct Committed {
    stream: Stream,
    pub header: Header,
}

impl Committed {
    pub fn store(&self) -> &CheckpointStore {
        &self.stream.store
    }

    pub async fn for_each_record(&self, take: impl FnMut(&FileRecord) -> Result<()>) -> Result<()> {
        self.stream.for_each_record(take).await
    }
}

/// The streams that feed a table, but for the one named `except`.
pub async fn committed_streams(table: &DeltaTable, except: Option<&str>) -> Result<Vec<Committed>> {
    let mut streams = Vec::new();
    for store in CheckpointStore::all(&table.checkpoints())
        .await?
        .into_iter()
        .filter(|store| Some(store.name.as_str()) != except)
    {
        let mut stream = Stream::open(table, store).await?;
        for _ in 0..LOOKS {
            let Some(head) = stream.head() else { break };
            let newest = stream.store.links().await?.into_iter().find(|link| link.id == head);
            if let Some(object) = stream.store.open(newest.as_slice()).await?.and_then(|mut objects| objects.pop()) {
                streams.push(Committed { stream, header: object.header });
                break;
            }
            stream.log.refresh().await?;
        }
    }
    Ok(streams)
}
