//! ECDSA over P-256 and SHA-256, with keys in PEM and signatures in DER.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_ASN1, ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, UnparsedPublicKey,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivatePkcs8KeyDer, SubjectPublicKeyInfoDer};

use crate::spec::read_at_most;
use crate::{Error, Result};

const MAX_KEY_FILE_BYTES: u64 = 1 << 20;
/// How DER begins a public key on P-256. The point follows.
const P256_PREFIX: &[u8] =
    b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";

/// The keys that the operator trusts. Without any, no signature is asked for.
#[derive(Default)]
pub struct Trust(Vec<UnparsedPublicKey<Vec<u8>>>);

impl Trust {
    pub fn load(files: &[PathBuf]) -> Result<Self> {
        let mut keys = Vec::new();
        for file in files {
            let point = |key: SubjectPublicKeyInfoDer| key.strip_prefix(P256_PREFIX).map(<[u8]>::to_vec);
            let points: Option<Vec<_>> =
                SubjectPublicKeyInfoDer::pem_slice_iter(&read_at_most(file, MAX_KEY_FILE_BYTES)?)
                    .map(|key| point(key.ok()?))
                    .collect();
            let points = points.filter(|points| !points.is_empty()).ok_or_else(|| {
                Error::Refused(format!(
                    "{} must hold public keys on P-256, in PEM; `openssl pkey -in KEY -pubout` makes one",
                    file.display()
                ))
            })?;
            keys.extend(
                points.into_iter().map(|point| UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, point)),
            );
        }
        Ok(Self(keys))
    }

    pub fn asks_for_signatures(&self) -> bool {
        !self.0.is_empty()
    }

    /// The signature may be in base64.
    pub fn accepts(&self, message: &[u8], signature: &[u8]) -> bool {
        let compact: Vec<u8> = signature.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
        let signature = BASE64.decode(compact).unwrap_or_else(|_| signature.to_vec());
        self.0.iter().any(|key| key.verify(message, &signature).is_ok())
    }
}

pub struct Signer(EcdsaKeyPair);

impl Signer {
    pub fn load(file: &Path) -> Result<Self> {
        let key = PrivatePkcs8KeyDer::from_pem_slice(&read_at_most(file, MAX_KEY_FILE_BYTES)?).ok().and_then(
            |key| {
                EcdsaKeyPair::from_pkcs8(
                    &ECDSA_P256_SHA256_ASN1_SIGNING,
                    key.secret_pkcs8_der(),
                    &SystemRandom::new(),
                )
                .ok()
            },
        );
        key.map(Self).ok_or_else(|| {
            Error::Refused(format!(
                "{} must hold a private key on P-256, in PKCS #8 and without a passphrase; \
                 `openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256` makes one",
                file.display()
            ))
        })
    }

    /// In base64.
    pub fn sign(&self, message: &[u8]) -> Result<String> {
        let signature = self.0.sign(&SystemRandom::new(), message);
        signature.map(|signature| BASE64.encode(signature)).map_err(|_| Error::Internal("cannot sign".into()))
    }
}
