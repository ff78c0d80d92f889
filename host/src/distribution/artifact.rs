//! A component in the CNCF's Wasm artifact layout, and its signatures in cosign's.

use std::time::SystemTime;

use oci_client::{Reference, RegistryOperation};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::remote::Remote;
use super::{MAX_COMPONENT_BYTES, Signer, Trust, sha256};
use crate::{Error, Result};

const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const COMPONENT: &str = "application/wasm";
const SIGNATURE_CONFIG: &str = "application/vnd.oci.image.config.v1+json";
const STATEMENT: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const MAX_STATEMENT_BYTES: u64 = 64 << 10;
const MAX_SIGNATURES: usize = 32;

/// What a registry shows of a component.
pub struct Listing {
    pub file_name: String,
    pub imports: Vec<String>,
    pub exports: Vec<String>,
}

/// A key signed a statement, which names a manifest, which names a component. It is checked on every load.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    manifest: String,
    statement: String,
    signature: String,
}

impl Evidence {
    pub fn vouches_for(&self, component_sha256: &str, trust: &Trust) -> bool {
        let (statement, manifest) = (parse(self.statement.as_bytes()), parse(self.manifest.as_bytes()));
        let signed = &statement["critical"]["image"]["docker-manifest-digest"];
        trust.accepts(self.statement.as_bytes(), self.signature.as_bytes())
            && *signed == format!("sha256:{}", sha256(self.manifest.as_bytes()))
            && component_layer(&manifest)
                .is_some_and(|layer| layer["digest"] == format!("sha256:{component_sha256}"))
    }
}

fn parse(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap_or_default()
}

fn layers(manifest: &Value) -> &[Value] {
    manifest["layers"].as_array().map_or(&[], Vec::as_slice)
}

fn component_layer(manifest: &Value) -> Option<&Value> {
    layers(manifest).first().filter(|layer| layer["mediaType"] == COMPONENT)
}

fn signatures_name(remote: &Remote, manifest_sha256: &str) -> Reference {
    remote.with_tag(format!("sha256-{manifest_sha256}.sig"))
}

/// Gives the manifest's sha256.
pub async fn push(
    reference: &Reference,
    component: Vec<u8>,
    listing: Listing,
    signers: &[Signer],
) -> Result<String> {
    if reference.digest().is_some() {
        return Err(Error::Refused("push to a tag, not to a digest".into()));
    }
    let remote = Remote::connect(reference, RegistryOperation::Push).await?;
    let mut layer = remote.put_blob(COMPONENT, component).await?;
    layer["annotations"] = json!({ "org.opencontainers.image.title": listing.file_name });
    let config = json!({
        "created": humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [layer["digest"]],
        "component": { "exports": listing.exports, "imports": listing.imports },
    });
    let config = remote.put_blob(CONFIG, config.to_string().into()).await?;
    let digest = remote.put_manifest(reference, config, vec![layer]).await?;
    if !signers.is_empty() {
        sign(&remote, &digest, signers).await?;
    }
    Ok(digest)
}

async fn sign(remote: &Remote, manifest_sha256: &str, signers: &[Signer]) -> Result<()> {
    let repository = format!("{}/{}", remote.reference.registry(), remote.reference.repository());
    let critical = json!({
        "identity": { "docker-reference": repository },
        "image": { "docker-manifest-digest": format!("sha256:{manifest_sha256}") },
        "type": "cosign container image signature",
    });
    let statement = json!({ "critical": critical, "optional": null }).to_string();
    let (descriptor, mut layers) = (remote.put_blob(STATEMENT, statement.clone().into()).await?, Vec::new());
    for signer in signers {
        let mut layer = descriptor.clone();
        layer["annotations"] = json!({ SIGNATURE: signer.sign(statement.as_bytes())? });
        layers.push(layer);
    }
    let digests: Vec<_> = layers.iter().map(|layer| &layer["digest"]).collect();
    let config = json!({ "architecture": "", "os": "", "rootfs": { "type": "layers", "diff_ids": digests } });
    let config = remote.put_blob(SIGNATURE_CONFIG, config.to_string().into()).await?;
    remote.put_manifest(&signatures_name(remote, manifest_sha256), config, layers).await.map(drop)
}

pub async fn pull(reference: &Reference) -> Result<(Vec<u8>, Vec<Evidence>)> {
    let remote = Remote::connect(reference, RegistryOperation::Pull).await?;
    let manifest = remote.manifest(reference).await?;
    let manifest = manifest.ok_or_else(|| Error::Refused(format!("the registry has no {reference}")))?;
    let parsed = parse(&manifest);
    let layer = component_layer(&parsed).ok_or_else(|| {
        Error::Refused(format!("{reference} is no Wasm artifact: its first layer is not {COMPONENT}"))
    })?;
    let component = remote.blob(layer, MAX_COMPONENT_BYTES).await?;
    let signatures =
        parse(&remote.manifest(&signatures_name(&remote, &sha256(&manifest))).await?.unwrap_or_default());
    let (text, mut evidence) = (|bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned(), Vec::new());
    for layer in
        layers(&signatures).iter().filter(|layer| layer["mediaType"] == STATEMENT).take(MAX_SIGNATURES)
    {
        evidence.push(Evidence {
            manifest: text(&manifest),
            statement: text(&remote.blob(layer, MAX_STATEMENT_BYTES).await?),
            signature: layer["annotations"][SIGNATURE].as_str().unwrap_or_default().to_owned(),
        });
    }
    Ok((component, evidence))
}
