//! What an operator does to a repository. Each command changes it whole or not at all.

use super::{
    METADATA, TARGETS, TIMESTAMP,
    client::{Location, Published, Trust},
    deltas,
    folder::Folder,
    index::{self, Bundle, Index, Offer, Release},
    roles, warnings,
};
use crate::{
    Code, Error, Expect, PublicKey, Result,
    base::{error::fail, files, names::Name, platform, progress::Progress, scratch::Scratch, umask, wording::list},
    release::{
        self,
        keys::PrivateKey,
        pack::Effort,
        resign::resign,
        unpack::{Nowhere, Unpacked, unpack},
    },
    store::journal,
    verifier::Voucher,
};
use jiff::{SignedDuration, Timestamp};
use std::{
    io,
    path::{Path, PathBuf},
};
use tough::ExpirationEnforcement;

/// The start of the name of a directory that a command works in.
pub(super) const WORK: &str = ".gateway-work-";
const USUALLY_LASTS: SignedDuration = SignedDuration::from_hours(30 * 24);
const ROOT_LASTS: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);

/// What every change needs.
pub(crate) struct Signing<'a> {
    pub(crate) key: PrivateKey,
    pub(crate) lasts: Option<SignedDuration>,
    pub(crate) effort: Effort,
    pub(crate) progress: &'a dyn Progress,
}

impl Signing<'_> {
    /// Only the operator can bring an expiry nearer than it was `before`.
    fn expiry(&self, before: Option<&Published>) -> Timestamp {
        let now = Timestamp::now();
        match self.lasts {
            Some(lasts) => now + lasts,
            None => before.map_or(now, |before| before.expires).max(now + USUALLY_LASTS),
        }
    }

    fn check_is_not(&self, root_key: &PrivateKey) -> Result<()> {
        if self.key.public() == root_key.public() {
            fail!(Usage, "the root key stays offline, so the release key must be another one");
        }
        Ok(())
    }
}

/// Where a channel is to point.
pub(crate) struct Pointing {
    pub(crate) channel: Name,
    pub(crate) rollout: u8,
    /// From how many of the channel's last releases to make deltas.
    pub(crate) deltas: usize,
}

pub(crate) fn init(root: &Path, root_key: &PrivateKey, signing: &Signing) -> Result<Timestamp> {
    signing.check_is_not(root_key)?;
    umask::as_caller(|| fs_err::create_dir_all(root))?;
    let mut folder = Folder::lock(root, signing.progress)?;
    // An `init` that was killed has left no timestamp, and nothing of a second version.
    let metadata = folder.root.join(METADATA);
    let is_left_over = |path: &PathBuf| {
        path.file_name().is_some_and(|name| ["1.", "."].iter().any(|start| name.to_string_lossy().starts_with(start)))
    };
    if metadata.join(TIMESTAMP).exists() || !files::entries(&metadata)?.iter().all(is_left_over) {
        fail!(AlreadyExists, "{} has {METADATA}/ already", root.display());
    }
    let expires = signing.expiry(None);
    folder.write_lists(&Index::empty(), expires, &signing.key)?;
    folder.write_root(Timestamp::now() + ROOT_LASTS, root_key, &[signing.key.public()])?;
    folder.write_timestamp(expires, &signing.key)?;
    Ok(expires)
}

pub(crate) struct Editor<'a> {
    signing: Signing<'a>,
    folder: Folder,
    before: Published,
    index: Index,
}

impl<'a> Editor<'a> {
    /// The signing key must be the repository's release key.
    pub(crate) fn open(root: &Path, signing: Signing<'a>) -> Result<Self> {
        let editor = Self::load(root, signing, None)?;
        let key = editor.signing.key.public();
        if editor.index.retired_keys.contains(&key.fingerprint()) {
            fail!(KeyRetired, "the key {} was retired", key.fingerprint());
        }
        if !editor.before.release_keys.contains(&key) {
            let own = list(editor.before.release_keys.iter().map(PublicKey::fingerprint));
            let message = format!("the repository's release key is {own}, and the given key is {}", key.fingerprint());
            return Err(Error::new(Code::KeyUntrusted, message).with_hint("Give the repository's release key."));
        }
        // The root came from the folder too, so it proves nothing. Only our own signature does.
        if !roles::is_signed_by(&editor.before.timestamp, &key) {
            let message = format!("the last change to {} was not signed by this key", root.display());
            return Err(Error::new(Code::MetadataInvalid, message).with_hint(
                "If `repo rotate` was cut short, run it again. Otherwise check who can write to the folder.",
            ));
        }
        Ok(editor)
    }

    /// With `root_key`, the repository must lead back to that key.
    fn load(root: &Path, signing: Signing<'a>, root_key: Option<PublicKey>) -> Result<Self> {
        if !root.join(METADATA).is_dir() {
            let error = Error::new(Code::Io, format!("{} is no repository", root.display()));
            return Err(error.with_hint("Check the path, or make one with `gateway-install repo init`."));
        }
        let mut folder = Folder::lock(root, signing.progress)?;
        let location =
            Location { base: folder.root.to_string_lossy().into_owned(), offline: true, progress: signing.progress };
        let mut trust =
            Trust::first(location.first_root()?, root_key.as_slice()).map_err(|error| match error.code() {
                Code::KeyUntrusted => error.with_hint("Give the repository's root key."),
                _ => error,
            })?;
        let identity = trust.identity();
        let mut before = location.load(&mut trust, ExpirationEnforcement::Unsafe, &Scratch::temporary()?)?;
        for left in files::entries(&folder.root)?
            .iter()
            .filter(|path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(WORK)))
        {
            files::remove_tree(left)?;
        }
        folder.files.clone_from(&before.files);
        folder.versions = before.versions;
        before.index.repository = Some(identity);
        Ok(Self { signing, folder, index: before.index.clone(), before })
    }

    /// The bundles become the next release, whose number this gives. Each must pass one of `vouchers`.
    pub(crate) fn publish(&mut self, paths: &[PathBuf], vouchers: &[Voucher]) -> Result<u64> {
        let number = self.index.releases.last().map_or(1, |last| last.release + 1);
        let mut release = Release { release: number, time: journal::now(), revoked: None, bundles: Vec::new() };
        let mut verified = Vec::new();
        for path in paths {
            let unpacked = self.vouch(path, vouchers).map_err(|error| error.within(path.display()))?;
            let bundle = self.describe(number, &unpacked)?;
            if release.bundles.iter().any(|other| platform::fits(&other.target, &bundle.target)) {
                fail!(Usage, "a release has one bundle for each platform, and two are for {}", bundle.target);
            }
            release.bundles.push(bundle);
            verified.push(unpacked);
        }
        if let Some(same) =
            self.index.releases.iter().find(|old| old.revoked.is_some() && old.manifests() == release.manifests())
        {
            fail!(Revoked, "these are the bundles of release {}, which was revoked", same.release);
        }
        self.warn(warnings::about_release(&self.index, &release));
        for ((path, unpacked), bundle) in paths.iter().zip(&verified).zip(&release.bundles) {
            self.add_bundle(path, unpacked, bundle)?;
        }
        self.index.releases.push(release);
        Ok(number)
    }

    fn warn(&self, warnings: impl IntoIterator<Item = String>) {
        warnings.into_iter().for_each(|warning| self.signing.progress.say(&format!("Warning: {warning}")));
    }

    fn vouch(&self, path: &Path, vouchers: &[Voucher]) -> Result<Unpacked> {
        let check = |expect: &Expect| unpack(release::open_file(path)?, expect, &mut Nowhere);
        let mut outcome = check(&Expect::new().key(self.signing.key.public()));
        for voucher in vouchers {
            if voucher.keys.iter().any(|key| self.index.retired_keys.contains(&key.fingerprint())) {
                fail!(KeyRetired, "a key that --key names was retired");
            }
            outcome = outcome.or_else(|_| check(&Expect { voucher: voucher.clone(), ..Expect::new() }));
        }
        outcome.map_err(|error| match error.code() {
            Code::KeyUntrusted => {
                error.with_hint("Export it again with the release key, or name its signer with --key.")
            }
            _ => error,
        })
    }

    fn describe(&self, number: u64, Unpacked { record, manifest: bytes, .. }: &Unpacked) -> Result<Bundle> {
        let manifest = &record.manifest;
        Ok(Bundle {
            file: format!("release-{number}-{}.tar.zst", manifest.target).parse()?,
            name: manifest.name.clone(),
            version: manifest.version.clone(),
            sdk_rev: manifest.revision.clone(),
            tag: manifest.tag.clone(),
            target: manifest.target.clone(),
            sha256: manifest.checksum(),
            manifest_sha256: record.sha256,
            signature: self.signing.key.sign(bytes),
            // An install takes only a sandboxed build for its pin's.
            inputs: manifest
                .build
                .as_ref()
                .filter(|_| manifest.sandbox.as_ref().is_some_and(|sandbox| sandbox.used))
                .map(|build| index::inputs_digest(&build.inputs)),
            deltas: Default::default(),
        })
    }

    /// Copies a bundle in, signed by the release key.
    fn add_bundle(&mut self, path: &Path, unpacked: &Unpacked, bundle: &Bundle) -> Result<()> {
        let Signing { key, effort, progress, .. } = &self.signing;
        progress.say(&format!("Adding {} as {TARGETS}/{}", bundle.label(), bundle.file));
        let expect = Expect::new().key(key.public()).manifest_sha256(bundle.manifest_sha256);
        self.folder
            .add_target(
                &bundle.file,
                |out| match unpacked.is_signed_by(&key.public()) {
                    true => Ok(io::copy(&mut fs_err::File::open(path)?, out).map(drop)?),
                    false => resign(path, unpacked, key, *effort, out),
                },
                |copy| release::verify_bundle(copy, &expect).map(|_| true),
            )
            .map(drop)
    }

    pub(crate) fn point(&mut self, number: u64, Pointing { channel, rollout, deltas }: &Pointing) -> Result<()> {
        if let Some(reason) = &self.index.release(number)?.revoked {
            fail!(Revoked, "release {number} was revoked: {reason}");
        }
        self.warn(warnings::about_channel(&self.index, channel, self.index.release(number)?));
        let Signing { effort, progress, .. } = self.signing;
        deltas::Maker { folder: &mut self.folder, effort, progress }.add(&mut self.index, number, channel, *deltas)?;
        let offers = self.index.channels.entry(channel.clone()).or_default();
        offers.pop_if(|last| last.release == number);
        // Older hosts heed a release's earlier offers too, and count their places.
        offers.iter_mut().filter(|earlier| earlier.release == number).for_each(|earlier| earlier.rollout = *rollout);
        offers.push(Offer { release: number, rollout: *rollout });
        Ok(())
    }

    /// Gives the releases that it revoked: that one, and any with the very same bundles.
    pub(crate) fn revoke(&mut self, number: u64, reason: Option<&str>) -> Result<Vec<u64>> {
        let manifests = self.index.release(number)?.manifests();
        let mut revoked = Vec::new();
        for release in self.index.releases.iter_mut().filter(|release| release.manifests() == manifests) {
            release.revoked =
                reason.map(String::from).or(release.revoked.take()).or(Some("no reason was given".into()));
            revoked.push(release.release);
        }
        for release in self.index.sound_releases().filter(|release| !release.manifests().is_disjoint(&manifests)) {
            self.warn([format!("release {} shares a bundle with it, which stays in use", release.release)]);
        }
        Ok(revoked)
    }

    /// Gives the time at which the repository now expires.
    pub(crate) fn commit(mut self) -> Result<Timestamp> {
        let expires = self.signing.expiry(Some(&self.before));
        let changes_lists = self.index != self.before.index || self.before.lists_expire < expires;
        if changes_lists {
            self.folder.write_lists(&self.index, expires, &self.signing.key)?;
        }
        self.folder.write_timestamp(expires, &self.signing.key)?;
        if self.before.root_expires < expires {
            self.warn([format!("the root expires at {}; `repo rotate` renews it", self.before.root_expires)]);
        }
        if changes_lists {
            self.folder.remove_unnamed(&self.before.files)?;
        }
        Ok(expires.min(self.before.root_expires))
    }
}

/// Makes the signing key the release key, and signs every sound release with it.
pub(crate) fn rotate(root: &Path, root_key: &PrivateKey, signing: Signing) -> Result<Timestamp> {
    signing.check_is_not(root_key)?;
    let mut editor = Editor::load(root, signing, Some(root_key.public()))?;
    let new = editor.signing.key.public();
    if editor.index.retired_keys.contains(&new.fingerprint()) {
        fail!(KeyRetired, "the key {} was retired, and can't return", new.fingerprint());
    }
    let old: Vec<PublicKey> = editor.before.release_keys.iter().filter(|key| **key != new).cloned().collect();
    editor.index.retired_keys.extend(old.iter().map(PublicKey::fingerprint));
    let mut releases = std::mem::take(&mut editor.index.releases);
    for bundle in
        releases.iter_mut().filter(|release| release.revoked.is_none()).flat_map(|release| &mut release.bundles)
    {
        let path = editor.folder.path_of(&bundle.file);
        let expect = Expect::new().manifest_sha256(bundle.manifest_sha256);
        let unpacked =
            unpack(release::open_file(&path)?, &expect, &mut Nowhere).map_err(|error| error.within(path.display()))?;
        bundle.signature = editor.signing.key.sign(&unpacked.manifest);
        editor.add_bundle(&path, &unpacked, bundle)?;
    }
    editor.index.releases = releases;

    // A root and a timestamp can't be replaced in one step. So a first root trusts both keys, and a second drops the old.
    let Editor { signing, mut folder, before, index } = editor;
    let expires = signing.expiry(Some(&before));
    folder.write_lists(&index, expires, &signing.key)?;
    folder.write_root(Timestamp::now() + ROOT_LASTS, root_key, &[old, vec![new.clone()]].concat())?;
    folder.write_timestamp(expires, &signing.key)?;
    folder.write_root(Timestamp::now() + ROOT_LASTS, root_key, &[new])?;
    if before.release_keys != [signing.key.public()] {
        signing
            .progress
            .say("The old release key is retired. Hosts that verify by key need the new one for later releases.");
    }
    folder.remove_unnamed(&before.files).map(|()| expires)
}
