//! The pages of one leaf column in the open row group.

use std::cell::RefCell;

use arrow::array::ArrayRef;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::levels::Levels;
use super::values::Values;
use crate::error::{Result, error};

/// A page ends at this much, so that it is still in the cache when it is compressed.
const PAGE_BYTES: usize = 128 << 10;
const PAGE_SLOTS: usize = 1 << 17;

thread_local! {
    /// Shared, as a partitioned table has thousands of columns open.
    static SNAPPY: RefCell<(snap::raw::Encoder, Vec<u8>)> = RefCell::new((snap::raw::Encoder::new(), Vec::new()));
}

#[derive(Default)]
struct Chunk {
    pages: Vec<Bytes>,
    size: usize,
    uncompressed_size: usize,
    slots: usize,
    nulls: usize,
    encodings: Vec<Encoding>,
}

impl Chunk {
    /// Compresses `content`, and returns it under its header. Snappy passes quickly over what is packed already.
    fn seal(&mut self, content: &[u8], page: impl FnOnce(Bytes) -> Page) -> Result<Bytes> {
        let compressed = SNAPPY.with_borrow_mut(|(encoder, buffer)| {
            buffer.resize(buffer.len().min(4 * PAGE_BYTES).max(snap::raw::max_compress_len(content.len())), 0);
            encoder.compress(content, buffer).map(|length| Bytes::copy_from_slice(&buffer[..length]))
        });
        let page = page(compressed.map_err(|cause| error!(Engine, "A page cannot be compressed: {cause}"))?);
        if !self.encodings.contains(&page.encoding()) {
            self.encodings.push(page.encoding());
        }
        let mut sink = TrackedWrite::new(Vec::with_capacity(page.buffer().len() + 48));
        let written = SerializedPageWriter::new(&mut sink).write_page(CompressedPage::new(page, content.len()))?;
        self.size += written.compressed_size;
        self.uncompressed_size += written.uncompressed_size;
        Ok(sink.into_inner()?.into())
    }
}

pub struct Column {
    descriptor: ColumnDescPtr,
    pub levels: Levels,
    values: Values,
    chunk: Chunk,
}

impl Column {
    pub fn new(descriptor: ColumnDescPtr) -> Self {
        let levels = Levels::new(descriptor.max_def_level() as u8, descriptor.max_rep_level() as u8);
        Self { values: Values::new(&descriptor), descriptor, levels, chunk: Chunk::default() }
    }

    pub fn memory(&self) -> usize {
        self.chunk.size + self.levels.memory() + self.values.pending().1 + self.values.dictionary_memory()
    }

    /// Takes the values whose levels were just added. A page thus ends between batches, and so between rows.
    pub fn append(&mut self, array: &ArrayRef) -> Result<()> {
        self.values.append(array)?;
        if self.values.pending().1 >= PAGE_BYTES || self.levels.count >= PAGE_SLOTS { self.end_page() } else { Ok(()) }
    }

    fn end_page(&mut self) -> Result<()> {
        let (slots, (values, size)) = (self.levels.count, self.values.pending());
        if slots == 0 {
            return Ok(());
        }
        let mut content = Vec::with_capacity(size + self.levels.memory() + 64);
        self.levels.drain_into(&mut content);
        let encoding = self.values.drain_into(&mut content);
        let page = self.chunk.seal(&content, |buf| Page::DataPage {
            buf,
            num_values: slots as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
        self.chunk.pages.push(page);
        self.chunk.slots += slots;
        self.chunk.nulls += slots - values;
        Ok(())
    }

    /// Adds the chunk to `output`, which ends at `offset` in the file.
    pub fn close(&mut self, offset: &mut u64, output: &mut Vec<Bytes>) -> Result<ColumnChunkMetaData> {
        self.end_page()?;
        let (mut chunk, start) = (std::mem::take(&mut self.chunk), *offset as i64);
        let (statistics, dictionary) = self.values.close(chunk.nulls as u64);
        let seal = |(content, entries): (Vec<u8>, usize)| {
            chunk.seal(&content, |buf| Page::DictionaryPage {
                buf,
                num_values: entries as u32,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            })
        };
        let dictionary = dictionary.map(seal).transpose()?;
        chunk.encodings.push(Encoding::RLE);
        let metadata = ColumnChunkMetaData::builder(self.descriptor.clone())
            .set_compression(Compression::SNAPPY)
            .set_encodings(chunk.encodings)
            .set_num_values(chunk.slots as i64)
            .set_total_compressed_size(chunk.size as i64)
            .set_total_uncompressed_size(chunk.uncompressed_size as i64)
            .set_dictionary_page_offset(dictionary.as_ref().map(|_| start))
            .set_data_page_offset(start + dictionary.as_ref().map_or(0, Bytes::len) as i64)
            .set_statistics(statistics);
        *offset += chunk.size as u64;
        output.extend(dictionary.into_iter().chain(chunk.pages));
        Ok(metadata.build()?)
    }
}
