//! The identity of a generation: SHA-256 over the following, where a count is eight bytes,
//! big-endian, and a field is the count of its bytes and then those bytes.
//!
//! 1. The field `gateway-install generation 1`.
//! 2. The field of the main executable's path.
//! 3. The count of files that are executable or whose role is not `notice`, `patch` or `sbom`; then
//!    for each, in the order of the paths' bytes, the fields of its path and its SHA-256 in hex.
//! 4. The count of arguments, and the field of each.
//! 5. The count of variables; then, in the order of the names' bytes, the fields of name and value.
//! 6. The field of the home variable's name.
//! 7. The field of the configuration as canonical JSON (RFC 8785), `{}` if there is none.

use super::{GenerationId, launch::Resolved};
use crate::{
    base::digest::Fields,
    verifier::manifest::{FileRecord, Manifest, Role},
};
use std::os::unix::ffi::OsStrExt;

impl super::Launch {
    /// The identity for a manifest whose files need not be on disk.
    pub(crate) fn identity(&self, manifest: &Manifest) -> GenerationId {
        derive(manifest, &self.resolve(manifest))
    }
}

pub(super) fn derive(manifest: &Manifest, launch: &Resolved) -> GenerationId {
    // Every field is named, so that a new one does not compile until someone decides on it.
    let Manifest {
        executable,
        files,
        launch: _,
        format: _,
        name: _,
        version: _,
        revision: _,
        tag: _,
        origin: _,
        target: _,
        capabilities: _,
        build: _,
        sandbox: _,
    } = manifest;
    let Resolved { args, env, home_variable, config } = launch;
    let mut loadable: Vec<&FileRecord> =
        files.iter().filter(|file| file.executable || file.role == Role::Runtime).collect();
    loadable.sort_by_key(|file| &file.path);

    let mut fields = Fields::default();
    fields.field("gateway-install generation 1").field(&**executable).count(loadable.len());
    for file in loadable {
        fields.field(&*file.path).field(file.sha256.to_string());
    }
    fields.count(args.len());
    for arg in args {
        fields.field(arg.as_bytes());
    }
    fields.count(env.len());
    for (name, value) in env {
        fields.field(name.as_bytes()).field(value.as_bytes());
    }
    fields.field(&**home_variable).field(config.canonical());
    GenerationId(fields.finish().0)
}

#[cfg(test)]
mod tests;
