//! Writes a signed bundle. One artifact with the same source and keys always give the same bytes.

use super::{
    pack::{self, Effort, append},
    signer::Signer,
};
use crate::{
    Artifact, Result, Sha256,
    base::{
        error::fail,
        files,
        progress::{Progress, Shown},
    },
    store::write_atomically,
    verifier::{
        listing,
        manifest::{MANIFEST, MAX_MANIFEST_BYTES},
    },
};
use std::{
    collections::BTreeSet,
    io::{self, Read},
    path::Path,
};
use tar::{Builder, EntryType};

/// `artifact` was verified by both digests.
pub(crate) fn export(
    artifact: &Artifact,
    source: Option<&str>,
    keys: &[Signer],
    effort: Effort,
    out: &Path,
    progress: &dyn Progress,
) -> Result<()> {
    let record = artifact.record();
    let seal = artifact.seal()?;
    let Some(manifest) = listing::read_small(artifact.path(), MANIFEST, MAX_MANIFEST_BYTES)?
        .filter(|bytes| Sha256::of(bytes) == record.sha256)
    else {
        fail!(ManifestMismatch, "the manifest changed after it was verified");
    };
    write_atomically(out, |out| {
        pack::write_head(out, &manifest, record, source, keys)?;
        pack::write_files(out, effort, |tar| {
            for directory in record.manifest.directories().into_iter().collect::<BTreeSet<_>>() {
                append(tar, &format!("{directory}/"), EntryType::Directory, 0o755, 0, io::empty())?;
            }
            let mut shown = Shown::new(progress, record.manifest.files.iter().map(|file| file.size).sum());
            for file in &record.manifest.files {
                let (content, _) = listing::open_regular(&artifact.path().join(&file.path), &file.path)?;
                let content = io::BufReader::with_capacity(1 << 20, shown.reading(content.take(file.size)));
                append(
                    tar,
                    &file.path,
                    EntryType::Regular,
                    if file.executable { 0o555 } else { 0o444 },
                    file.size,
                    content,
                )?;
            }
            Ok(())
        })?;
        if !seal.is_unbroken() {
            fail!(FileChanged, "{} changed while it was exported", artifact.path().display());
        }
        Ok(())
    })
}

/// Writes the symbols that were stripped from an artifact as a `.tar.zst`.
pub(crate) fn export_symbols(folder: &Path, out: &Path) -> Result<()> {
    write_atomically(out, |file| {
        let mut tar = Builder::new(zstd::Encoder::new(file, zstd::DEFAULT_COMPRESSION_LEVEL)?);
        for entry in files::walk(folder).sort_by_file_name() {
            let entry = entry.map_err(io::Error::from)?;
            if entry.file_type().is_file() {
                let name = entry.path().strip_prefix(folder).expect("it lies below").to_string_lossy();
                let content = fs_err::File::open(entry.path())?;
                append(&mut tar, &name, EntryType::Regular, 0o444, content.metadata()?.len(), content)?;
            }
        }
        Ok(tar.into_inner()?.finish().map(drop)?)
    })
}
