//! The changes that need the root keys: making a repository, and replacing its keys.

use super::{
    METADATA, TARGETS, bundles,
    client::Published,
    index::Index,
    publisher::{Edit, Publisher, State, Try},
    roles::{self, Roles},
};
use crate::{
    Code, Error, PublicKey, Result, Sha256,
    base::{error::fail, wording::list},
    release::signer::Signer,
    verifier::roots::Root,
};
use jiff::Timestamp;
use std::collections::HashMap;

const OLDER_HOSTS: &str = "hosts on a gateway-install from before `repo prune` can't fetch an existing release \
    from now on, since its bundle keeps the old signature. Upgrade them, or publish the next release.";

/// What the operator says of the roles. What they leave out stays as it is.
pub(crate) struct Keys {
    /// Those that sign for the root as it is.
    pub(crate) root: Vec<Signer>,
    /// In place of all of the root's keys.
    pub(crate) new_root: Vec<Signer>,
    pub(crate) threshold: Option<u64>,
    pub(crate) renew: Option<PublicKey>,
}

fn public(signers: &[Signer]) -> Vec<PublicKey> {
    distinct(signers.iter().map(Signer::public))
}

fn distinct<'a>(keys: impl IntoIterator<Item = &'a PublicKey>) -> Vec<PublicKey> {
    let mut keys: Vec<PublicKey> = keys.into_iter().cloned().collect();
    keys.sort_by_key(|key| key.0.to_bytes());
    keys.dedup();
    keys
}

fn check_roles(Roles { root, threshold, release, renew }: &Roles) -> Result<()> {
    if release.iter().chain(renew).any(|key| root.contains(key)) {
        fail!(Usage, "a root key stays offline, so the release key and the renew key must be other ones");
    }
    if renew.iter().any(|key| release.contains(key)) {
        fail!(Usage, "the renew key must be another one than the release key");
    }
    if !(1..=root.len() as u64).contains(threshold) {
        fail!(Usage, "--root-threshold must be from 1 to the number of root keys, which is {}", root.len());
    }
    Ok(())
}

pub(crate) fn init(publisher: &Publisher, keys: &Keys) -> Result<Timestamp> {
    let roles = Roles {
        root: public(&keys.root),
        threshold: keys.threshold.unwrap_or(1),
        release: vec![publisher.signing.key.public().clone()],
        renew: keys.renew.iter().cloned().collect(),
    };
    check_roles(&roles)?;
    let exists = || Error::new(Code::AlreadyExists, format!("{} has {METADATA}/ already", publisher.location.base));
    if publisher.place.head()?.is_some() {
        return Err(exists());
    }
    // An `init` that was killed has left no release, and no root but the first.
    let names = [publisher.place.list(METADATA)?, publisher.place.list(TARGETS)?].concat();
    if names.iter().any(|(name, _)| name == "2.root.json" || name.contains(".release-")) {
        return Err(exists());
    }
    let left = names
        .iter()
        .any(|(name, _)| name == "1.root.json")
        .then(|| publisher.location.root(1)?.required())
        .transpose()?;
    let text = left.clone().map_or_else(|| roles::root(1, &roles, &keys.root.iter().collect::<Vec<_>>()), Ok)?;
    let Some(root) = Root::parse(&text).filter(|root| root.is_vouched_by(&roles.root) && roles_of(root) == roles)
    else {
        return Err(exists().with_hint("An `init` with other keys was cut short there. Remove what it left."));
    };
    let index = Index { repository: Some(root.digest()), ..Index::empty() };
    let commit = publisher.sign(None, Some(Edit { index, files: Default::default() }))?;
    if left.is_none() && !publisher.write_root(1, text.as_bytes())? {
        return Err(exists());
    }
    tell_of_older_hosts(publisher, &roles);
    match publisher.write(None, &commit, ())? {
        Try::Done(((), expires)) => Ok(expires),
        Try::Overtaken => Err(exists()),
    }
}

fn roles_of(root: &Root) -> Roles {
    let renew = root.timestamp_keys.iter().filter(|key| !root.release_keys.contains(key));
    Roles {
        root: distinct(&root.root_keys),
        threshold: root.threshold,
        release: distinct(&root.release_keys),
        renew: distinct(renew),
    }
}

fn tell_of_older_hosts(publisher: &Publisher, roles: &Roles) {
    if roles.root.len() > 1 {
        publisher.say("A host on a gateway-install from before `repo prune` needs every first root key as a --key of its first `update`");
    }
}

/// Makes the signing key the release key, and signs every sound release with it. No bundle changes.
///
/// A root and a timestamp can't be replaced in one step. So a first root trusts the old keys and the new, the commit
/// retires the old, and a second root drops them. Publishers and hosts refuse a retired key whatever the root says.
pub(crate) fn rotate(publisher: &Publisher, keys: &Keys) -> Result<Timestamp> {
    let mut signatures = HashMap::new();
    let trusted = [public(&keys.root), public(&keys.new_root)].concat();
    publisher.until_done(&trusted, |state| {
        let before = &state.published;
        let old = roles_of(&before.root);
        let new = next_roles(publisher, keys, &old, &before.index)?;
        let both = Roles {
            release: distinct(old.release.iter().chain(&new.release)),
            renew: distinct(old.renew.iter().chain(&new.renew)),
            ..new.clone()
        };
        let signers = root_signers(keys, &old, &new)?;
        let version = before.root.version;
        let first_root = roles::root(version + 1, &both, &signers)?;
        let second_root = (both != new).then(|| roles::root(version + 2, &new, &signers)).transpose()?;

        let mut edit = state.edit();
        let leaving =
            both.release.iter().chain(&both.renew).filter(|key| !new.release.contains(key) && !new.renew.contains(key));
        edit.index.retired_keys.extend(leaving.map(PublicKey::fingerprint));
        if !before.lists_signers.contains(publisher.signing.key.public()) {
            sign_releases(publisher, state, &mut edit.index, &mut signatures)?;
        }
        let commit = publisher.sign(Some(state), Some(edit))?;

        // A try that lost has written its first root already.
        let is_written = publisher.has_tried.get() && old == both;
        if !is_written && !publisher.write_root(version + 1, first_root.as_bytes())? {
            return Ok(Try::Overtaken);
        }
        if let Try::Overtaken = publisher.write(Some(state), &commit, ())? {
            return Ok(Try::Overtaken);
        }
        let (last_version, last_root) = match second_root {
            Some(_) if is_written => (version + 1, Some(roles::root(version + 1, &new, &signers)?)),
            second_root => (version + 2, second_root),
        };
        if let Some(root) = last_root
            && !publisher.write_root(last_version, root.as_bytes())?
        {
            return Ok(Try::Overtaken);
        }
        tell_of_rotation(publisher, before, &old, &new);
        Ok(Try::Done(commit.expires))
    })
}

fn next_roles(publisher: &Publisher, keys: &Keys, old: &Roles, index: &Index) -> Result<Roles> {
    let is_retired = |key: &PublicKey| index.retired_keys.contains(&key.fingerprint());
    if let Some(key) = keys.renew.as_ref().filter(|key| is_retired(key)) {
        fail!(KeyRetired, "the key {} was retired, and can't return", key.fingerprint());
    }
    let root = if keys.new_root.is_empty() { old.root.clone() } else { public(&keys.new_root) };
    let kept_renew_keys = || old.renew.iter().filter(|key| !is_retired(key)).cloned().collect();
    let roles = Roles {
        threshold: keys.threshold.unwrap_or(old.threshold),
        root,
        release: vec![publisher.signing.key.public().clone()],
        renew: keys.renew.clone().map_or_else(kept_renew_keys, |key| vec![key]),
    };
    check_roles(&roles)?;
    if roles.renew.iter().any(|key| old.release.contains(key)) {
        fail!(Usage, "a release key that is retired can't become the renew key");
    }
    Ok(roles)
}

/// A root needs enough of the keys of the one before it, and enough of its own.
fn root_signers<'a>(keys: &'a Keys, old: &Roles, new: &Roles) -> Result<Vec<&'a Signer>> {
    let given = distinct(keys.root.iter().chain(&keys.new_root).map(Signer::public));
    for roles in [old, new] {
        let count = given.iter().filter(|key| roles.root.contains(key)).count();
        if (count as u64) < roles.threshold {
            let own = list(roles.root.iter().map(PublicKey::fingerprint));
            let message = format!("the root needs {} of the keys {own}, and {count} of them signed", roles.threshold);
            return Err(Error::new(Code::KeyUntrusted, message).with_hint("Give each with a --root-key of its own."));
        }
    }
    let counts = |key: &&PublicKey| old.root.contains(key) || new.root.contains(key);
    let signer_of = |key: &PublicKey| keys.root.iter().chain(&keys.new_root).find(|signer| signer.public() == key);
    Ok(given.iter().filter(counts).filter_map(signer_of).collect())
}

/// `signatures` holds those of earlier tries, by the manifest's digest.
fn sign_releases(
    publisher: &Publisher,
    state: &State,
    index: &mut Index,
    signatures: &mut HashMap<Sha256, String>,
) -> Result<()> {
    let before = state.edit();
    let sound = index.releases.iter_mut().filter(|release| release.revoked.is_none());
    for bundle in sound.chain(&mut index.pruned).flat_map(|release| &mut release.bundles) {
        if let std::collections::hash_map::Entry::Vacant(place) = signatures.entry(bundle.manifest_sha256) {
            let manifest = match before.files.contains_key(bundle.file.as_str()) {
                true => bundles::manifest(publisher, &before, bundle)?,
                false => bundles::kept_manifest(publisher, bundle)?,
            };
            place.insert(publisher.signing.key.sign_to_base64(&manifest)?);
        }
        bundle.signature.clone_from(&signatures[&bundle.manifest_sha256]);
    }
    Ok(())
}

fn tell_of_rotation(publisher: &Publisher, before: &Published, old: &Roles, new: &Roles) {
    if old.release != new.release {
        publisher.say("The old release key is retired. Hosts that launch by the root key follow; those that name a release key need the new one.");
        publisher.warn(before.index.sound_releases().next().map(|_| OLDER_HOSTS.into()));
    }
    if old.root != new.root {
        publisher.say("Hosts follow the new root by themselves. A new host on a gateway-install from before `repo prune` still needs the first root's keys.");
    }
}
