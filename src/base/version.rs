//! What a tag says: its family, its version, and whether it is stable.

#[cfg(feature = "cli")]
const UNSTABLE: [&str; 9] = ["alpha", "beta", "rc", "pre", "dev", "nightly", "snapshot", "canary", "next"];

/// `rust-v1.2.3-alpha.1` has the prefix `rust-v`, three numbers, and the suffix `-alpha.1`.
#[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "a host needs only the numbers"))]
pub(crate) struct Version<'a> {
    prefix: &'a str,
    pub(crate) numbers: Vec<u64>,
    suffix: &'a str,
}

/// A name can hold digits too, as in `k8s-v1.2`. The likeliest to be the version comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Likelihood {
    Dotted,
    AfterMark,
    InsideWord,
}

/// Compared field by field, so a stable release comes after its pre-releases.
#[cfg(feature = "cli")]
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Order<'a> {
    /// Without zeros at the end, so that 3.0 equals 3.0.0.
    numbers: &'a [u64],
    is_stable: bool,
}

impl<'a> Version<'a> {
    pub(crate) fn parse(tag: &'a str) -> Option<Self> {
        let is_digit = |c: char| c.is_ascii_digit();
        let starts =
            tag.match_indices(is_digit).map(|(start, _)| start).filter(|start| !tag[..*start].ends_with(is_digit));
        let at = |start: usize| {
            let length = tag[start..].find(|c| !is_digit(c) && c != '.').unwrap_or(tag.len() - start);
            let version = tag[start..start + length].trim_end_matches('.');
            let numbers = version.split('.').map(str::parse).collect::<Result<_, _>>().ok()?;
            Some(Self { prefix: &tag[..start], numbers, suffix: &tag[start + version.len()..] })
        };
        starts.filter_map(at).min_by_key(Self::likelihood)
    }

    fn likelihood(&self) -> Likelihood {
        if self.numbers.len() > 1 {
            Likelihood::Dotted
        } else if self.prefix.trim_end_matches('v').ends_with(char::is_alphanumeric) {
            Likelihood::InsideWord
        } else {
            Likelihood::AfterMark
        }
    }
}

#[cfg(feature = "cli")]
impl Version<'_> {
    /// What a family's tags all end in, such as `-lts`. `None` for a pre-release.
    fn flavour(&self) -> Option<&str> {
        let suffix = self.suffix.split('+').next().unwrap_or_default();
        let is_unstable = suffix.contains(|c: char| c.is_ascii_digit())
            || UNSTABLE.iter().any(|word| suffix.to_lowercase().contains(word));
        (!is_unstable).then_some(suffix)
    }

    fn order(&self) -> Order<'_> {
        let significant = self.numbers.iter().rposition(|number| *number != 0).map_or(0, |last| last + 1);
        Order { numbers: &self.numbers[..significant], is_stable: self.flavour().is_some() }
    }

    /// The stable tags of this one's family that come after it, oldest first.
    pub(crate) fn newer_among<'t>(&self, tags: impl IntoIterator<Item = &'t str>) -> Vec<&'t str> {
        // A `v2` beside `v2.1.0` moves with every release, and is none itself.
        let is_family = |other: &Version| {
            other.prefix == self.prefix
                && other.flavour() == self.flavour().or(Some(""))
                && (other.numbers.len() > 1) == (self.numbers.len() > 1)
        };
        let mut newer: Vec<(Version, &str)> =
            tags.into_iter().filter_map(|tag| Some((Version::parse(tag)?, tag))).collect();
        newer.retain(|(other, _)| is_family(other) && other.order() > self.order());
        newer.sort_by(|(one, _), (other, _)| {
            one.order().cmp(&other.order()).then(other.numbers.len().cmp(&one.numbers.len()))
        });
        newer.dedup_by(|(one, _), (other, _)| one.order() == other.order());
        newer.into_iter().map(|(_, tag)| tag).collect()
    }
}

#[test]
#[cfg(feature = "cli")]
fn only_stable_tags_of_the_family_are_newer() {
    let tags = "rust-v0.10.0 rust-v0.9.1 rust-v0.9.0 rust-v0.11.0-alpha.1 rust-v1 js-v2.0.0 v3.0.0 v3.0 v3.1.0rc1 v4.0-lts v5 k8s-v1.2 k8s-v1.10 main";
    let newer = |tag: &str| Version::parse(tag).unwrap().newer_among(tags.split(' ')).join(" ");
    assert_eq!(newer("rust-v0.9.0"), "rust-v0.9.1 rust-v0.10.0");
    assert_eq!(newer("rust-v0.10.0-beta.2"), "rust-v0.10.0");
    assert_eq!(
        [newer("v1.0.0"), newer("v1.0-lts"), newer("v4"), newer("k8s-v1.2")],
        ["v3.0.0", "v4.0-lts", "v5", "k8s-v1.10"]
    );
}

#[test]
#[cfg(feature = "cli")]
fn the_order_is_that_of_semantic_versions() {
    use proptest::{collection::btree_set, proptest};
    proptest!(crate::seeded(300), |(versions in btree_set((0..12u64, 0..12u64, 0..12u64), 1..20), junk in "\\PC{0,12}")| {
        _ = Version::parse(&junk);
        let tags: Vec<String> = versions.iter().map(|(major, minor, patch)| format!("v{major}.{minor}.{patch}")).collect();
        assert_eq!(Version::parse(&tags[0]).unwrap().newer_among(tags.iter().rev().map(String::as_str)), tags[1..]);
    });
}
