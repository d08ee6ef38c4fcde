//! Which repository a store follows, and what it has seen of each.

use crate::{
    Code, Error, PublicKey, Result, Sha256, Store,
    base::{
        error::{fail, if_found},
        names::Name,
    },
    outside::{download, redact},
    release::repository::client::{Location, Published, Trust},
    store::{REPOSITORIES, Writer},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tough::ExpirationEnforcement;

const SUBSCRIPTION: &str = "subscription.json";
pub(crate) const DEFAULT_CHANNEL: &str = "stable";
const HOST_ID: &str = "host-id";

/// A repository as the command line names it.
#[derive(Default)]
pub(crate) struct Named {
    pub(crate) location: Option<String>,
    pub(crate) root_keys: Vec<PublicKey>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subscription {
    pub(crate) location: String,
    /// The digest of the repository's first root.
    pub(super) repository: Sha256,
    pub(crate) channel: Name,
    pub(super) applied: Option<Applied>,
}

/// What `update` last made current.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Applied {
    /// The furthest of the channel's steps that this store has reached.
    pub(super) step: usize,
    pub(super) manifest_sha256: Sha256,
}

pub(super) struct Connection<'a> {
    pub(super) location: Location<'a>,
    pub(super) repository: Sha256,
    pub(super) published: Published,
}

/// A damaged file is not passed over: that would forget what protects the store from a replay.
fn read<T: DeserializeOwned>(store: &Store, name: &str) -> Result<Option<T>> {
    let path = store.path().join(name);
    let damaged = |error| {
        Error::new(Code::StoreDamaged, format!("{}: {error}", path.display()))
            .with_hint("Remove it, and run `update` with --repo and --key.")
    };
    if_found(fs_err::read(&path))?
        .map(|bytes| serde_json::from_slice(crate::base::input::without_bom(&bytes)).map_err(damaged))
        .transpose()
}

impl Subscription {
    /// What `followed` says counts only while the repository, and then the channel, stay the same.
    pub(super) fn to(connection: &Connection, channel: Option<Name>, followed: Option<&Self>) -> Result<Self> {
        let followed = followed.filter(|followed| followed.repository == connection.repository);
        let channel = match (channel, followed) {
            (Some(named), _) => named,
            (None, Some(followed)) => followed.channel.clone(),
            (None, None) => DEFAULT_CHANNEL.parse()?,
        };
        let applied = followed.filter(|followed| followed.channel == channel).and_then(|followed| followed.applied);
        Ok(Self { location: connection.address(), repository: connection.repository, channel, applied })
    }

    pub(crate) fn read(store: &Store) -> Result<Option<Self>> {
        read(store, SUBSCRIPTION)
    }

    pub(super) fn write(&self, writer: &Writer) -> Result<()> {
        if Self::read(&writer.store)?.as_ref() == Some(self) {
            return Ok(());
        }
        writer.replace_file(SUBSCRIPTION, format!("{:#}\n", serde_json::json!(self)).as_bytes())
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
        let base = match (named.location.as_deref().map(str::trim), followed) {
            (Some(address), _) if download::is_url(address) => address.to_owned(),
            (Some(path), _) => {
                let from_url = reqwest::Url::parse(path)
                    .ok()
                    .filter(|url| url.scheme() == "file")
                    .and_then(|url| url.to_file_path().ok());
                std::path::absolute(from_url.unwrap_or_else(|| path.into()))?.to_string_lossy().into_owned()
            }
            (None, Some(followed)) => followed.location.clone(),
            (None, None) => fail!(Usage, "this store follows no repository yet; give --repo and --key"),
        };
        let location = Location { base, offline, progress: writer.progress() };
        let (repository, known) = identify(writer, &location, named, followed)?;
        let mut trust = known.clone();
        let loaded = location.load(&mut trust, ExpirationEnforcement::Safe, &writer.scratch()?);
        if trust != known {
            fs_err::create_dir_all(writer.store.path().join(REPOSITORIES))?;
            writer.replace_file(&trust_file(repository), serde_json::json!(trust).to_string().as_bytes())?;
        }
        Ok(Self { location, repository, published: loaded? })
    }

    /// Its address, as the store and the journal keep it.
    pub(super) fn address(&self) -> String {
        redact::without_secrets(&self.location.base)
    }
}

fn trust_file(repository: Sha256) -> String {
    format!("{REPOSITORIES}/{repository}.json")
}

/// Which repository is at `location`, and what the store knows of it.
fn identify(
    writer: &Writer,
    location: &Location,
    named: &Named,
    followed: Option<&Subscription>,
) -> Result<(Sha256, Trust)> {
    if let Some(followed) = followed
        .filter(|followed| named.root_keys.is_empty() && followed.location == redact::without_secrets(&location.base))
        && let Some(trust) = read(&writer.store, &trust_file(followed.repository))?
    {
        return Ok((followed.repository, trust));
    }
    let root = location.first_root()?;
    let first = Trust::first(root, &named.root_keys)?;
    let repository = first.identity();
    match read(&writer.store, &trust_file(repository))? {
        Some(known) => Ok((repository, known)),
        None if named.root_keys.is_empty() => {
            fail!(Usage, "this store does not know that repository; give its root key with --key")
        }
        None => Ok((repository, first)),
    }
}

/// Where this host stands in every rollout, from 0 to 99.
pub(super) fn percentile(writer: &Writer) -> Result<u8> {
    let id = match if_found(fs_err::read(writer.store.path().join(HOST_ID)))? {
        Some(id) => id,
        None => {
            let mut random = [0; 16];
            getrandom::fill(&mut random).map_err(std::io::Error::other)?;
            let id = (hex::encode(random) + "\n").into_bytes();
            writer.replace_file(HOST_ID, &id).map(|()| id)?
        }
    };
    // Machines that start from one image have its store's id, and each its own id from systemd.
    let machine = std::fs::read("/etc/machine-id").unwrap_or_default();
    let digest: [u8; 32] = Sha256::of([id.trim_ascii(), machine.trim_ascii()].concat()).into();
    Ok((u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]) % 100) as u8)
}
