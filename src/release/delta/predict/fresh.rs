//! Makes the calls in new code name their targets absolutely, so that two calls of one function have the same bytes.

use super::{
    layout::{Holding, Layout},
    reference::{Form, word_at},
};

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    ToAbsolute,
    Back,
}

/// `bytes` lie at `offset` in the new file. Where to convert depends only on bits that stay, so it can be undone.
pub(crate) fn convert(bytes: &mut [u8], offset: usize, layout: &Layout, direction: Direction) {
    for (piece, region) in layout.pieces(offset..offset + bytes.len()) {
        let address = (piece.start as u32).wrapping_add(region.bias);
        let code = &mut bytes[piece.start - offset..piece.end - offset];
        match region.holding {
            Holding::X86Code => x86(code, address, direction),
            Holding::ArmCode => arm(code, address, direction),
            _ => {}
        }
    }
}

fn x86(code: &mut [u8], address: u32, direction: Direction) {
    let mut start = 0;
    while start + 5 <= code.len() {
        let at = match code[start..] {
            [0xe8, ..] => start + 1,
            [0x8d | 0x8b | 0xff, operand, _, _, _, _, ..] if operand & 0xc7 == 0x05 => start + 2,
            _ => {
                start += 1;
                continue;
            }
        };
        // Only what has 30 bits can be an address, and it keeps that many.
        let in_30_bits = |word: u32| ((word << 2) as i32 >> 2) as u32;
        let (word, own) = (word_at(code, at), address.wrapping_add(at as u32));
        if word == in_30_bits(word) {
            let converted = match direction {
                Direction::ToAbsolute => word.wrapping_add(own),
                Direction::Back => word.wrapping_sub(own),
            };
            code[at..at + 4].copy_from_slice(&in_30_bits(converted).to_le_bytes());
        }
        start = at + 4;
    }
}

fn arm(code: &mut [u8], address: u32, direction: Direction) {
    for at in (address.wrapping_neg() as usize % 4..code.len().saturating_sub(3)).step_by(4) {
        let (word, own) = (word_at(code, at), address.wrapping_add(at as u32));
        // Of a page, only the lower 20 bits fit an address.
        let (form, kept) = match word >> 24 {
            0x94..=0x97 => (Form::ArmCall, 0),
            0x90 | 0xb0 | 0xd0 | 0xf0 => (Form::ArmPage, 1 << 23),
            _ => continue,
        };
        let converted = match direction {
            Direction::ToAbsolute => form.aim(word, 0, form.target(word, own)),
            Direction::Back => form.aim(word, own, form.target(word, 0)),
        };
        code[at..at + 4].copy_from_slice(&(converted & !kept | word & kept).to_le_bytes());
    }
}
