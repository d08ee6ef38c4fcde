//! Reading a repository on behalf of a store, which remembers what it has seen of each.

use crate::{
    Code, Error, PublicKey, Result, Sha256,
    base::{
        error::fail,
        scratch::{IN_MEMORY, Scratch},
    },
    outside::{download, redact},
    release::repository::client::{Location, Published, Trust},
    store::{REPOSITORIES, Revocations, Subscription, Writer, journal::Journal, own_json},
};
use tough::ExpirationEnforcement;

/// A repository as the command line names it.
#[derive(Default)]
pub(crate) struct Named {
    pub(crate) location: Option<String>,
    pub(crate) root_keys: Vec<PublicKey>,
    /// Whether the followed address may serve another repository than it did.
    pub(crate) may_be_new: bool,
}

pub(super) struct Connection<'a> {
    pub(super) location: Location<'a>,
    pub(super) repository: Sha256,
    pub(super) published: Published,
    /// Those that neither the repository nor the store knows to be retired. There is at least one.
    pub(super) release_keys: Vec<PublicKey>,
    /// Why the store could not remember this reading. That must not keep a revocation from it.
    pub(super) unsaved: Option<Error>,
}

/// Which repository an address is taken to serve.
struct Known {
    repository: Sha256,
    trust: Trust,
    /// Whether its first root was read just now.
    is_confirmed: bool,
}

impl Named {
    pub(super) fn address(&self, followed: Option<&Subscription>) -> Result<String> {
        match (self.location.as_deref().map(str::trim), followed) {
            (Some(address), _) if download::is_url(address) => Ok(address.to_owned()),
            (Some(path), _) => {
                let url = reqwest::Url::parse(path).ok().filter(|url| url.scheme() == "file");
                let from_url = url.and_then(|url| url.to_file_path().ok());
                Ok(std::path::absolute(from_url.unwrap_or_else(|| path.into()))?.to_string_lossy().into_owned())
            }
            (None, Some(followed)) => Ok(followed.location.clone()),
            (None, None) => fail!(Usage, "this store follows no repository yet; give --repo and --key"),
        }
    }
}

impl<'a> Connection<'a> {
    /// Reads the repository that is named, or else the one that the store follows. The caller holds the update lock.
    pub(super) fn open(
        writer: &Writer<'a>,
        named: &Named,
        followed: Option<&Subscription>,
        offline: bool,
    ) -> Result<Self> {
        let location = Location { base: named.address(followed)?, offline, progress: writer.progress() };
        let known = identify(writer, &location, named, followed)?;
        let mut trust = known.trust.clone();
        let scratch = Scratch::with_room(&[IN_MEMORY.as_ref(), &writer.staging(), &std::env::temp_dir()])?;
        let loaded = location.load(&mut trust, ExpirationEnforcement::Safe, &scratch);
        check_is_the_same(&location, &known, &trust, &loaded)?;
        let unsaved = if trust == known.trust { None } else { save(writer, known.repository, &trust).err() };
        let published = loaded?;

        let revocations = Revocations::read(&writer.store)?;
        let is_retired =
            |key: &PublicKey| revocations.is_retired(key) || published.index.retired_keys.contains(&key.fingerprint());
        let release_keys: Vec<PublicKey> =
            published.release_keys.iter().filter(|key| !is_retired(key)).cloned().collect();
        if release_keys.is_empty() {
            fail!(KeyRetired, "the release key of {} was retired", redact::without_secrets(&location.base));
        }
        Ok(Self { location, repository: known.repository, published, release_keys, unsaved })
    }

    /// Its address, as the store and the journal keep it.
    pub(super) fn address(&self) -> String {
        redact::without_secrets(&self.location.base)
    }

    /// A journal that puts changes down to that release.
    pub(super) fn journal<'w>(&self, writer: &'w Writer, release: u64) -> Journal<'w> {
        let mut journal = Journal::new(writer, self.address());
        journal.cause.release = Some(release);
        journal.cause.signed_by = self.release_keys.iter().map(PublicKey::fingerprint).collect();
        journal
    }
}

fn trust_file(repository: Sha256) -> String {
    format!("{REPOSITORIES}/{repository}.json")
}

fn save(writer: &Writer, repository: Sha256, trust: &Trust) -> Result<()> {
    fs_err::create_dir_all(writer.store.path().join(REPOSITORIES))?;
    writer.replace_file(&trust_file(repository), &own_json::text(trust)?)
}

fn identify(writer: &Writer, location: &Location, named: &Named, followed: Option<&Subscription>) -> Result<Known> {
    let remembered = |repository: Sha256| -> Result<Option<Known>> {
        let trust = own_json::read(&writer.store, &trust_file(repository))?;
        Ok(trust.map(|trust| Known { repository, trust, is_confirmed: false }))
    };
    let followed_here = followed.filter(|followed| followed.location == redact::without_secrets(&location.base));
    let before = match followed_here {
        Some(followed) => remembered(followed.repository)?,
        None => None,
    };
    let root_keys = match before {
        Some(known) if named.root_keys.is_empty() && !named.may_be_new => return Ok(known),
        Some(ref known) if named.root_keys.is_empty() => known.trust.root_keys(),
        _ => named.root_keys.clone(),
    };
    let first = Trust::first(location.first_root()?, &root_keys)?;
    if let Some(before) = before.filter(|_| !named.may_be_new) {
        check_is_no_sibling(location, &before, &first)?;
    }
    match remembered(first.identity())? {
        Some(known) => Ok(Known { is_confirmed: true, ..known }),
        None if root_keys.is_empty() => {
            fail!(Usage, "this store does not know that repository; give its root key with --key")
        }
        None => Ok(Known { repository: first.identity(), trust: first, is_confirmed: true }),
    }
}

/// Another repository with the same keys passes as a later or an older state of this one. So whatever is new or is
/// refused is compared with the first root, which a run that finds nothing new need not fetch.
fn check_is_the_same(location: &Location, known: &Known, now: &Trust, loaded: &Result<Published>) -> Result<()> {
    let is_in_doubt = match loaded {
        Ok(published) => match published.index.repository {
            Some(repository) if repository != known.repository => return Err(changed(location)),
            Some(_) => false,
            None => !now.has_same_lists(&known.trust),
        },
        Err(error) => matches!(error.code(), Code::MetadataInvalid | Code::MetadataReplayed),
    };
    if !is_in_doubt || known.is_confirmed {
        return Ok(());
    }
    match location.first_root().and_then(|root| Trust::first(root, &[])) {
        Ok(first) => check_is_no_sibling(location, known, &first),
        // The first refusal says more.
        Err(_) if loaded.is_err() => Ok(()),
        Err(error) => Err(error),
    }
}

/// Naming another root key is a decision. Finding another repository under the same one is not.
fn check_is_no_sibling(location: &Location, known: &Known, first: &Trust) -> Result<()> {
    let known_keys = known.trust.root_keys();
    let shares_root_key = first.root_keys().iter().any(|key| known_keys.contains(key));
    if first.identity() != known.repository && shares_root_key { Err(changed(location)) } else { Ok(()) }
}

fn changed(location: &Location) -> Error {
    let address = redact::without_secrets(&location.base);
    Error::new(
        Code::RepositoryChanged,
        format!("{address} serves another repository than the one that this store knows"),
    )
}
