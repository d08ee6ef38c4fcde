//! The gateway home: private, the same for every generation, and never the native SDK's.

use crate::{
    Code, Error, Result,
    base::{error::fail, links},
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

/// Checks the home, making it if need be, and gives its real path.
pub(crate) fn prepare(chosen: Option<&Path>, artifact: &Path) -> Result<PathBuf> {
    check_and_make(chosen, artifact).map_err(|error| match error.code() {
        Code::Io | Code::Usage => {
            error.with_hint("Name a directory that this user can make or owns, with --home or the launch's `home`. Under systemd, `StateDirectory=` is enough.")
        }
        _ => error,
    })
}

fn check_and_make(chosen: Option<&Path>, artifact: &Path) -> Result<PathBuf> {
    let caller = rustix::process::geteuid().as_raw();
    let store = artifact.ancestors().nth(2).filter(|root| root.join(MARKER).exists());
    let home = resolve(&match (chosen, store) {
        (Some(home), _) => home.to_owned(),
        (None, Some(store)) if fs_err::metadata(store)?.uid() == caller => with_room_for_sockets(store.join(HOME)),
        (None, _) => with_room_for_sockets(users_own()?),
    })?;

    // A user's home that can't be searched holds no native home that this user could reach.
    if let Some(Ok(native)) = std::env::home_dir().map(|user| resolve(&user.join(".codex")))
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
fn users_own() -> Result<PathBuf> {
    let in_data = store::data_directory().map(|data| data.join(HOME));
    // systemd names it, for a service that may have no home directory.
    let state =
        std::env::var_os("STATE_DIRECTORY").and_then(|all| std::env::split_paths(&all).find(|path| path.is_absolute()));
    match state {
        Some(state) if !in_data.as_ref().is_ok_and(|home| home.exists()) => Ok(state.join(HOME)),
        _ => in_data,
    }
}

fn with_room_for_sockets(home: PathBuf) -> PathBuf {
    let short = std::env::home_dir().filter(|_| cfg!(target_os = "macos")).and_then(|user| shorter(&home, &user));
    short.unwrap_or(home)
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
