//! Decompression, known by a file's first bytes, and transcoding to UTF-8.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

pub type Bytestream = Box<dyn Read + Send>;

/// The first bytes of a stream, and the rest. A small file is read whole here, in one call.
fn split_head(mut stream: Bytestream) -> io::Result<(Vec<u8>, Bytestream)> {
    const HEAD: usize = 4096;
    let mut head = Vec::with_capacity(HEAD);
    stream.by_ref().take(HEAD as u64).read_to_end(&mut head)?;
    Ok((head, stream))
}

pub fn decompress(raw: Bytestream) -> io::Result<Bytestream> {
    const BUFFER: usize = 128 << 10;
    let (head, rest) = split_head(raw)?;
    let mut magic = [0; 10];
    magic.iter_mut().zip(&head).for_each(|(to, from)| *to = *from);
    let whole = Cursor::new(head).chain(rest);
    let buffered = |whole| BufReader::with_capacity(BUFFER, whole);
    Ok(match magic {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(whole))),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(buffered(whole))?)
        }
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, 0x26, 0x53, 0x59]
        | [b'B', b'Z', b'h', b'1'..=b'9', 0x17, 0x72, 0x45, 0x38, 0x50, 0x90] => {
            Box::new(bzip2::bufread::MultiBzDecoder::new(buffered(whole)))
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(buffered(whole)))
        }
        _ => Box::new(whole),
    })
}

/// A file's text without its byte order mark. UTF-8 passes through, and is checked later, a chunk to a core.
pub fn open_text(raw: Bytestream, encoding: Option<&'static Encoding>) -> io::Result<Bytestream> {
    let (head, rest) = split_head(decompress(raw)?)?;
    let (encoding, mark) = Encoding::for_bom(&head).unwrap_or((encoding.unwrap_or(UTF_8), 0));
    // UTF-16 without its mark is valid UTF-8, but every other byte is zero.
    if encoding == UTF_8 && head.iter().take(2).any(|byte| *byte == 0) {
        return Err(not_text(encoding));
    }
    let mut head = Cursor::new(head);
    head.set_position(mark as u64);
    let text = Box::new(head.chain(rest));
    if encoding == UTF_8 {
        return Ok(text);
    }
    let decoder = Some(encoding.new_decoder_without_bom_handling());
    Ok(Box::new(Transcoder { source: BufReader::new(text), decoder, output: Cursor::default() }))
}

pub(super) fn not_text(encoding: &'static Encoding) -> io::Error {
    io::Error::other(format!(
        "it is not {} text. Set encoding to what it is, such as 'windows-1252' or 'UTF-16LE'",
        encoding.name()
    ))
}

/// Unlike the usual readers, fails on a bad byte and does not replace it.
struct Transcoder {
    source: BufReader<Bytestream>,
    decoder: Option<Decoder>,
    output: Cursor<Vec<u8>>,
}

impl Read for Transcoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.output.fill_buf()?.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let input = self.source.fill_buf()?;
            let mut output = String::with_capacity(3 * input.len() + 16);
            let (result, read) = decoder.decode_to_string_without_replacement(input, &mut output, input.is_empty());
            if let DecoderResult::Malformed(..) = result {
                return Err(not_text(decoder.encoding()));
            }
            if input.is_empty() {
                self.decoder = None;
            }
            self.source.consume(read);
            self.output = Cursor::new(output.into_bytes());
        }
        self.output.read(buffer)
    }
}
