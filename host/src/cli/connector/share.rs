//! `cofferdam connector push` and `pull`.

use std::path::{Path, PathBuf};

use oci_client::Reference;

use super::Shelf;
use crate::distribution::{self, Listing, MAX_COMPONENT_BYTES, Signer, sha256};
use crate::spec::{Home, read_at_most};
use crate::{Engine, Error, PipelineSpec, Result};

pub async fn push(shelf: &Shelf, file: &Path, reference: &str, keys: &[PathBuf]) -> Result<String> {
    let (reference, component) = (parse(reference)?, read_at_most(file, MAX_COMPONENT_BYTES)?);
    let signers = keys.iter().map(|key| Signer::load(key)).collect::<Result<Vec<_>>>()?;
    let (connector, digest) = (shelf.vet(file, &component).await?, sha256(&component));
    let file_name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let listing = Listing { file_name, imports: connector.imports, exports: connector.exports };
    let manifest = distribution::push(&reference, component, listing, &signers).await?;
    tracing::info!("pushed {reference}@sha256:{manifest}; a pipeline file pins it so:");
    Ok(pin(&reference, &digest))
}

pub async fn pull(engine: &Engine, what: &str, output: Option<&Path>) -> Result<String> {
    if what.ends_with(".yaml") || what.ends_with(".yml") {
        return match output {
            None => pull_pinned(engine, &PipelineSpec::load(what.as_ref())?).await,
            Some(_) => Err(Error::Refused("`--output` is for one component, not for a pipeline file".into())),
        };
    }
    let reference = parse(what)?;
    let component = engine.store.pull(&reference, None).await?;
    if let Some(path) = output {
        std::fs::write(path, &component).map_err(Error::io("write", path))?;
    }
    tracing::info!("pulled {reference}; a pipeline file pins it so:");
    Ok(pin(&reference, &sha256(&component)))
}

async fn pull_pinned(engine: &Engine, spec: &PipelineSpec) -> Result<String> {
    let mut text = String::new();
    for connector in &spec.connectors {
        engine
            .store
            .obtain(&connector.home, true)
            .await
            .map_err(|error| connector.name.place.error(error))?;
        text += &format!("`{}` is ready for use offline\n", connector.name.name);
    }
    Ok(if text.is_empty() { "the pipeline file has no `connectors`\n".to_owned() } else { text })
}

fn parse(reference: &str) -> Result<Reference> {
    Home::reference(reference).map_err(|why| Error::Refused(why.into()))
}

fn pin(reference: &Reference, sha256: &str) -> String {
    let name = reference.repository().rsplit('/').next().unwrap_or_default();
    format!("connectors:\n  {name}:\n    oci: {reference}\n    sha256: {sha256}\n")
}
