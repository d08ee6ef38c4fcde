//! Which parts of an executable hold addresses. A delta carries this, so its reader parses no headers.

use crate::release::delta::{corrupt, numbers::*};
use object::{Architecture, BinaryFormat, Object, ObjectSection, Section, SectionKind};
use std::{io, ops::Range};

const MAX_REGIONS: usize = 256;
/// A smaller number is more likely a length than an address.
const LOWEST_ADDRESS: u32 = 0x1000;

/// What a region holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Holding {
    NoAddresses,
    X86Code,
    ArmCode,
    Pointers,
    /// Constants, among which lie jump tables, and pointers if the executable has a fixed address.
    Constants,
    /// `.eh_frame`
    Frames,
}

const HOLDINGS: [Holding; 6] =
    [Holding::NoAddresses, Holding::X86Code, Holding::ArmCode, Holding::Pointers, Holding::Constants, Holding::Frames];

/// It reaches to the next one's start.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region {
    pub(crate) start: u32,
    /// What to add to an offset in the file to get its address.
    pub(crate) bias: u32,
    pub(crate) holding: Holding,
}

/// Only an address's lower 32 bits count.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    /// In order, and the first starts at 0.
    regions: Vec<Region>,
    pub(crate) code: Range<u32>,
    pub(crate) image: Range<u32>,
}

impl Default for Layout {
    fn default() -> Self {
        Self { regions: vec![Region { start: 0, bias: 0, holding: Holding::NoAddresses }], code: 0..0, image: 0..0 }
    }
}

impl Layout {
    /// `None` unless it is an executable of a kind whose addresses we can find.
    pub(crate) fn of(bytes: &[u8]) -> Option<Self> {
        let file = object::File::parse(bytes).ok().filter(|file| file.is_little_endian())?;
        let code = match (file.format(), file.architecture()) {
            (BinaryFormat::Elf, Architecture::X86_64) => Holding::X86Code,
            (BinaryFormat::Elf | BinaryFormat::MachO, Architecture::Aarch64) => Holding::ArmCode,
            _ => return None,
        };
        let mut sections: Vec<Section> =
            file.sections().filter(|it| it.address() > 0 && it.size() > 0).take(MAX_REGIONS).collect();
        sections.sort_by_key(|section| section.file_range());
        let mut layout = Self {
            code: hull(sections.iter().filter(|section| is_code(section)).map(addresses))?,
            image: hull(sections.iter().map(addresses))?,
            ..Self::default()
        };
        for section in &sections {
            let Some((start, size)) = section.file_range().filter(|(_, size)| *size > 0) else { continue };
            let end = u32::try_from(start.checked_add(size)?).ok().filter(|end| *end as usize <= bytes.len())?;
            let holding = match section.name().unwrap_or_default() {
                _ if is_code(section) => code,
                ".eh_frame" | "__eh_frame" => Holding::Frames,
                ".rodata" => Holding::Constants,
                ".eh_frame_hdr" | ".gcc_except_table" | "__gcc_except_tab" | "__unwind_info" | "__cstring" => {
                    Holding::NoAddresses
                }
                _ => Holding::Pointers,
            };
            let bias = (section.address() as u32).wrapping_sub(start as u32);
            layout.regions.retain(|region| u64::from(region.start) < start);
            layout.regions.push(Region { start: start as u32, bias, holding });
            layout.regions.push(Region { start: end, bias, holding: Holding::NoAddresses });
        }
        (layout.regions.len() <= MAX_REGIONS).then_some(layout)
    }

    #[cfg(any(fuzzing, test))]
    pub(crate) fn of_one_region(kind: u8, size: u32) -> Self {
        let region = Region { start: 0, bias: 1 << 20, holding: HOLDINGS[usize::from(kind) % HOLDINGS.len()] };
        Self { regions: vec![region], code: 1 << 16..(1 << 20) + size, image: 1 << 16..(1 << 21) + size }
    }

    fn index_at(&self, offset: usize) -> usize {
        self.regions.partition_point(|region| region.start as usize <= offset) - 1
    }

    pub(crate) fn address_of(&self, offset: usize) -> u32 {
        (offset as u32).wrapping_add(self.regions[self.index_at(offset)].bias)
    }

    /// Cuts a stretch of the file where its regions end.
    pub(crate) fn pieces(&self, stretch: Range<usize>) -> impl Iterator<Item = (Range<usize>, Region)> {
        let regions = &self.regions[self.index_at(stretch.start)..];
        let ends = regions[1..].iter().map(|next| next.start as usize).chain([usize::MAX]);
        let cut = move |(region, end): (&Region, usize)| {
            (stretch.start.max(region.start as usize)..stretch.end.min(end), *region)
        };
        regions.iter().zip(ends).map(cut).take_while(|(piece, _)| !piece.is_empty())
    }

    pub(crate) fn write(&self, part: &mut Vec<u8>) {
        let head = [self.code.start, self.code.end, self.image.start, self.image.end, self.regions.len() as u32];
        let regions = self.regions.iter().flat_map(|region| [region.start, region.bias, region.holding as u32]);
        head.into_iter().chain(regions).for_each(|number| put_number(part, number.into()));
    }

    pub(crate) fn read(part: &mut &[u8]) -> io::Result<Self> {
        let mut next = || take_small(part);
        let mut layout = Self { code: next()?..next()?, image: next()?..next()?, regions: Vec::new() };
        for _ in 0..(next()? as usize).min(MAX_REGIONS) {
            let (start, bias) = (next()?, next()?);
            let holding = *HOLDINGS.get(next()? as usize).ok_or_else(|| corrupt("a region is of an unknown kind"))?;
            layout.regions.push(Region { start, bias, holding });
        }
        let starts_at_0 = layout.regions.first().is_some_and(|first| first.start == 0);
        let is_in_order = layout.regions.is_sorted_by(|one, next| one.start < next.start);
        if starts_at_0 && is_in_order { Ok(layout) } else { Err(corrupt("its regions are out of order").into()) }
    }
}

fn is_code(section: &Section) -> bool {
    section.kind() == SectionKind::Text || section.name() == Ok("__stubs")
}

fn addresses(section: &Section) -> Range<u32> {
    section.address() as u32..section.address().wrapping_add(section.size()) as u32
}

fn hull(stretches: impl Iterator<Item = Range<u32>>) -> Option<Range<u32>> {
    let hull = stretches.reduce(|one, other| one.start.min(other.start)..one.end.max(other.end))?;
    Some(hull.start.max(LOWEST_ADDRESS)..hull.end)
}
