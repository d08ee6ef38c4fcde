//! Says how much two builds of one file differ, and where.

use crate::base::wording::list;
use object::{File, Object, ObjectSection, ObjectSymbol};
use std::{cmp::Reverse, collections::BTreeMap, io, path::Path};

const PLACES_TOLD: usize = 5;

/// `debug_file` has the symbols of `new` if that was stripped, and need not exist.
pub(crate) fn describe(old: &Path, new: &Path, debug_file: &Path) -> io::Result<String> {
    let (old, new) = (fs_err::read(old)?, fs_err::read(new)?);
    let debug = fs_err::read(debug_file).unwrap_or_default();
    let mut text = format!("{} bytes differ", differing(&old, &new).count() + old.len().abs_diff(new.len()));
    if old.len() != new.len() {
        text += &format!(", and the size went from {} to {}", old.len(), new.len());
    }
    if let (Ok(old), Ok(new)) = (File::parse(&*old), File::parse(&*new)) {
        let debug = File::parse(&*debug).ok();
        let places = places(&old, &new, &Symbols::of(debug.as_ref().unwrap_or(&new)));
        let others = places.len().saturating_sub(PLACES_TOLD);
        let told = places.into_iter().take(PLACES_TOLD);
        text += &format!(": {}", list(told.chain((others > 0).then(|| format!("and more in {others} other places")))));
    } else if let Some(first) = differing(&old, &new).next() {
        text += &format!(", the first at offset {first}");
    }
    Ok(text)
}

fn differing(old: &[u8], new: &[u8]) -> impl Iterator<Item = usize> {
    old.iter().zip(new).enumerate().filter(|(_, (old, new))| old != new).map(|(offset, _)| offset)
}

/// Sections are compared one by one, since one that has grown moves all later ones. Those come first.
fn places(old: &File, new: &File, symbols: &Symbols) -> Vec<String> {
    let mut resized = Vec::new();
    let mut counts: BTreeMap<(&str, Option<&str>), usize> = BTreeMap::new();
    let sections: Vec<_> = new.sections().collect();
    for section in &sections {
        let name = section.name().unwrap_or_default();
        let is_same = |earlier: &object::Section| {
            earlier.name() == section.name() && earlier.segment_name() == section.segment_name()
        };
        let before = old.sections().find(is_same).and_then(|earlier| earlier.data().ok()).unwrap_or_default();
        let after = section.data().unwrap_or_default();
        // A section that is not loaded has no address.
        let symbol_at =
            |offset: usize| symbols.at(section.address() + offset as u64).filter(|_| section.address() != 0);
        if before.len() == after.len() {
            differing(before, after).for_each(|offset| *counts.entry((name, symbol_at(offset))).or_default() += 1);
        } else {
            let first = differing(before, after).next().and_then(symbol_at);
            resized.push(format!("a size of {} for {} in {}", after.len(), before.len(), place(name, first)));
        }
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|((_, symbol), count)| (symbol.is_none(), Reverse(*count)));
    resized
        .extend(counts.into_iter().map(|((section, symbol), count)| format!("{count} in {}", place(section, symbol))));
    resized
}

fn place(section: &str, symbol: Option<&str>) -> String {
    match symbol {
        Some(symbol) => format!("{:#} ({section})", rustc_demangle::demangle(symbol)),
        None => section.into(),
    }
}

/// By address, each with its size. Mach-O gives no sizes.
struct Symbols<'a>(BTreeMap<u64, (u64, &'a str)>);

impl<'a> Symbols<'a> {
    fn of(file: &File<'a>) -> Self {
        let has_sizes = file.format() == object::BinaryFormat::Elf;
        let defined = file.symbols().filter(|symbol| symbol.is_definition() && (symbol.size() > 0 || !has_sizes));
        Self(defined.filter_map(|symbol| Some((symbol.address(), (symbol.size(), symbol.name().ok()?)))).collect())
    }

    fn at(&self, address: u64) -> Option<&'a str> {
        let (start, (size, name)) = self.0.range(..=address).next_back()?;
        (*size == 0 || address - start < *size).then_some(name)
    }
}
