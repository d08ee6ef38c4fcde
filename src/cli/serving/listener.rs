//! The socket at which clients arrive. Only its user can connect, and only one `serve` has it.

use crate::{Code, Error, Result, base::error::fail};
use fs_err::os::unix::fs::OpenOptionsExt;
use socket2::{Domain, SockAddr, Socket, Type};
use std::{
    fs::{DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
};

/// The socket's name goes when this is dropped.
pub(super) struct Listener {
    pub(super) path: PathBuf,
    address: SockAddr,
    is_bound: bool,
    _lock: fs_err::File,
}

impl Listener {
    /// Takes the path, and does not listen yet.
    pub(super) fn claim(url: &str) -> Result<Self> {
        let Some(path) = url.strip_prefix("unix://").filter(|path| !path.is_empty()).map(PathBuf::from) else {
            fail!(Usage, "--listen takes unix://PATH");
        };
        let address = SockAddr::unix(&path)
            .map_err(|_| Error::new(Code::Usage, format!("{} is too long a path for a socket", path.display())))?;
        let folder = path.parent().unwrap_or(Path::new("."));
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        made.map_err(|error| Error::from(error).within(folder.display()))?;
        let lock =
            fs_err::OpenOptions::new().create(true).append(true).mode(0o600).open(path.with_added_extension("lock"))?;
        let is_answered = mio::net::UnixStream::connect(&path)
            .map_or_else(|error| error.kind() == io::ErrorKind::WouldBlock, |_| true);
        if lock.file().try_lock().is_err() || is_answered {
            let error = Error::new(Code::Io, format!("another server has {}", path.display()));
            return Err(error.with_hint("Stop it, or listen at another path."));
        }
        // The SDK leaves a link to its socket, which may lead nowhere by now.
        if path.metadata().is_ok_and(|found| !found.file_type().is_socket()) {
            fail!(Usage, "{} exists, and is no socket", path.display());
        }
        if path.symlink_metadata().is_ok() {
            fs_err::remove_file(&path)?;
        }
        Ok(Self { path, address, is_bound: false, _lock: lock })
    }

    pub(super) fn listen(&mut self) -> Result<mio::net::UnixListener> {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.bind(&self.address).map_err(|error| Error::from(error).within(self.path.display()))?;
        self.is_bound = true;
        // Nobody can connect before it listens.
        fs_err::set_permissions(&self.path, Permissions::from_mode(0o600))?;
        socket.listen(libc::SOMAXCONN)?;
        socket.set_nonblocking(true)?;
        Ok(mio::net::UnixListener::from_std(socket.into()))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if self.is_bound {
            _ = fs_err::remove_file(&self.path);
        }
    }
}
