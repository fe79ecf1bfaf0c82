//! Thirty-two bytes at a time, with vector instructions where the processor has them.

use wide::u8x32;

#[derive(Clone, Copy)]
pub struct Block([u8; Block::LEN]);

impl Block {
    pub const LEN: usize = 32;
    pub const ZEROS: Self = Self([0; Self::LEN]);

    /// The bytes from `at`, with zeros past the end.
    #[inline(always)]
    pub fn at(bytes: &[u8], at: usize) -> Self {
        match bytes.get(at..at.wrapping_add(Self::LEN)).and_then(|block| block.try_into().ok()) {
            Some(block) => Self(block),
            None => Self::last(bytes, at),
        }
    }

    #[cold]
    #[inline(never)]
    fn last(bytes: &[u8], at: usize) -> Self {
        let (rest, mut block) = (bytes.get(at..).unwrap_or_default(), Self::ZEROS);
        block.0[..rest.len()].copy_from_slice(rest);
        block
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8; Self::LEN] {
        &self.0
    }

    /// A bit for each byte that equals its fellow in `other`.
    #[inline(always)]
    pub fn same_as(self, other: Self) -> u32 {
        u8x32::from_array(self.0).simd_eq(u8x32::from_array(other.0)).to_bitmask()
    }

    /// A bit for each byte that is one of `wanted`.
    #[inline(always)]
    pub fn any_of<const N: usize>(self, wanted: [u8; N]) -> u32 {
        let bytes = u8x32::from_array(self.0);
        wanted.into_iter().fold(u8x32::splat(0), |found, byte| found | bytes.simd_eq(u8x32::splat(byte))).to_bitmask()
    }

    /// A bit for each byte that ends the plain run of a JSON string: a quote, a backslash or a control character.
    #[inline(always)]
    pub fn string_stops(self) -> u32 {
        let bytes = u8x32::from_array(self.0);
        let control = bytes.min(u8x32::splat(0x1f)).simd_eq(bytes);
        (control | bytes.simd_eq(u8x32::splat(b'"')) | bytes.simd_eq(u8x32::splat(b'\\'))).to_bitmask()
    }
}

/// Appends `bytes[range]`. A short range is copied as a whole block and cut back, which beats a call to `memcpy`.
#[inline(always)]
pub fn append(out: &mut Vec<u8>, bytes: &[u8], range: std::ops::Range<usize>) {
    match bytes.get(range.start..).and_then(|rest| rest.first_chunk::<{ Block::LEN }>()) {
        Some(block) if range.len() <= Block::LEN => {
            let end = out.len() + range.len();
            out.extend_from_slice(block);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&bytes[range]),
    }
}
