//! TLS for the connections that the host opens itself.

use std::path::Path;
use std::sync::Arc;

use cofferdam_data::Error;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;

use super::Reply;
use crate::spec::Tls;

pub fn crypto() -> rustls::crypto::CryptoProvider {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
    rustls::crypto::ring::default_provider()
}

/// Must come before any TLS client is built.
pub fn install_crypto() {
    // Fails only where a provider is installed already.
    let _ = crypto().install_default();
}

pub fn read_pem(path: &Path) -> Reply<Vec<u8>> {
    std::fs::read(path).map_err(|why| Error::fatal(format!("cannot read {}: {why}", path.display())))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    Verified,
    /// Unless there is a `ca`. This is what Postgres means by `prefer` and `require`.
    Any,
}

pub fn client_config(tls: &Tls, peer: Peer) -> Reply<ClientConfig> {
    fn unusable(why: impl std::fmt::Display) -> Error {
        Error::fatal(format!("the `tls` settings are unusable: {why}"))
    }
    let certificates = |path| {
        CertificateDer::pem_slice_iter(&read_pem(path)?).collect::<Result<Vec<_>, _>>().map_err(unusable)
    };
    let builder = ClientConfig::builder_with_provider(Arc::new(crypto()))
        .with_safe_default_protocol_versions()
        .map_err(unusable)?;
    let builder = match (&tls.ca, peer) {
        (Some(ca), _) => {
            let mut roots = RootCertStore::empty();
            certificates(ca)?.into_iter().try_for_each(|root| roots.add(root)).map_err(unusable)?;
            builder.with_root_certificates(roots)
        }
        (None, Peer::Verified) => builder.with_platform_verifier().map_err(unusable)?,
        (None, Peer::Any) => {
            let verifier = AnyCertificate(crypto().signature_verification_algorithms);
            builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
        }
    };
    match &tls.identity {
        Some((cert, key)) => {
            // The parser's own words could quote the key.
            let key =
                PrivateKeyDer::from_pem_slice(&read_pem(key)?).map_err(|_| unusable("`key` holds no key"))?;
            builder.with_client_auth_cert(certificates(cert)?, key).map_err(unusable)
        }
        None => Ok(builder.with_no_client_auth()),
    }
}

/// The peer must still hold the certificate's key, on which SCRAM's channel binding relies.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
