//! Which of cargo's files belong to which outside package.
//!
//! A *unit* is one run of the compiler or of a build script. Cargo puts sixteen hex digits of its own
//! into the name of all that belongs to one.

use std::{collections::HashMap, path::Path};

const UNIT_DIGITS: usize = 16;

/// The package, as `name@version`, of each unit.
#[derive(Default)]
pub(super) struct Units {
    packages: HashMap<String, String>,
}

impl Units {
    /// Notes the unit that `output` belongs to, unless its package comes from the tree.
    pub(super) fn add(&mut self, package_id: &str, output: &Path) {
        let Some(package) = package_named(package_id).filter(|_| !package_id.starts_with("path+")) else { return };
        if let Some(unit) = digits_in(output).last() {
            self.packages.insert(unit.to_owned(), package);
        }
    }

    pub(super) fn package_of(&self, path: &Path) -> Option<&String> {
        digits_in(path).find_map(|unit| self.packages.get(unit))
    }

    pub(super) fn names_one(name: &Path) -> bool {
        digits_in(name).next().is_some()
    }
}

/// `name@version`, from cargo's id: a source, `#`, and that or a version.
pub(super) fn package_named(package_id: &str) -> Option<String> {
    let (source, rest) = package_id.rsplit_once('#')?;
    let folder = source.split('?').next().unwrap_or(source).rsplit('/').next().unwrap_or_default();
    Some(if rest.contains('@') { rest.to_owned() } else { format!("{folder}@{rest}") })
}

/// The words of a path that could name a unit, outermost first.
fn digits_in(path: &Path) -> impl Iterator<Item = &str> {
    let words = path.iter().filter_map(|name| name.to_str()).flat_map(|name| name.split(['-', '.']));
    words.filter(|word| word.len() == UNIT_DIGITS && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
