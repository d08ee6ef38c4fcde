//! SLSA v1 provenance, as an in-toto statement in a DSSE envelope. It restates the manifest.

use super::signer::Signer;
use crate::{
    Result, Sha256,
    verifier::{
        Record,
        manifest::{MANIFEST, Role},
        provenance,
        provenance::{Envelope, EnvelopeSignature},
    },
};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

/// `source` is where the source is fetched from, if that is known.
pub(super) fn signed_provenance(record: &Record, source: Option<&str>, keys: &[Signer]) -> Result<Vec<u8>> {
    let payload = statement(record, source).to_string();
    let message = provenance::signed_bytes(PAYLOAD_TYPE, payload.as_bytes());
    let sign = |key: &Signer| {
        Ok(EnvelopeSignature { keyid: provenance::key_id(key.public()), sig: key.sign_to_base64(&message)? })
    };
    let signatures = keys.iter().map(sign).collect::<Result<_>>()?;
    let envelope = Envelope { payload_type: PAYLOAD_TYPE.into(), payload: BASE64_STANDARD.encode(payload), signatures };
    Ok(serde_json::to_vec(&envelope).expect("an envelope is plain data"))
}

/// The source that an envelope names.
pub(super) fn source_in(envelope: &[u8]) -> Option<String> {
    let payload = BASE64_STANDARD.decode(serde_json::from_slice::<Envelope>(envelope).ok()?.payload).ok()?;
    let statement: Value = serde_json::from_slice(&payload).ok()?;
    statement["predicate"]["buildDefinition"]["externalParameters"]["source"].as_str().map(String::from)
}

fn statement(Record { manifest, sha256 }: &Record, uri: Option<&str>) -> Value {
    let resource = |name: &str, digest: Sha256| json!({ "name": name, "digest": { "sha256": digest } });
    let companions = manifest.files.iter().filter(|file| file.executable && file.path != manifest.executable);
    let mut subjects = vec![resource(&manifest.executable, manifest.checksum()), resource(MANIFEST, *sha256)];
    subjects.extend(companions.map(|file| resource(&file.path, file.sha256)));

    let mut definition = json!({
        "buildType": format!("urn:gateway-install:{}:1", manifest.origin),
        "externalParameters": {
            "name": manifest.name, "version": manifest.version, "revision": manifest.revision, "target": manifest.target,
            "origin": manifest.origin, "capabilities": manifest.capabilities,
        },
        "internalParameters": { "note": "Adopted from prebuilt files; not built here." },
    });
    if let Some(build) = &manifest.build {
        let mut source = json!({ "name": "source", "digest": { "gatewayInstallTree": build.inputs.source_tree } });
        if let Some(uri) = uri {
            source["uri"] = uri.into();
            definition["externalParameters"]["source"] = uri.into();
        }
        if manifest.revision.is_commit() {
            source["digest"]["gitCommit"] = json!(manifest.revision);
        }
        let patches =
            manifest.files.iter().filter(|file| file.role == Role::Patch).map(|file| resource(&file.path, file.sha256));
        let extra_files = build.inputs.extra_files.iter().map(|digest| resource("extra file", *digest));
        definition["resolvedDependencies"] = [source, resource("Cargo.lock", build.inputs.lock_after)]
            .into_iter()
            .chain(patches)
            .chain(extra_files)
            .collect();
        definition["externalParameters"]["inputs"] = json!(build.inputs);
        definition["internalParameters"] = json!({ "rustc": build.rustc, "profile": build.profile });
    }
    if let Some(sandbox) = &manifest.sandbox {
        definition["externalParameters"]["sandbox"] = json!(sandbox);
    }
    json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": subjects,
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": { "buildDefinition": definition, "runDetails": { "builder": { "id": "urn:gateway-install" } } },
    })
}
