//! Where in the base some bytes can be found.
//!
//! Code repeats itself, so a short window mostly finds the wrong one of many places, and a long window finds nothing in
//! code that was changed. There is a table for each.

use super::Grain;

pub(super) const BATCH: usize = 16;
pub(super) const NOWHERE: u32 = u32::MAX;

pub(super) struct Index<'a> {
    pub(super) base: &'a [u8],
    tables: [Table; 2],
}

/// It has the windows that start at every `stride`th byte. Of those with one hash, the last stays.
struct Table {
    window: usize,
    stride: usize,
    /// The window's number plus one. The bits that this leaves free have more of its hash.
    slots: Vec<u32>,
    number_mask: u32,
}

/// `window` has at least eight bytes.
#[inline]
pub(super) fn hash(window: &[u8]) -> u64 {
    let mix = |hash: u64, word: &[u8; 8]| {
        (hash.rotate_left(29) ^ u64::from_le_bytes(*word)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    let (words, rest) = window.as_chunks();
    words.iter().chain(window.last_chunk().filter(|_| !rest.is_empty())).fold(0, mix)
}

impl Table {
    fn of(base: &[u8], window: usize, stride: usize) -> Self {
        let count = base.len() / stride + 1;
        let number_mask = (count as u32 + 1).next_power_of_two() - 1;
        let mut table = Self { window, stride, slots: vec![0; count * 3 / 4 + 1], number_mask };
        for (bytes, number) in base.windows(window).step_by(stride).zip(1..) {
            let (slot, check) = table.place(hash(bytes));
            table.slots[slot] = check | number;
        }
        table
    }

    #[inline]
    fn place(&self, hash: u64) -> (usize, u32) {
        ((((hash >> 32) * self.slots.len() as u64) >> 32) as usize, hash as u32 & !self.number_mask)
    }

    fn find_all(&self, bytes: &[u8]) -> [u32; BATCH] {
        let mut places = [(0, u32::MAX); BATCH];
        for (place, window) in places.iter_mut().zip(bytes.windows(self.window)) {
            *place = self.place(hash(window));
        }
        places.map(|(slot, check)| {
            let number = self.slots[slot] ^ check;
            if number.wrapping_sub(1) < self.number_mask { (number - 1) * self.stride as u32 } else { NOWHERE }
        })
    }
}

impl<'a> Index<'a> {
    pub(super) fn of(base: &'a [u8], grain: Grain) -> Self {
        let [short, long] = match grain {
            Grain::Coarse => [(32, 16), (128, 32)],
            Grain::Fine => [(16, 8), (64, 16)],
        };
        let table = |(window, stride)| Table::of(base, window, stride);
        Self { base, tables: rayon::join(|| table(short), || table(long)).into() }
    }

    /// For each of the first [`BATCH`] places in `bytes`, where the base may go on in the same way.
    ///
    /// Nearly every look misses the cache. Many at once, with no branch between them, wait for memory together.
    pub(super) fn candidates(&self, bytes: &[u8]) -> [[u32; BATCH]; 2] {
        let found = self.tables.each_ref().map(|table| table.find_all(bytes));
        let first_bytes = found
            .as_flattened()
            .iter()
            .map(|place| self.base.get((*place as usize).min(self.base.len().saturating_sub(1))).copied().unwrap_or(0));
        std::hint::black_box(first_bytes.fold(0, u8::wrapping_add));
        found
    }
}
