//! The table of error codes. The manual's page of errors is checked against it.

/// What a caller should make of an error. Each kind is one exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// It could not be done: network, disk, compiler.
    Failed = 1,
    /// The request was wrong.
    Usage = 2,
    /// Something is mismatched, untrusted, damaged or failed its check.
    Refused = 3,
    /// Nothing is installed. The library says this with [`crate::Lookup::Absent`] instead.
    Absent = 4,
}

macro_rules! codes {
    ($($variant:ident = $name:literal, $kind:ident, $meaning:literal, $remedy:literal;)*) => {
        /// The stable cause of an [`Error`](crate::Error).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = $meaning] $variant,)*
        }

        impl Code {
            /// The code as JSON output spells it.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The kind of failure that this is.
            pub fn kind(self) -> ErrorKind {
                match self { $(Self::$variant => ErrorKind::$kind,)* }
            }

            pub(crate) fn remedy(self) -> &'static str {
                match self { $(Self::$variant => $remedy,)* }
            }
        }

        #[test]
        fn the_manual_lists_every_code() {
            let rows = [$(format!("| `{}` | {} | {} | {} |", $name, ErrorKind::$kind as u8, $meaning, $remedy),)*];
            let listed: Vec<&str> = include_str!("../../docs/errors.md").lines().filter(|line| line.starts_with("| `")).collect();
            assert_eq!(listed, rows, "docs/errors.md should hold:\n{}", rows.join("\n"));
        }
    };
}

codes! {
    Io = "io", Failed, "A file could not be read or written.",
        "Check the path and its permissions.";
    DiskFull = "disk-full", Failed, "The disk or the quota is full.",
        "Free some space (`gateway-install gc` trims the store) and run the command again.";
    Network = "network", Failed, "A download or a fetch failed.",
        "Check the address, the proxy and the certificates, then try again.";
    Offline = "offline", Failed, "Something that `--offline` needs is not cached.",
        "Run the command once without `--offline`.";
    DownloadChanged = "download-changed", Failed, "A file kept changing on the server while it was downloaded.",
        "Try again when the upload has ended.";
    ToolMissing = "tool-missing", Failed, "A program that the command needs is not installed.",
        "Install it and put it on PATH.";
    ToolchainMissing = "toolchain-missing", Failed, "The Rust toolchain that the source asks for is not installed.",
        "Install it with rustup, or set `toolchain` under `[build]` in the pin.";
    SignerFailed = "signer-failed", Failed, "ssh-agent or a signing program gave no valid signature. Nothing was published.",
        "`PROGRAM public-key` must print the key as PEM, and `PROGRAM sign` must write the 64 bytes of the signature of its input.";
    ToolFailed = "tool-failed", Failed, "git, cargo or one of the pin's commands failed.",
        "Mend what its output names.";
    BuildFailed = "build-failed", Failed, "The SDK did not compile.",
        "Mend what the compiler names. `gateway-install checkout` gives a tree to try it in.";
    GitCommitGone = "git-commit-gone", Failed, "A git dependency lacks the commit that the lock names.",
        "Point cargo at a mirror that has the commit, or patch the lock.";
    ProbeInconclusive = "probe-inconclusive", Failed, "The executable could not be probed.",
        "Check its arguments, its variables and the provider id against the transcript.";
    SpawnFailed = "spawn-failed", Failed, "The verified executable could not be started.",
        "Check its interpreter or loader, and the file system's mount options.";
    StartFailed = "start-failed", Failed, "A shared executor ended, or did not open its socket in time.",
        "Read its stderr in the message, and check its arguments and its home.";
    HistoryTooLarge = "history-too-large", Failed, "A chat would not fit the window of a model that counts tokens differently.",
        "Compact the chat on the earlier model, then switch.";
    CompactionNeeded = "compaction-needed", Failed, "A chat on a shared executor must be compacted before its next message.",
        "Select the model, compact the chat, and send the message again.";
    RecoveryFailed = "recovery-failed", Failed, "The compaction before a message failed, so the message was not sent.",
        "Send the message again to retry, or choose another model.";
    ExecutorEnded = "executor-ended", Failed, "The executor ended before it had answered a request.",
        "Resume the chat, and read it to see whether the request took effect before you send it again.";
    ShuttingDown = "shutting-down", Failed, "`serve` has been told to end, and starts no chat and no turn.",
        "Connect again once it is back, resume the chat, and send the request again.";
    MessageStopped = "message-stopped", Failed, "A request was waiting for a compaction when its chat was stopped or closed.",
        "Send it again if it is still wanted.";
    SandboxMissing = "sandbox-missing", Failed, "This machine offers no sandbox for upstream's code.",
        "Allow user namespaces or Landlock. To run upstream's code as you, give `--no-sandbox`, which the manifest records.";
    Usage = "usage", Usage, "The command line is wrong.",
        "See `gateway-install --help`.";
    RevisionUnknown = "revision-unknown", Usage, "No pin or source has that revision.",
        "Check the revision and `--project`. A first pin is made with `gateway-install pin --sdk-rev X --source S`.";
    RevisionAmbiguous = "revision-ambiguous", Usage, "More than one pin fits that revision.",
        "Give more of the revision.";
    PinInvalid = "pin-invalid", Usage, "A pin can't be read.",
        "Mend the line, or start anew with `gateway-install pin --source`.";
    WorkspaceUnclear = "workspace-unclear", Usage, "The source has no Cargo workspace, or several.",
        "Name its folder with `--workspace`.";
    ExecutableUnclear = "executable-unclear", Usage, "The executable to use is unknown, or there are several.",
        "Name it with `--bin`. The first one is the main executable.";
    CapabilityUnprovable = "capability-unprovable", Usage, "A capability has neither a probe nor a check.",
        "Use a built-in capability, or add a `[[check]]` with that `capability` to the pin.";
    RunnerMissing = "runner-missing", Refused, "Another platform's executable can't be run here, so its capabilities and checks can't be shown.",
        "Set `runner` under [target.TRIPLE] in the pin, give `adopt` a --runner, or do it on that platform.";
    KeyInvalid = "key-invalid", Usage, "A key can't be read.",
        "Give an Ed25519 key in PEM, as `gateway-install keygen` or OpenSSL writes it.";
    ConfigInvalid = "config-invalid", Usage, "The host's configuration has no canonical JSON form.",
        "Give JSON with unique keys, and write very large integers as strings.";
    CatalogInvalid = "catalog-invalid", Usage, "The catalog of models cannot be read.",
        "Give the JSON file that the SDK reads as its `model_catalog_json`.";
    AlreadyExists = "already-exists", Usage, "The command would overwrite something.",
        "Choose another path, or move the old one away.";
    CheckoutUnfinished = "checkout-unfinished", Usage, "A checkout has work that is not committed.",
        "Commit or discard the changes, and finish any rebase.";
    NotInstalled = "not-installed", Refused, "The store lacks what the caller expects.",
        "Install it, or ask for one that `gateway-install status` lists.";
    StoreDamaged = "store-damaged", Refused, "The store has lost its current artifact.",
        "Install again, or choose an artifact with `gateway-install use`.";
    NoEarlierArtifact = "no-earlier-artifact", Refused, "There is nothing to roll back to.",
        "Choose an artifact with `gateway-install use`.";
    FormatUnknown = "format-unknown", Refused, "A newer release wrote this pin, manifest or store.",
        "Upgrade gateway-install.";
    ManifestInvalid = "manifest-invalid", Refused, "A manifest can't be read.",
        "Install again to restore the artifact.";
    ManifestMismatch = "manifest-mismatch", Refused, "The manifest is not the expected one.",
        "Check the digest, or install again to restore the artifact.";
    Unsigned = "unsigned", Refused, "A key was given and there is no signature.",
        "Use a bundle from `gateway-install export`.";
    KeyUntrusted = "key-untrusted", Refused, "The manifest was signed by another key.",
        "Give the signer's public key. For a release, that is the release key and not the root key.";
    SignatureInvalid = "signature-invalid", Refused, "The manifest or its signature changed after signing.",
        "Fetch the release again.";
    ProvenanceInvalid = "provenance-invalid", Refused, "The provenance is damaged or describes another executable.",
        "Fetch the release again.";
    ChecksumMismatch = "checksum-mismatch", Refused, "The executable does not have the expected SHA-256.",
        "Check the checksum, or install again to restore the artifact.";
    RevisionMismatch = "revision-mismatch", Refused, "The artifact is of another revision.",
        "Check the bundle, or install that revision.";
    InputsMismatch = "inputs-mismatch", Refused, "The artifact was not built from the project's pin.",
        "Build the pin again, or use the project as it was for that build.";
    CapabilityMissing = "capability-missing", Refused, "The artifact lacks a required capability.",
        "Install a build whose pin declares it.";
    WrongPlatform = "wrong-platform", Refused, "The artifact is for another platform.",
        "Install a build for this platform, or name the other one with --target.";
    CannotStart = "cannot-start", Refused, "An executable is cut short, needs a loader, a library or a symbol version that this machine lacks, or died at its trial.",
        "Get the whole file, install what it names, or build on an older system or for a static target.";
    Unhealthy = "unhealthy", Refused, "The artifact failed the check that `update --health` gave.",
        "Read the check's output in the message. Publish a mended release, or give `update` another --health.";
    FileMissing = "file-missing", Refused, "A file that the manifest lists is missing.",
        "Install again to restore the artifact.";
    FileUnlisted = "file-unlisted", Refused, "There is a file that the manifest does not list.",
        "Install again to restore the artifact.";
    FileChanged = "file-changed", Refused, "A file's bytes differ from the manifest's digest.",
        "Install again to restore the artifact.";
    FileSize = "file-size", Refused, "A file is longer or shorter than the manifest says.",
        "Install again to restore the artifact.";
    FileMode = "file-mode", Refused, "A file is unreadable, or its executable bit differs from the manifest.",
        "Install again to restore the artifact.";
    FileNotRegular = "file-not-regular", Refused, "A link or a special file stands where a file belongs.",
        "Put the file itself there, or install again.";
    FileBusy = "file-busy", Refused, "The executable is open for writing.",
        "Stop the writer, then install again if it changed the file.";
    UnsafePermissions = "unsafe-permissions", Refused, "Someone other than the caller and root can change a file.",
        "Give it to the caller or root, and run `chmod go-w` on it. If a volume was made group-writable, run `gateway-install repair` as its owner.";
    HomeUnsafe = "home-unsafe", Refused, "The SDK's home is not private to this host.",
        "Use a directory of its own with mode 0700.";
    HomeTooNew = "home-too-new", Refused, "The build is too far below the newest that has run on this home, and could spoil its chats.",
        "Use a newer build, or another home. To take the risk, give --allow-downgrade, or its like in a library's launch.";
    PathUnsafe = "path-unsafe", Refused, "A path or a link leads outside its tree.",
        "Use an archive or a patch whose paths stay inside.";
    PrivateKey = "private-key", Refused, "A file for an artifact holds a private key.",
        "Move the key out of the directory: everyone can read a store and a bundle.";
    LimitExceeded = "limit-exceeded", Refused, "An input is past a stated limit.",
        "See the table of limits in the manual.";
    ArchiveInvalid = "archive-invalid", Refused, "An archive is damaged, or of a kind that is not read.",
        "Check that the address serves the archive itself.";
    Submodule = "submodule", Refused, "A submodule can't be fetched, or a patch changes one.",
        "Make its repository reachable, or leave it out with `pin --skip-submodule`.";
    SourceMismatch = "source-mismatch", Refused, "The source's content is not what was pinned.",
        "If this is an archive of a git commit, pin the git source: `export-subst` makes archives change.";
    TreeMismatch = "tree-mismatch", Refused, "The patched tree is not what was pinned.",
        "Review the edit, then pin again.";
    ExtraFileMismatch = "extra-file-mismatch", Refused, "An extra file does not have its pinned SHA-256.",
        "Check the file. To accept it, delete its `sha256` line and pin again.";
    PatchChanged = "patch-changed", Refused, "A patch was edited or removed after pinning.",
        "Review the edit, then pin again.";
    PatchInvalid = "patch-invalid", Refused, "A patch can't be read, or changes nothing.",
        "Write the patch again; `git diff --binary` can express any change.";
    PatchFailed = "patch-failed", Refused, "A patch does not apply.",
        "Check that its paths start at the source's root. To mend a pinned patch with git, undo edits to its file and use `gateway-install checkout`.";
    PatchConflict = "patch-conflict", Refused, "A patch conflicts with the new revision.",
        "Resolve it in a tree from `gateway-install checkout --like`.";
    Outdated = "outdated", Refused, "`outdated --check` found a release that is not pinned.",
        "Move to it with `gateway-install pin --like OLD --latest --replace`.";
    MetadataExpired = "metadata-expired", Refused, "The repository's metadata has expired, or this machine's clock is wrong.",
        "Run `gateway-install repo renew` on the repository, or set the clock.";
    MetadataReplayed = "metadata-replayed", Refused, "The repository is older than what this store has already seen.",
        "Bring the server or its cache up to date. If the repository was restored from a backup, make a change to it with the release key.";
    RepositoryChanged = "repository-changed", Refused, "The followed address serves another repository under the same root key.",
        "Put the right repository back. To follow this one, give `update` --new-repository once.";
    MetadataInvalid = "metadata-invalid", Refused, "The repository's metadata is damaged, mixed from two states, or signed by a key that it does not trust.",
        "Try again once an upload has ended, and check who can write to the server.";
    ConditionsIgnored = "conditions-ignored", Refused, "The bucket's server does not heed `If-Match` and `If-None-Match`.",
        "Use a server that does, or publish into a folder and upload that.";
    Revoked = "revoked", Refused, "The release was revoked.",
        "Publish another release if the channel has no other. Hosts take it with `gateway-install update`.";
    KeyRetired = "key-retired", Refused, "The repository has retired that key.",
        "Use the repository's new release key.";
    ReleaseUnknown = "release-unknown", Usage, "The repository has no such release or channel.",
        "See `gateway-install repo list PLACE` for what has been published.";
    DeltaCorrupt = "delta-corrupt", Refused, "A delta is damaged. `update` takes the bundle instead.",
        "Upload the repository's `targets/` again.";
    InUse = "in-use", Refused, "The artifact is current, or something uses it.",
        "Make another one current, or wait until its executors have ended.";
    LockInvalid = "lock-invalid", Refused, "Cargo.lock can't be read or repaired.",
        "Mend it with a patch.";
    LockStale = "lock-stale", Refused, "Cargo.lock lacks what the manifests ask for.",
        "Pin again with `--resolve`, and review the lock patch.";
    LockMoved = "lock-moved", Refused, "Resolving would move a package that is already locked.",
        "Ask for a version that fits the lock, or change the lock in a patch of your own.";
    CapabilityFailed = "capability-failed", Refused, "The executable did not show a capability.",
        "Check that the patch still has its effect on this revision.";
    CheckFailed = "check-failed", Refused, "One of the pin's checks failed.",
        "Mend the patch or the check.";
    RebuildDiffers = "rebuild-differs", Refused, "A second build gave other files.",
        "Install with `--build` to put a new build in its place. If two new builds differ, look for a build script that reads the time.";
    BundleMissing = "bundle-missing", Refused, "There is no bundle or directory at that path.",
        "Check that the release step wrote it.";
    BundleUnvouched = "bundle-unvouched", Refused, "A bundle was offered with nothing to trust it by.",
        "Give `--key` or `--manifest-sha256`.";
    NotABundle = "not-a-bundle", Refused, "The file is not a bundle.",
        "Check that the address serves the bundle itself and not a web page.";
    BundleTruncated = "bundle-truncated", Refused, "The bundle ends early.",
        "Fetch or upload it again.";
    DownloadCut = "download-cut", Refused, "The server kept cutting a download short.",
        "Check the server and the proxy, then try again.";
    BundleCorrupt = "bundle-corrupt", Refused, "The bundle can't be decompressed or unpacked.",
        "Fetch or upload it again.";
    FileRepeated = "file-repeated", Refused, "An archive holds one path twice.",
        "Make the archive again.";
    Absent = "absent", Absent, "Nothing was ever current in the store, and no digest or revision was named.",
        "Follow a repository with `gateway-install update`, or build with `gateway-install --sdk-rev X`.";
}
