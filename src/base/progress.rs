//! How work tells the user what it is doing.

use std::io::{self, Read};
/// Where work reports what it is doing. Only the command line prints.
pub(crate) trait Progress: Sync {
    /// A line that stays: a stage that begins, a wait, something worth knowing.
    fn say(&self, message: &str);
    /// What is happening now. The next call replaces it.
    fn activity(&self, message: &str);
    /// How far one transfer has come.
    fn transferred(&self, bytes: u64, total: Option<u64>);
    /// Counts bytes that came from a server or a repository.
    fn received(&self, bytes: u64);
}

/// Shows how much of a known total has been read, through any number of readers.
pub(crate) struct Shown<'a> {
    progress: &'a dyn Progress,
    done: u64,
    total: u64,
}

impl<'a> Shown<'a> {
    pub(crate) fn new(progress: &'a dyn Progress, total: u64) -> Self {
        Self { progress, done: 0, total }
    }

    pub(crate) fn reading(&mut self, reader: impl Read) -> impl Read {
        watched(reader, |count| {
            self.done += count;
            self.progress.transferred(self.done, Some(self.total).filter(|total| *total > 0));
        })
    }
}

/// Calls `watch` with the length of each read.
pub(crate) fn watched(reader: impl Read, watch: impl FnMut(u64)) -> impl Read {
    struct Watched<R, F>(R, F);
    impl<R: Read, F: FnMut(u64)> Read for Watched<R, F> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(buffer).inspect(|count| self.1(*count as u64))
        }
    }
    Watched(reader, watch)
}
