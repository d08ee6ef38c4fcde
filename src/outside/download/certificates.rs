//! What to do about a server's certificate that can't be accepted.

use rustls::CertificateError;
use std::{error::Error, io, iter};

pub(super) const UNKNOWN_AUTHORITY: &str = "Install the system's root certificates (`ca-certificates`). For an \
    authority of your own, or a proxy's, add its certificate to them, or on Linux name it in SSL_CERT_FILE. A server's \
    own certificate can't be its authority.";
const OUT_OF_DATE: &str = "Set this machine's clock if it is wrong. Otherwise renew the server's certificate.";
const OTHER_NAME: &str = "Use a name that the certificate lists, or give the server a certificate for this one.";

/// `None` if the error is not about a certificate.
pub(super) fn remedy(error: &(dyn Error + 'static)) -> Option<&'static str> {
    use CertificateError::*;
    let tls_error = iter::successors(Some(error), |error| cause_of(*error)).find_map(|error| error.downcast_ref())?;
    let rustls::Error::InvalidCertificate(flaw) = tls_error else { return None };
    Some(match flaw {
        Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => OUT_OF_DATE,
        NotValidForName | NotValidForNameContext { .. } => OTHER_NAME,
        _ => UNKNOWN_AUTHORITY,
    })
}

/// The `source` of an `io::Error` passes over the error that it wraps.
fn cause_of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => error.source(),
    }
}
