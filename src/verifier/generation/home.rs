//! The gateway home: private, the same for every generation, and never the native SDK's.

use crate::{
    Code, Error, Result,
    base::{error::fail, links, variables::Variables},
    verifier::{
        store,
        store::{ARTIFACTS, CACHE, MARKER, STAGING},
    },
};
use std::{
    fs::DirBuilder,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

pub(crate) const HOME: &str = "home";
/// The folder in a home that holds our own notes about it.
pub(crate) const NOTES: &str = ".gateway-install";

/// Where a generation runs. None of it is part of the identity.
#[derive(Clone, Default)]
pub(crate) struct Setting {
    pub(crate) home: Option<PathBuf>,
    pub(crate) allows_downgrade: bool,
    pub(crate) variables: Variables,
}

impl Setting {
    /// The home's real path. It need not exist.
    pub(crate) fn locate(&self, artifact: &Path) -> Result<PathBuf> {
        let caller = rustix::process::geteuid().as_raw();
        let with_room_for_sockets = |home: PathBuf| {
            let user = self.variables.user_directory().filter(|_| cfg!(target_os = "macos"));
            user.and_then(|user| shorter(&home, &user)).unwrap_or(home)
        };
        if let Some(home) = &self.home {
            return resolve(home);
        }
        resolve(&with_room_for_sockets(match store_of(artifact) {
            Some(store) if fs_err::metadata(store)?.uid() == caller => store.join(HOME),
            _ => users_own(&self.variables)?,
        }))
    }

    /// Checks the home, making it if need be, and gives its real path.
    pub(crate) fn prepare(&self, artifact: &Path) -> Result<PathBuf> {
        let prepared = self.locate(artifact).and_then(|home| check_and_make(home, artifact, &self.variables));
        prepared.map_err(|error| match error.code() {
            Code::Io | Code::Usage => {
                error.with_hint("Name a directory that this user can make or owns, with --home or the launch's `home`. Under systemd, `StateDirectory=` is enough.")
            }
            _ => error,
        })
    }
}

/// Variables hold tokens.
impl std::fmt::Debug for Setting {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Setting").field("home", &self.home).finish_non_exhaustive()
    }
}

fn store_of(artifact: &Path) -> Option<&Path> {
    artifact.ancestors().nth(2).filter(|root| root.join(MARKER).exists())
}

fn check_and_make(home: PathBuf, artifact: &Path, variables: &Variables) -> Result<PathBuf> {
    let caller = rustix::process::geteuid().as_raw();
    let store = store_of(artifact);
    // A user's home that can't be searched holds no native home that this user could reach.
    if let Some(Ok(native)) = variables.user_directory().map(|user| resolve(&user.join(".codex")))
        && (home.starts_with(&native) || is_same_directory(&home, &native))
    {
        fail!(HomeUnsafe, "{} is the native SDK's home, with the user's own login and chats", native.display());
    }
    let collected = store.into_iter().flat_map(|store| [ARTIFACTS, CACHE, STAGING].map(|part| store.join(part)));
    if let Some(part) = collected.chain([artifact.to_owned()]).find(|part| home.starts_with(part)) {
        fail!(HomeUnsafe, "the home {} lies in {}, which the installer manages", home.display(), part.display());
    }

    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&home)
        .map_err(|error| Error::from(error).within(format!("the home {}", home.display())))?;
    let metadata = fs_err::metadata(&home)?;
    if metadata.mode() & 0o077 != 0 || metadata.uid() != caller {
        let found = format!("mode {:o} and owner {}", metadata.mode() & 0o777, metadata.uid());
        return Err(Error::mismatch(
            Code::HomeUnsafe,
            format!("the home {}", home.display()),
            format!("mode 700 and owner {caller}"),
            found,
        )
        .with_hint("Run `chmod 700` on it, or `gateway-install repair` for a store's own, or name a directory that does not exist yet."));
    }
    Ok(home)
}

/// For a store of someone else's. A home that exists is kept, since it holds chats.
fn users_own(variables: &Variables) -> Result<PathBuf> {
    let in_data = store::data_directory(variables).map(|data| data.join(HOME));
    // systemd names it, for a service that may have no home directory.
    let state =
        variables.get("STATE_DIRECTORY").and_then(|all| std::env::split_paths(&all).find(|path| path.is_absolute()));
    match state {
        Some(state) if !in_data.as_ref().is_ok_and(|home| home.exists()) => Ok(state.join(HOME)),
        _ => in_data,
    }
}

/// macOS limits a socket's path to 103 bytes, and the SDK makes sockets in its home.
fn shorter(home: &Path, user: &Path) -> Option<PathBuf> {
    const MAX_HOME_BYTES: usize = 56;
    let short = user.join(format!(".gateway/{:.8}", crate::Sha256::of(home.as_os_str().as_encoded_bytes())));
    (home.as_os_str().len() > MAX_HOME_BYTES && !home.exists()).then_some(short)
}

#[test]
fn a_long_home_that_is_new_gets_a_short_path() {
    let user = Path::new("/Users/someone");
    let short = shorter(&user.join("Library/Application Support/gateway-install/home"), user).unwrap();
    assert!(short.starts_with(user) && short.as_os_str().len() <= 32);
    assert_eq!(shorter("/srv/store/home".as_ref(), user), None);
}

/// True also through a bind mount, or where names ignore case.
fn is_same_directory(one: &Path, other: &Path) -> bool {
    let inode = |path: &Path| std::fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()));
    inode(one).is_some_and(|one| inode(other) == Some(one))
}

fn resolve(path: &Path) -> Result<PathBuf> {
    match links::resolve(path)? {
        Some(resolved) => Ok(resolved.path),
        None => fail!(HomeUnsafe, "{} is a loop of links", path.display()),
    }
}
