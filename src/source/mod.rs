//! Upstream's source: trees, patches and `Cargo.lock`, and fetching it. Only `fetch` knows a store.

pub(crate) mod fetch;
pub(crate) mod lockfile;
pub(crate) mod patch;
pub(crate) mod toolchain;
pub(crate) mod tree;
