//! Parquet's two ways of packing integers: runs mixed with bit-packed groups, and packed differences.

/// Values are packed, and looked at for runs, this many at a time.
const GROUP: usize = 32;
const GROUPS_A_BLOCK: usize = 4;

pub fn width_of(largest: u64) -> u8 {
    (u64::BITS - largest.leading_zeros()) as u8
}

fn varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn zigzag(value: i64, out: &mut Vec<u8>) {
    varint(((value << 1) ^ (value >> 63)) as u64, out);
}

/// With the width a constant, the loop unrolls into shifts by constants.
fn pack_at<const WIDTH: usize>(group: &[u64; GROUP], out: &mut Vec<u8>) {
    let mut words = [0u64; GROUP + 1];
    for (index, value) in group.iter().enumerate() {
        let (word, shift) = (index * WIDTH / 64, index * WIDTH % 64);
        words[word] |= value << shift;
        if shift + WIDTH > 64 {
            words[word + 1] |= value >> (64 - shift);
        }
    }
    out.extend_from_slice(&words.map(u64::to_le_bytes).as_flattened()[..WIDTH * GROUP / 8]);
}

fn pack(group: &[u64; GROUP], width: u8, out: &mut Vec<u8>) {
    macro_rules! by_width {
        ($($width:literal)+) => {
            match width {
                $($width => pack_at::<$width>(group, out),)+
                _ => {}
            }
        };
    }
    by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40
        41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64);
}

/// Writes `count` values as runs and packed stretches. `same` gives a group's one value if it has only one.
#[inline(always)]
fn hybrid(
    count: usize,
    width: u8,
    out: &mut Vec<u8>,
    same: impl Fn(usize) -> Option<u32>,
    pack_group: impl Fn(usize, &mut Vec<u8>),
) {
    let (groups, mut start) = (count.div_ceil(GROUP), 0);
    while start < groups {
        let value = same(start);
        let end = (start + 1..groups).find(|group| same(*group) != value).unwrap_or(groups);
        let length = count.min(end * GROUP) - start * GROUP;
        if let Some(value) = value {
            varint((length as u64) << 1, out);
            out.extend_from_slice(&value.to_le_bytes()[..usize::from(width).div_ceil(8)]);
        } else {
            varint((length.div_ceil(8) as u64) << 1 | 1, out);
            let stretch_end = out.len() + length.div_ceil(8) * usize::from(width);
            (start..end).for_each(|group| pack_group(group, out));
            out.truncate(stretch_end);
        }
        start = end;
    }
}

/// The `RLE` encoding, without a prefix.
pub fn runs<T: Copy + Eq + Into<u32>>(values: &[T], width: u8, out: &mut Vec<u8>) {
    let group = |index: usize| &values[index * GROUP..values.len().min((index + 1) * GROUP)];
    let same = |index| {
        let group = group(index);
        group.iter().fold(true, |same, value| same & (*value == group[0])).then(|| group[0].into())
    };
    hybrid(values.len(), width, out, same, |index, out| {
        let mut wide = [0; GROUP];
        wide.iter_mut().zip(group(index)).for_each(|(wide, value)| *wide = u64::from((*value).into()));
        pack(&wide, width, out);
    });
}

/// The same for `count` values of one bit that are packed already, with zeros after them.
pub fn bit_runs(bits: &[u8], count: usize, out: &mut Vec<u8>) {
    let (whole, rest) = bits.as_chunks::<{ GROUP / 8 }>();
    let word = |index: usize| {
        whole.get(index).copied().unwrap_or_else(|| std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)))
    };
    let same = |index: usize| {
        let ones = u32::MAX >> ((index + 1) * GROUP).saturating_sub(count);
        let word = u32::from_le_bytes(word(index));
        (word == 0 || word == ones).then_some(word & 1)
    };
    hybrid(count, 1, out, same, |index, out| out.extend_from_slice(&word(index)));
}

/// Booleans as `PLAIN` has them.
pub fn bits(values: &[i64], out: &mut Vec<u8>) {
    out.extend(values.chunks(8).map(|byte| byte.iter().rev().fold(0, |bits, value| bits << 1 | *value as u8)));
}

/// `DELTA_BINARY_PACKED`, for integers of `BITS` bits, whose differences wrap at that size.
pub fn deltas<const BITS: u32>(values: &[i64], out: &mut Vec<u8>) {
    const BLOCK: usize = GROUP * GROUPS_A_BLOCK;
    for header in [BLOCK, GROUPS_A_BLOCK, values.len()] {
        varint(header as u64, out);
    }
    zigzag(values.first().copied().unwrap_or(0), out);
    let later = values.get(1..).unwrap_or_default();
    for (before, after) in values.chunks(BLOCK).zip(later.chunks(BLOCK)) {
        let (mut block, mut least) = ([0; BLOCK], i64::MAX);
        for (delta, (before, after)) in block.iter_mut().zip(before.iter().zip(after)) {
            *delta = after.wrapping_sub(*before) << (64 - BITS) >> (64 - BITS);
            least = least.min(*delta);
        }
        block[after.len()..].fill(least);
        let block = block.map(|delta| delta.wrapping_sub(least) as u64);
        let groups = block.as_chunks::<GROUP>().0;
        let widths: [u8; GROUPS_A_BLOCK] =
            std::array::from_fn(|index| width_of(groups[index].iter().fold(0, |all, delta| all | delta)));
        zigzag(least, out);
        out.extend_from_slice(&widths);
        groups.iter().zip(widths).for_each(|(group, width)| pack(group, width, out));
    }
}
