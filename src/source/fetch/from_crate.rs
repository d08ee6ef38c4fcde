//! A published crate, which cargo downloads from the user's configured registry.

use super::{Fetched, Stream, from_archive, require_network};
use crate::{
    Code, Result,
    base::{
        error::fail,
        names::{Name, Revision},
    },
    outside::{
        cargo::{Access, Cargo, Toolchain},
        process,
    },
    source::tree::PackWriter,
};

pub(super) fn fetch(access: Access, name: &str, version: &Revision, pack: &mut PackWriter) -> Result<Fetched> {
    let name: Name = name.parse()?;
    if semver::Version::parse(version).is_err() {
        fail!(RevisionUnknown, "a crate's revision is its whole version, such as 1.2.3; found {version}");
    }
    require_network(access.offline)?;
    // In a cargo home that is not shared, the one crate that arrives is the one that was asked for.
    let cargo = Cargo::new(access, Toolchain::callers()?)?;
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
    for registry in fs_err::read_dir(cargo.home().join("registry/cache"))? {
        if let Some(archive) = fs_err::read_dir(registry?.path())?.next() {
            let reader = Box::new(fs_err::File::open(archive?.path())?);
            let fetched = from_archive::unpack(Stream { reader, size: None }, version, pack)?;
            return Ok(Fetched { wrapped: None, ..fetched });
        }
    }
    fail!(ToolFailed, "cargo's registry gave no .crate file")
}
