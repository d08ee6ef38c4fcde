//! Confinement on macOS, by `sandbox-exec`. All is denied that the profile does not allow.

use super::{Job, view::DEVICES};
use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

/// A profile can't tell the sandbox's own loopback servers from the machine's.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-fork process-exec)
(allow signal process-info* (target same-sandbox))
(allow file-read-metadata)
(allow file-read* (literal "/") (subpath "/dev/fd"))
(allow file-write-data (subpath "/dev/fd"))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.proc"))
(allow file-read* (literal "/Library/Preferences/com.apple.dt.Xcode.plist"))
(allow ipc-posix-sem)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.bsd.dirhelper"))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"#;

const NETWORK: &str = r#"(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent" "com.apple.SystemConfiguration.configd"))
"#;

/// The words that go before a command. Paths are passed as parameters, so none can change the profile.
pub(super) fn launcher(job: &Job) -> Vec<OsString> {
    let mut profile = BASE.to_owned();
    if job.network {
        profile += NETWORK;
    }
    let mut words: Vec<OsString> = vec!["/usr/bin/sandbox-exec".into()];
    let mut allow = |operations: &str, path: &Path| {
        // Rules match real paths.
        let Ok(real) = path.canonicalize() else { return };
        let name = format!("PATH_{}", words.len());
        profile += &format!("(allow {operations} (subpath (param \"{name}\")))\n");
        let mut definition = OsString::from(format!("-D{name}="));
        definition.push(real);
        words.push(definition);
    };
    for device in DEVICES {
        allow("file-read* file-write-data", device.as_ref());
    }
    // Even the trial's command needs its loader.
    for path in ["/usr/bin", "/usr/lib", "/System/Library"].map(PathBuf::from).iter().chain(&job.reach.read) {
        allow("file-read* file-map-executable", path);
    }
    for path in &job.reach.write {
        allow("file* network-bind network-inbound network-outbound", path);
    }
    words.extend(["-p".into(), profile.into(), "--".into()]);
    // macOS takes these away from a protected program such as `sandbox-exec`, so they are set again behind it.
    let mut for_loader = job.env.iter().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"DYLD_")).peekable();
    words.extend(for_loader.peek().map(|_| "/usr/bin/env".into()));
    words.extend(for_loader.map(|(name, value)| [name.as_os_str(), value].join(OsStr::new("="))));
    words
}

#[test]
fn a_path_stays_out_of_the_profile_and_the_network_needs_a_grant() {
    let scratch = tempfile::Builder::new().prefix("\")) (allow default) ;").tempdir().unwrap();
    let mut job = Job::default();
    job.reach.write.push(scratch.path().into());
    let profile = |job: &Job| launcher(job).into_iter().nth_back(1).unwrap().into_string().unwrap();
    assert!(launcher(&job).iter().any(|word| word.to_string_lossy().contains("allow default")));
    assert!(!profile(&job).contains("allow default") && !profile(&job).contains("(remote ip)"));
    job.network = true;
    assert!(profile(&job).contains("(remote ip)"));
    job.env.push(("DYLD_LIBRARY_PATH".into(), "/lib".into()));
    assert!(launcher(&job).ends_with(&["--", "/usr/bin/env", "DYLD_LIBRARY_PATH=/lib"].map(OsString::from)));
}
