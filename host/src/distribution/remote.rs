//! One repository of an OCI registry.

use std::net::IpAddr;
use std::time::Duration;

use docker_credential::{CredentialRetrievalError, DockerCredential};
use futures::TryStreamExt;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::OCI_IMAGE_MEDIA_TYPE;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use reqwest::header::{ACCEPT, HeaderValue};
use serde_json::{Value, json};

use super::sha256;
use crate::capability::gate::host;
use crate::capability::http::{cause, install_crypto};
use crate::terminal::one_line;
use crate::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(60);
/// A component's has one layer. Each signature's evidence holds a copy.
const MAX_MANIFEST_BYTES: usize = 64 << 10;

pub struct Remote {
    client: Client,
    auth: RegistryAuth,
    pub reference: Reference,
}

impl Remote {
    pub async fn connect(reference: &Reference, operation: RegistryOperation) -> Result<Self> {
        install_crypto();
        let registry = reference.resolve_registry();
        let plain = Vec::from_iter(is_loopback(registry).then(|| registry.to_owned()));
        let config = ClientConfig {
            protocol: ClientProtocol::HttpsExcept(plain),
            use_monolithic_push: true,
            connect_timeout: Some(TIMEOUT),
            read_timeout: Some(TIMEOUT),
            user_agent: concat!("cofferdam/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        };
        let client =
            Client::try_from(config).map_err(|why| Error::Refused(format!("cannot use TLS: {why}")))?;
        let mut remote = Self { client, auth: credentials(registry), reference: reference.clone() };
        let token = remote.client.auth(reference, &remote.auth, operation).await;
        if let Some(token) = token.map_err(|error| remote.failure(error))? {
            remote.auth = RegistryAuth::Bearer(token);
        }
        Ok(remote)
    }

    pub fn with_tag(&self, tag: String) -> Reference {
        Reference::with_tag(self.reference.registry().to_owned(), self.reference.repository().to_owned(), tag)
    }

    /// `None` if the registry has none under that name. The client's own call would read a reply of any size.
    pub async fn manifest(&self, name: &Reference) -> Result<Option<Vec<u8>>> {
        let (registry, failed) =
            (name.resolve_registry(), |error: reqwest::Error| self.failure(error.into()));
        let (scheme, version) =
            (if is_loopback(registry) { "http" } else { "https" }, name.digest().or(name.tag()));
        let url = format!(
            "{scheme}://{registry}/v2/{}/manifests/{}",
            name.repository(),
            version.unwrap_or("latest")
        );
        let client = reqwest::Client::builder().timeout(TIMEOUT).build().map_err(failed)?;
        let request = client.get(&url).header(ACCEPT, OCI_IMAGE_MEDIA_TYPE);
        let request = match &self.auth {
            RegistryAuth::Anonymous => request,
            RegistryAuth::Basic(username, password) => request.basic_auth(username, Some(password)),
            RegistryAuth::Bearer(token) => request.bearer_auth(token),
        };
        let (mut reply, mut manifest) = (request.send().await.map_err(failed)?, Vec::new());
        match reply.status().as_u16() {
            200 => {}
            404 => return Ok(None),
            code => {
                return Err(self.failure(OciDistributionError::ServerError {
                    code,
                    url,
                    message: String::new(),
                }));
            }
        }
        while let Some(piece) = reply.chunk().await.map_err(failed)? {
            manifest.extend_from_slice(&piece);
            if manifest.len() > MAX_MANIFEST_BYTES {
                return Err(Error::Refused(format!("the manifest of {name} is over the limit of 64 KiB")));
            }
        }
        match name.digest().filter(|digest| *digest != format!("sha256:{}", sha256(&manifest))) {
            Some(_) => Err(Error::Refused(format!("the manifest of {name} differs from its digest"))),
            None => Ok(Some(manifest)),
        }
    }

    /// The content that a manifest's descriptor names.
    pub async fn blob(&self, descriptor: &Value, max_bytes: u64) -> Result<Vec<u8>> {
        let damaged = |what: &str| Error::Refused(format!("{} {what}", self.reference));
        let digest = descriptor["digest"].as_str().unwrap_or_default();
        let hex =
            digest.strip_prefix("sha256:").filter(|hex| hex.bytes().all(|digit| digit.is_ascii_hexdigit()));
        let hex = hex.ok_or_else(|| damaged("has a layer without a sha256"))?;
        let pieces = self.client.pull_blob_stream(&self.reference, digest).await;
        let (mut pieces, mut bytes) = (pieces.map_err(|error| self.failure(error))?.stream, Vec::new());
        while let Some(piece) = pieces.try_next().await.map_err(|error| self.failure(error.into()))? {
            bytes.extend_from_slice(&piece);
            if bytes.len() as u64 > max_bytes {
                return Err(damaged(&format!(
                    "has a layer over the limit of {}",
                    bytesize::ByteSize(max_bytes)
                )));
            }
        }
        Some(bytes)
            .filter(|bytes| sha256(bytes) == hex)
            .ok_or_else(|| damaged("has a layer that differs from its digest"))
    }

    /// Gives its descriptor.
    pub async fn put_blob(&self, media_type: &str, bytes: Vec<u8>) -> Result<Value> {
        let (digest, size) = (format!("sha256:{}", sha256(&bytes)), bytes.len());
        self.client.push_blob(&self.reference, bytes, &digest).await.map_err(|error| self.failure(error))?;
        Ok(json!({ "mediaType": media_type, "digest": digest, "size": size }))
    }

    /// Gives its sha256.
    pub async fn put_manifest(&self, name: &Reference, config: Value, layers: Vec<Value>) -> Result<String> {
        let manifest = json!({ "schemaVersion": 2, "mediaType": OCI_IMAGE_MEDIA_TYPE, "config": config, "layers": layers });
        let (manifest, media_type) = (manifest.to_string(), HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE));
        let digest = sha256(manifest.as_bytes());
        self.client
            .push_manifest_raw(name, manifest, media_type)
            .await
            .map_err(|error| self.failure(error))?;
        Ok(digest)
    }

    fn failure(&self, error: OciDistributionError) -> Error {
        use OciDistributionError::{
            AuthenticationFailure, RegistryError, RequestError, ServerError, UnauthorizedError,
        };
        let registry = self.reference.registry();
        let log_in =
            || format!("{registry} refuses access to {}; run `docker login {registry}`", self.reference);
        let is_denied =
            |code: &OciErrorCode| matches!(code, OciErrorCode::Unauthorized | OciErrorCode::Denied);
        Error::Refused(match error {
            // Their own words could repeat the credentials.
            AuthenticationFailure(_) | UnauthorizedError { .. } | ServerError { code: 401 | 403, .. } => {
                log_in()
            }
            RegistryError { envelope, .. } if envelope.errors.iter().any(|error| is_denied(&error.code)) => {
                log_in()
            }
            OciDistributionError::RegistryTokenDecodeError(_) => log_in(),
            ServerError { code, .. } => format!("{registry} answers {code}"),
            RequestError(error) => format!("cannot reach {registry}: {}", cause(error)),
            other => format!("{}: {}", self.reference, one_line(&other.to_string(), 300)),
        })
    }
}

fn is_loopback(registry: &str) -> bool {
    url::Url::parse(&format!("http://{registry}")).is_ok_and(|url| {
        host(&url) == "localhost" || host(&url).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

/// From Docker's `config.json`, or the helper that it names.
fn credentials(registry: &str) -> RegistryAuth {
    use CredentialRetrievalError::{
        CredentialDecodingError, HelperCommunicationError, MalformedHelperResponse,
    };
    // Docker files its own registry under this name.
    let server = if registry == "index.docker.io" { "https://index.docker.io/v1/" } else { registry };
    match docker_credential::get_credential(server) {
        Ok(DockerCredential::UsernamePassword(username, password)) => RegistryAuth::Basic(username, password),
        // The registries that issue such tokens take them under this name.
        Ok(DockerCredential::IdentityToken(token)) => {
            RegistryAuth::Basic(uuid::Uuid::nil().to_string(), token)
        }
        Err(why @ (CredentialDecodingError | HelperCommunicationError | MalformedHelperResponse)) => {
            tracing::warn!("going on without Docker's credentials for {registry}: {why}");
            RegistryAuth::Anonymous
        }
        Err(_) => RegistryAuth::Anonymous,
    }
}
