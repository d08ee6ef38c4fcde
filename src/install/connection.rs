//! Reading a repository on behalf of a store, which remembers what it has seen of each.

use crate::{
    Code, Error, ErrorKind, PublicKey, Result, Sha256,
    base::{
        error::fail,
        scratch::{IN_MEMORY, Scratch},
    },
    outside::redact,
    release::repository::{
        address,
        client::{Location, Published},
        trust::Trust,
    },
    store::{REPOSITORIES, Revocations, Subscription, Writer, journal::Journal, own_json},
    verifier::roots::{self, Chain},
};
use tough::ExpirationEnforcement;

/// A repository as the command line names it.
#[derive(Default)]
pub(crate) struct Named {
    /// Its mirrors. Without any, the store's own are meant.
    pub(crate) addresses: Vec<String>,
    pub(crate) root_keys: Vec<PublicKey>,
    /// Whether the followed address may serve another repository than it did.
    pub(crate) may_be_new: bool,
}

pub(super) struct Connection<'a> {
    /// The address that had the latest state.
    pub(super) location: Location<'a>,
    /// The others that served this repository.
    pub(super) mirrors: Vec<Location<'a>>,
    /// All that were named, as the store keeps them.
    pub(super) addresses: Vec<String>,
    pub(super) repository: Sha256,
    pub(super) published: Published,
    /// Those that neither the repository nor the store knows to be retired. There is at least one.
    pub(super) release_keys: Vec<PublicKey>,
    chain: Chain,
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
    /// There is at least one.
    pub(super) fn resolve(&self, followed: Option<&Subscription>) -> Result<Vec<String>> {
        match followed {
            _ if !self.addresses.is_empty() => self.addresses.iter().map(|text| address::resolve(text)).collect(),
            Some(followed) => Ok(followed.addresses().cloned().collect()),
            None => fail!(Usage, "this store follows no repository yet; give --repo and --key"),
        }
    }
}

impl<'a> Connection<'a> {
    /// Reads the repository that is named, or else the one that the store follows. The caller holds the update lock.
    ///
    /// Every mirror is asked, since one that is behind looks like one with nothing new, and would hide a revocation.
    pub(super) fn open(
        writer: &Writer<'a>,
        named: &Named,
        followed: Option<&Subscription>,
        offline: bool,
    ) -> Result<Self> {
        let addresses = named.resolve(followed)?;
        let mut reached: Vec<Self> = Vec::new();
        let mut errors = Vec::new();
        for (place, base) in addresses.iter().enumerate() {
            let location =
                Location { base: base.clone(), offline, gets_token: place == 0, progress: writer.progress() };
            match Self::open_at(writer, location, named, followed) {
                Ok(mirror) if reached.first().is_some_and(|first| first.repository != mirror.repository) => {
                    errors.push(changed(&mirror.location))
                }
                Ok(mirror) => reached.push(mirror),
                Err(error) => errors.push(error),
            }
        }
        let is_latest = |one: &Self| reached.iter().all(|other| other.published.versions <= one.published.versions);
        // That a mirror is down says least.
        let gravest = errors.iter().position(|error| error.kind() != ErrorKind::Failed).unwrap_or(0);
        let chosen = reached.iter().position(is_latest).ok_or_else(|| errors.remove(gravest));
        errors.iter().for_each(|error| writer.progress().say(&format!("Passing over a mirror: {error}")));
        let mut connection = reached.remove(chosen?);
        connection.mirrors = reached.into_iter().map(|mirror| mirror.location).collect();
        connection.addresses = addresses.iter().map(|address| redact::without_secrets(address)).collect();
        Ok(connection)
    }

    fn open_at(
        writer: &Writer<'a>,
        location: Location<'a>,
        named: &Named,
        followed: Option<&Subscription>,
    ) -> Result<Self> {
        let known = identify(writer, &location, named, followed)?;
        let mut trust = known.trust.clone();
        let scratch = Scratch::with_room(&[IN_MEMORY.as_ref(), &writer.staging(), &std::env::temp_dir()])?;
        let loaded = location.load(&mut trust, ExpirationEnforcement::Safe, &scratch);
        check_is_the_same(&location, &known, &trust, &loaded)?;
        let mut retired_keys = Revocations::read(&writer.store)?.retired_keys;
        if let Ok(published) = &loaded {
            retired_keys.extend(&published.index.retired_keys);
            // A rotation that was cut short leaves a retired key in the root. What that signs is not even remembered.
            let has_signer =
                |signers: &[PublicKey]| signers.iter().any(|key| !retired_keys.contains(&key.fingerprint()));
            if !has_signer(&published.lists_signers) || !has_signer(&published.timestamp_signers) {
                fail!(KeyRetired, "{} is signed by a key that was retired", redact::without_secrets(&location.base));
            }
            location.fetch_earlier_roots(&mut trust);
        } else {
            trust.keep_roles_of(&known.trust);
        }
        let unsaved = if trust == known.trust { None } else { save(writer, known.repository, &trust).err() };
        let published = loaded?;
        let mut release_keys = published.root.release_keys.clone();
        release_keys.retain(|key| !retired_keys.contains(&key.fingerprint()));
        Ok(Self {
            location,
            mirrors: Vec::new(),
            addresses: Vec::new(),
            repository: known.repository,
            published,
            release_keys,
            chain: Chain { roots: trust.chain(), retired_keys },
            unsaved,
        })
    }

    /// Lets launches by a root key accept the current release keys, and no others. Installed artifacts need their
    /// signatures first.
    pub(super) fn keep_chain(&self, writer: &Writer) -> Result<()> {
        if Chain::read(&writer.store).as_ref() == Some(&self.chain) {
            return Ok(());
        }
        writer.replace_file(roots::FILE, &own_json::text(&self.chain)?)
    }

    /// Its address, as the journal keeps it.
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
    let followed_here = followed.filter(|followed| followed.is_at(&redact::without_secrets(&location.base)));
    let before = match followed_here {
        Some(followed) => remembered(followed.repository)?,
        None => None,
    };
    let root_keys = match before {
        Some(known) if named.root_keys.is_empty() && !named.may_be_new => return Ok(known),
        Some(ref known) if named.root_keys.is_empty() => known.trust.root_keys(),
        _ => named.root_keys.clone(),
    };
    let (repository, first) = location.first_trust(&root_keys)?;
    // A further address must not lead a store away from its repository either.
    let is_a_mirror = |followed: &&Subscription| {
        named.resolve(None).unwrap_or_default().iter().any(|address| followed.is_at(address))
    };
    let before = match (before, followed.filter(is_a_mirror)) {
        (None, Some(followed)) => remembered(followed.repository)?,
        (before, _) => before,
    };
    if let Some(before) = before.filter(|_| !named.may_be_new) {
        check_is_no_sibling(location, &before, repository, &first)?;
    }
    match remembered(repository)? {
        Some(known) => Ok(Known { is_confirmed: true, ..known }),
        None if root_keys.is_empty() => {
            fail!(Usage, "this store does not know that repository; give its root key with --key")
        }
        None => Ok(Known { repository, trust: first, is_confirmed: true }),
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
    match location.first_trust(&[]) {
        Ok((repository, first)) => check_is_no_sibling(location, known, repository, &first),
        // The first refusal says more.
        Err(_) if loaded.is_err() => Ok(()),
        Err(error) => Err(error),
    }
}

/// Naming another root key is a decision. Finding another repository under the same one is not.
fn check_is_no_sibling(location: &Location, known: &Known, repository: Sha256, first: &Trust) -> Result<()> {
    let shares_root_key = first.root_keys().iter().any(|key| known.trust.has_had_root_key(key));
    if repository != known.repository && shares_root_key { Err(changed(location)) } else { Ok(()) }
}

fn changed(location: &Location) -> Error {
    let address = redact::without_secrets(&location.base);
    Error::new(
        Code::RepositoryChanged,
        format!("{address} serves another repository than the one that this store knows"),
    )
}
