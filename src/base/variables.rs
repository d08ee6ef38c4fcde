//! The environment variables that more than one part reads or sets.

/// An executor's generation.
pub(crate) const GENERATION_VARIABLE: &str = "GATEWAY_GENERATION";
/// The directory of an executor's artifact.
pub(crate) const ARTIFACT_VARIABLE: &str = "GATEWAY_ARTIFACT";
/// The bearer token for downloads. No child needs it.
pub(crate) const TOKEN_VARIABLE: &str = "GATEWAY_TOKEN";
