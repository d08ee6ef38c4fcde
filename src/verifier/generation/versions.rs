//! The newest versions that have run on a home. A much older build can spoil their chats just by listing them.
//!
//! Each is the name of an empty file, so launches need no lock. There is one for each major version, and for each shorter distance.

use super::home::NOTES;
use crate::{
    Code, Error, Result,
    base::{error::if_found, version::Version},
    verifier::manifest::Manifest,
};
use std::{
    fmt,
    fs::{self, File},
    path::{Path, PathBuf},
};

/// In minor versions. The manual has the measurements behind it.
const USUAL_DISTANCE: u32 = 10;
const PREFIX: &str = "ran-";

/// A build's version, with how far below it its pin lets others be.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Level {
    /// At least a major and a minor one.
    numbers: Vec<u64>,
    distance: Option<u32>,
}

impl Level {
    /// `None` for a commit, a date or a build number, and for a workspace that leaves its version at 0.0.0.
    pub(crate) fn of(manifest: &Manifest) -> Option<Self> {
        let distance = manifest.launch.downgrade_distance;
        Self::read(&manifest.version, distance).or_else(|| Self::read(manifest.tag.as_ref()?, distance))
    }

    fn read(text: &str, distance: Option<u32>) -> Option<Self> {
        let numbers = Version::parse(text)?.numbers;
        (numbers.len() > 1 && numbers.iter().any(|number| *number > 0)).then_some(Self { numbers, distance })
    }

    fn from_file_name(name: &str) -> Option<Self> {
        let distance = name.split_once('+').and_then(|(_, distance)| distance.parse().ok());
        Self::read(name.strip_prefix(PREFIX)?, distance)
    }

    fn file_name(&self) -> String {
        format!("{PREFIX}{self}{}", self.distance.map(|distance| format!("+{distance}")).unwrap_or_default())
    }

    pub(crate) fn is_below(&self, other: &Self) -> bool {
        self.numbers < other.numbers
    }

    /// The newer pin knows what has changed, so its distance counts first.
    pub(crate) fn is_too_far_below(&self, newer: &Self) -> bool {
        let majors = newer.numbers[0].saturating_sub(self.numbers[0]);
        // Nobody knows how many minor versions an earlier major one had, so only those that are certain count.
        let minors = newer.numbers[1].saturating_sub(if majors == 0 { self.numbers[1] } else { 0 });
        let allowed = newer.distance.or(self.distance).unwrap_or(USUAL_DISTANCE);
        self.is_below(newer) && majors.saturating_add(minors) > allowed.into()
    }
}

impl fmt::Display for Level {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.numbers.iter().map(u64::to_string).collect::<Vec<_>>().join("."))
    }
}

/// What a home remembers, as one build sees it.
pub(crate) struct Versions {
    folder: PathBuf,
    own: Option<Level>,
    have_run: Vec<Level>,
}

impl Versions {
    pub(crate) fn read(home: &Path, manifest: &Manifest) -> Result<Self> {
        let mut versions = Self { folder: home.join(NOTES), own: Level::of(manifest), have_run: Vec::new() };
        if versions.own.is_some() {
            for entry in if_found(fs_err::read_dir(&versions.folder))?.into_iter().flatten() {
                versions.have_run.extend(Level::from_file_name(&entry?.file_name().to_string_lossy()));
            }
        }
        Ok(versions)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Some(own) = &self.own else { return Ok(()) };
        let Some(newer) = self.have_run.iter().find(|newer| own.is_too_far_below(newer)) else { return Ok(()) };
        let home = self.folder.parent().unwrap_or(&self.folder).display();
        Err(Error::new(
            Code::HomeTooNew,
            format!("version {newer} has run on the home {home}, and {own} could spoil its chats"),
        ))
    }

    /// Notes that the build has run. Where that can't be written, the build can write no chat either.
    pub(crate) fn note(&self) {
        let Some(own) = &self.own else { return };
        let same_major = || self.have_run.iter().filter(|other| other.numbers[0] == own.numbers[0]);
        if same_major().any(|other| other == own || own.is_below(other)) {
            return;
        }
        _ = fs::create_dir(&self.folder);
        if File::create(self.folder.join(own.file_name())).is_ok() {
            // A shorter distance marks a change of format, which later versions do not undo.
            let is_covered =
                |other: &&Level| other.distance.is_none_or(|distance| own.distance.is_some_and(|own| own <= distance));
            same_major().filter(is_covered).for_each(|other| _ = fs::remove_file(self.folder.join(other.file_name())));
        }
    }
}

#[test]
fn a_level_survives_its_file_and_distances_count_minor_versions() {
    use proptest::{collection::vec, option, proptest};
    proptest!(crate::seeded(300), |(numbers in vec(1..u64::MAX, 2..5), distance in option::of(0..u32::MAX))| {
        let level = Level { numbers, distance };
        assert!(!level.is_too_far_below(&level));
        assert_eq!(Level::from_file_name(&level.file_name()), Some(level));
    });
    let level = |text: &str| Level::read(text, None).unwrap();
    let is_refused = |older: &str| level(older).is_too_far_below(&level("rust-v0.177.4"));
    assert_eq!(["0.177.0", "0.167.0", "0.166.9", "0.190.0", "1.0"].map(is_refused), [false, false, true, false, false]);
    assert!(!level("0.177.4").is_too_far_below(&level("1.9.0")) && level("0.177.4").is_too_far_below(&level("1.10.0")));
    assert!(["20270104", "0.0.0", "be6e8eac", "sample"].iter().all(|text| Level::read(text, None).is_none()));
}
