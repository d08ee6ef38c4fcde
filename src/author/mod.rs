//! What people who carry patches use: `pin` and `checkout`.

pub(crate) mod checkout;
mod checkout_state;
pub(crate) mod pinning;
mod upstream;
mod workspace;
