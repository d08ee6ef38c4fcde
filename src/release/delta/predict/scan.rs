//! Finds references by the bytes around them, with no disassembler.
//!
//! A wrong find or a missed one only costs bytes. But a reader must find just what the writer found, so these rules are
//! part of the format.

use super::{
    layout::{Holding, Layout},
    reference::{Form, Reference, word_at},
};
use std::ops::Range;
use wide::u8x16;

/// A scan needs this many bytes on each side of its stretch, where the file has them.
pub(crate) const MARGIN: usize = 32;

/// Part of a file, in which a stretch is to be scanned.
pub(crate) struct Window<'a> {
    bytes: &'a [u8],
    /// That of its first byte.
    address: u32,
    stretch: Range<usize>,
}

impl<'a> Window<'a> {
    /// `bytes` has the margins, and `address` is that of the stretch.
    pub(crate) fn around(bytes: &'a [u8], stretch: Range<usize>, address: u32) -> Self {
        let (start, end) = (stretch.start.saturating_sub(MARGIN), bytes.len().min(stretch.end + MARGIN));
        let address = address.wrapping_sub((stretch.start - start) as u32);
        Self { bytes: &bytes[start..end], address, stretch: stretch.start - start..stretch.end - start }
    }

    /// Those that lie wholly in the stretch, in order, counted from its start.
    pub(crate) fn scan(&self, holding: Holding, layout: &Layout, found: &mut Vec<Reference>) {
        found.clear();
        match holding {
            Holding::NoAddresses => {}
            Holding::X86Code => self.x86(layout, found),
            Holding::ArmCode => self.arm(found),
            Holding::Pointers => found.extend(self.aligned(8).filter_map(|at| self.pointer(at, layout))),
            Holding::Constants => self.constants(layout, found),
            Holding::Frames => self.frames(layout, found),
        }
        found.retain(|it| it.at as usize >= self.stretch.start && it.at as usize + 4 <= self.stretch.end);
        found.iter_mut().for_each(|it| it.at -= self.stretch.start as u32);
    }

    #[inline]
    fn read(&self, at: usize, form: Form) -> Reference {
        Reference {
            at: at as u32,
            form,
            target: form.target(word_at(self.bytes, at), self.address.wrapping_add(at as u32)),
        }
    }

    fn aligned(&self, alignment: usize) -> impl Iterator<Item = usize> + use<> {
        (self.address.wrapping_neg() as usize % alignment..self.bytes.len().saturating_sub(3)).step_by(alignment)
    }

    /// The operands of calls and jumps, and those that are relative to the instruction pointer.
    fn x86(&self, layout: &Layout, found: &mut Vec<Reference>) {
        let mut free = 0;
        for start in (self.stretch.start.max(2)..self.stretch.end).step_by(64) {
            let mut candidates = x86_candidates(&self.bytes[start - 2..]);
            while candidates != 0 {
                let at = start + candidates.trailing_zeros() as usize;
                candidates &= candidates - 1;
                if at <= free || at + 4 > self.stretch.end {
                    continue;
                }
                let [second_last, last] = [self.bytes[at - 2], self.bytes[at - 1]];
                let is_jump = last == 0xe9 || (second_last == 0x0f && last & 0xf0 == 0x80);
                let reference = self.read(at, if is_jump { Form::Jump } else { Form::Relative });
                let is_to_code = layout.code.contains(&reference.target);
                let is_likely = match is_jump || last == 0xe8 {
                    true => is_to_code,
                    // Only `lea` takes the address of code.
                    false => layout.image.contains(&reference.target) && (!is_to_code || second_last == 0x8d),
                };
                if is_likely {
                    found.push(reference);
                    free = at + 4;
                }
            }
        }
    }

    fn arm(&self, found: &mut Vec<Reference>) {
        // For each register that has a page: which reference gave it that.
        let mut pages = [0; 32];
        let mut has_page = 0_u32;
        for at in self.aligned(4) {
            let word = word_at(self.bytes, at);
            let [destination, source] = [word & 31, word >> 5 & 31];
            match ARM_KINDS[word as usize >> 24] {
                Arm::Other => {}
                Arm::Branch(form) => found.push(self.read(at, form)),
                Arm::Page => {
                    pages[destination as usize] = found.len();
                    has_page |= 1 << destination;
                    found.push(self.read(at, Form::ArmPage));
                }
                kind if has_page >> source & 1 == 1 => {
                    let is_vector = word >> 26 & 1 == 1;
                    let scale = match kind {
                        Arm::Add => 0,
                        _ if is_vector && word >> 23 & 1 == 1 => 4,
                        _ => (word >> 30) as u8,
                    };
                    let mut offset = self.read(at, Form::ArmOffset(scale));
                    let page = &mut found[pages[source as usize]];
                    offset.target = page.target | offset.target & 0xfff;
                    page.target = offset.target;
                    found.push(offset);
                    has_page &= !(1 << source);
                }
                Arm::Add | Arm::Access => {}
            }
        }
    }

    /// The upper half is 0 in ELF. Mach-O has its base there, or the link to the next pointer.
    fn pointer(&self, at: usize, layout: &Layout) -> Option<Reference> {
        let reference = self.read(at, Form::Absolute);
        let is_likely = word_at(self.bytes, at + 4) & 0x8007_fffe == 0 && reference.target > 0xffff;
        (is_likely && layout.image.contains(&reference.target)).then_some(reference)
    }

    /// A jump table counts from its own start. Counting from each entry instead is off by little, and by the same in both files.
    fn constants(&self, layout: &Layout, found: &mut Vec<Reference>) {
        for at in self.aligned(4).filter(|at| *at >= 4) {
            let entry = self.read(at, Form::Relative);
            let is_alike = |other: usize| self.read(other, Form::Relative).target.abs_diff(entry.target) < 1 << 17;
            // A small number would lead to code that lies next to the constants.
            let is_far = entry.target.abs_diff(self.address) > 1 << 16;
            if layout.code.contains(&entry.target) && is_far && (is_alike(at - 4) || is_alike(at + 4)) {
                found.push(entry);
            } else if self.address.wrapping_add(at as u32).is_multiple_of(8) && layout.image.start >= FIXED_ADDRESS {
                found.extend(self.pointer(at, layout));
            }
        }
    }

    /// Each record has its length, the way back to a common record, its function and that one's size, and perhaps a table.
    fn frames(&self, layout: &Layout, found: &mut Vec<Reference>) {
        let mut free = 0;
        for at in self.aligned(4) {
            let [length, way_back] = [at, at + 4].map(|at| word_at(self.bytes, at));
            let function = self.read(at + 8, Form::Relative);
            let is_a_record = (12..1 << 16).contains(&length)
                && (length | way_back).is_multiple_of(4)
                && (1..1 << 27).contains(&way_back);
            if at < free || !is_a_record || !layout.code.contains(&function.target) {
                continue;
            }
            found.extend([self.read(at + 4, Form::Backward), function]);
            // Mach-O's pointers have eight bytes.
            let width = if word_at(self.bytes, at + 12) == u32::MAX { 8 } else { 4 };
            let table = at + 9 + 2 * width;
            found.extend((self.bytes.get(table - 1) == Some(&(width as u8))).then(|| self.read(table, Form::Relative)));
            free = table + 3;
        }
    }
}

/// An executable that can be loaded anywhere starts below this.
const FIXED_ADDRESS: u32 = 1 << 21;

/// A bit for each of 64 places at which an operand may start. `bytes` begins two before the first.
#[inline]
fn x86_candidates(bytes: &[u8]) -> u64 {
    let mut padded = [0; 65];
    let bytes: &[u8; 65] = match bytes.first_chunk() {
        Some(enough) => enough,
        None => {
            padded[..bytes.len()].copy_from_slice(bytes);
            &padded
        }
    };
    let in_sixteen = |start: usize| {
        let sixteen_from = |at: usize| u8x16::from_array(*bytes[at..].first_chunk().expect("there are 65"));
        let (second_last, last) = (sixteen_from(start), sixteen_from(start + 1));
        let has = |bytes: u8x16, mask: u8, value: u8| (bytes & u8x16::splat(mask)).simd_eq(u8x16::splat(value));
        let is_conditional = has(second_last, 0xff, 0x0f) & has(last, 0xf0, 0x80);
        u64::from((has(last, 0xfe, 0xe8) | has(last, 0xc7, 0x05) | is_conditional).to_bitmask()) << start
    };
    in_sixteen(0) | in_sixteen(16) | in_sixteen(32) | in_sixteen(48)
}

#[derive(Clone, Copy)]
enum Arm {
    Other,
    Branch(Form),
    Page,
    Add,
    /// A load or a store at an offset from a register.
    Access,
}

/// By an instruction's highest byte.
static ARM_KINDS: [Arm; 256] = {
    let mut kinds = [Arm::Other; 256];
    let mut byte = 0;
    while byte < 256 {
        kinds[byte] = match byte {
            0x94..=0x97 => Arm::Branch(Form::ArmCall),
            0x14..=0x17 => Arm::Branch(Form::ArmJump),
            0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => Arm::Branch(Form::ArmConditional),
            0x36 | 0x37 | 0xb6 | 0xb7 => Arm::Branch(Form::ArmBitTest),
            0x90 | 0xb0 | 0xd0 | 0xf0 => Arm::Page,
            0x91 => Arm::Add,
            _ if byte & 0x3b == 0x39 => Arm::Access,
            _ => Arm::Other,
        };
        byte += 1;
    }
    kinds
};
