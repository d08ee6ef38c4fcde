//! A published crate, which cargo downloads from the user's configured registry.

use super::{Fetched, Stream, from_archive, require_network};
use crate::{
    Code, Error, Result,
    base::{
        digest,
        error::fail,
        files,
        names::{Name, Revision},
        progress::Progress,
    },
    outside::{
        archive::compression::MAX_ARCHIVE_BYTES,
        cargo::{Access, Cargo, Toolchain, index},
        download::Download,
        process,
        token::Token,
    },
    source::tree::PackWriter,
};
use std::{
    fs::File,
    io::{Read, Seek, Write},
};

pub(super) fn fetch(
    access: Access,
    name: &str,
    version: &Revision,
    pack: &mut PackWriter,
    progress: &dyn Progress,
) -> Result<Fetched> {
    let name: Name = name.parse()?;
    if semver::Version::parse(version).is_err() {
        fail!(RevisionUnknown, "a crate's revision is its whole version, such as 1.2.3; found {version}");
    }
    require_network(access.offline)?;
    let cargo = Cargo::new(access, Toolchain::callers()?)?;
    let archive = match download_with_cargo(&cargo, &name, version) {
        Err(error) if error.code() == Code::RevisionUnknown => {
            download_yanked(&cargo, &name, version, progress)?.ok_or(error)?
        }
        downloaded => downloaded?,
    };
    let fetched = from_archive::unpack(Stream { reader: Box::new(archive), size: None }, version, cargo.home(), pack)?;
    Ok(Fetched { wrapped: None, ..fetched })
}

pub(super) fn versions(access: Access, name: &str) -> Result<Vec<String>> {
    require_network(access.offline)?;
    let cargo = Cargo::new(access, Toolchain::callers()?)?;
    // Asked for a version that nobody has, cargo reads the index and downloads nothing.
    let unknown = match download_with_cargo(&cargo, &name.parse::<Name>()?, "0.0.0-none") {
        Err(error) if error.code() != Code::RevisionUnknown => return Err(error),
        outcome => outcome.err(),
    };
    let versions: Vec<String> = files::entries(&cargo.home().join("registry/index"))?
        .iter()
        .flat_map(|index| index::versions(index, name))
        .collect();
    unknown.filter(|_| versions.is_empty()).map_or(Ok(versions), Err)
}

fn download_with_cargo(cargo: &Cargo, name: &str, version: &str) -> Result<File> {
    let mut info = cargo.command("info");
    let output = process::output(
        info.args(["--quiet", "--registry", &cargo.default_registry(), &format!("{name}@{version}")]),
        b"",
    )?;
    if !output.status.success() {
        let is_unknown = String::from_utf8_lossy(&output.stderr).contains("could not find");
        return Err(process::failure(
            if is_unknown { Code::RevisionUnknown } else { Code::Network },
            "cargo info",
            &output.stderr,
        ));
    }
    // In a cargo home that is not shared, the one crate that arrives is the one that was asked for.
    for registry in files::entries(&cargo.home().join("registry/cache"))? {
        if let Some(archive) = files::entries(&registry)?.pop() {
            return Ok(fs_err::File::open(archive)?.into());
        }
    }
    fail!(ToolFailed, "cargo's registry gave no .crate file")
}

/// A pin must outlast a yank, as a lockfile does. Cargo has read the index by now, and only refuses to use the row.
fn download_yanked(cargo: &Cargo, name: &str, version: &str, progress: &dyn Progress) -> Result<Option<File>> {
    let indexes = files::entries(&cargo.home().join("registry/index"))?;
    let Some((address, checksum)) = indexes.iter().find_map(|index| index::archive_of(index, name, version)) else {
        return Ok(None);
    };
    progress.say(&format!("Warning: {name} {version} has been yanked"));
    let download = Download::open(&address, Token::for_source(&address)?, true, progress)?;
    let mut file = tempfile::tempfile_in(cargo.home())?;
    let found = digest::copy_hashing(download.take(MAX_ARCHIVE_BYTES), 0, |block| file.write_all(block))?.sha256;
    if found != checksum {
        return Err(Error::mismatch(Code::SourceMismatch, "SHA-256 of the crate", checksum, found));
    }
    file.rewind()?;
    Ok(Some(file))
}
