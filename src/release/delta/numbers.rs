//! The numbers and parts of which a delta's streams are made.

use super::corrupt;
use std::io::{self, Read, Write};

/// Seven bits a byte, lowest first.
pub(super) fn put_number(stream: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        stream.push(number as u8 | 0x80);
        number >>= 7;
    }
    stream.push(number as u8);
}

pub(super) fn take_byte(stream: &mut impl Read) -> io::Result<u8> {
    let mut byte = [0];
    stream.read_exact(&mut byte).map(|()| byte[0])
}

pub(super) fn take_number(stream: &mut impl Read) -> io::Result<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = take_byte(stream)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(corrupt("a number does not end").into())
}

pub(super) fn take_small(stream: &mut impl Read) -> io::Result<u32> {
    u32::try_from(take_number(stream)?).map_err(|_| corrupt("a number is too large").into())
}

/// A number of either sign stays small: 0, -1, 1, -2 become 0, 1, 2, 3.
pub(super) fn put_signed(stream: &mut Vec<u8>, number: i64) {
    put_number(stream, ((number << 1) ^ (number >> 63)) as u64);
}

pub(super) fn take_signed(stream: &mut impl Read) -> io::Result<i64> {
    take_number(stream).map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
}

/// How far `address` is from `origin`. Addresses have 32 bits, and wrap.
pub(super) fn distance(origin: u32, address: u32) -> i64 {
    (address.wrapping_sub(origin) as i32).into()
}

pub(super) fn put_part(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    let mut length = Vec::new();
    put_number(&mut length, bytes.len() as u64);
    out.write_all(&length).and_then(|()| out.write_all(bytes))
}

/// `allowance` is what the parts of one group may still take.
pub(super) fn take_part(stream: &mut impl Read, allowance: &mut u64) -> io::Result<Vec<u8>> {
    let length = take_number(stream)?;
    *allowance = allowance.checked_sub(length).ok_or_else(|| corrupt("a part is too long"))?;
    let mut part = vec![0; length as usize];
    stream.read_exact(&mut part).map(|()| part)
}

pub(super) fn take_parts<const COUNT: usize>(
    stream: &mut impl Read,
    allowance: &mut u64,
) -> io::Result<[Vec<u8>; COUNT]> {
    let mut parts = std::array::from_fn(|_| Vec::new());
    for part in &mut parts {
        *part = take_part(stream, allowance)?;
    }
    Ok(parts)
}
