//! What people who carry patches use: `pin`, `checkout`, `outdated` and `diff`.

pub(crate) mod checkout;
mod checkout_state;
pub(crate) mod diff;
pub(crate) mod outdated;
pub(crate) mod pinning;
mod upstream;
mod workspace;
