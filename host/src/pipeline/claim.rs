//! The first step of a run: it refuses what its source and sinks rule out, lists its files, and takes its lock.

use std::fs::{self, File, TryLockError};

use super::feedback::{check_inputs_are_kept, check_outputs_are_not_read};
use super::{EarlierOutput, RunOptions};
use crate::lake::escape;
use crate::spec::{PipelineSpec, SinkKind, SinkSpec, SourceSpec};
use crate::transport::file::{Listed, Lister};
use crate::{Error, Result};

/// What can be settled before any sink is contacted.
pub struct Claim {
    pub files: Vec<Listed>,
    pub lock: Option<File>,
}

pub fn keeps_nothing(sink: &SinkSpec) -> bool {
    matches!(sink.kind, SinkKind::Stdout { .. } | SinkKind::Discard)
}

/// Each run of the sink `files` replaces the last, so it must see all of its input.
pub fn check_numbered_files(spec: &PipelineSpec) -> Result<()> {
    let forgets = matches!(&spec.source, SourceSpec::File(file) if !file.remember);
    match spec.sinks.iter().find(|sink| matches!(sink.kind, SinkKind::Files { .. })) {
        Some(sink) if !forgets => {
            let message = "`files` replaces its files in each run, so it needs a file source with `remember: false`; \
                           to add to earlier output, use `object_store`";
            Err(sink.place.error(message).into())
        }
        _ => Ok(()),
    }
}

pub async fn claim(spec: &PipelineSpec, options: &RunOptions) -> Result<Claim> {
    check_numbered_files(spec)?;
    let keeps_output = |sink: &&SinkSpec| {
        matches!(sink.kind, SinkKind::Kafka { .. } | SinkKind::Iggy { .. } | SinkKind::Guest(_))
    };
    if let (Some(EarlierOutput::Replace), Some(sink)) =
        (options.from_start, spec.sinks.iter().find(keeps_output))
    {
        let name = &sink.name;
        return Err(Error::Refused(format!(
            "`--overwrite` cannot take back what the sink `{name}` has written; use `--append`"
        )));
    }
    let overwrites = options.from_start == Some(EarlierOutput::Replace);
    if let Some(lane) = spec.raw_lane().filter(|_| overwrites) {
        let name = &lane.name;
        return Err(Error::Refused(format!(
            "`--overwrite` would delete the raw lane `{name}`, which may be the only copy; use `--append`"
        )));
    }
    let SourceSpec::File(source) = &spec.source else {
        // No group shares a component's work out among instances.
        let is_alone = matches!(spec.source, SourceSpec::Guest(_)) && options.preview.is_none();
        return Ok(Claim { files: Vec::new(), lock: is_alone.then(|| lock(spec)).transpose()? });
    };
    if overwrites && source.watch.is_some() && !options.until_end {
        return Err(Error::Refused(
            "`--overwrite` replaces files at the end, which `watch` never reaches; add `--until-end`".into(),
        ));
    }
    if overwrites && source.drops.moves_files() {
        return Err(Error::Refused(
            "`--overwrite` would delete the rows of files that were moved aside, and are not read again; bring those \
             back, and leave out `move_finished` and `move_failed` for this run"
                .into(),
        ));
    }
    check_outputs_are_not_read(spec, source)?;
    let files = Lister::new(source, &spec.retry).list().await?;
    check_inputs_are_kept(spec, &files)?;
    let stores = spec.sinks.iter().chain(&spec.dead_letters).any(SinkSpec::stores_positions)
        || (source.remember && !spec.sinks.iter().all(keeps_nothing));
    Ok(Claim { files, lock: stores.then(|| lock(spec)).transpose()? })
}

/// The system lets go of it however the process ends.
pub fn lock(spec: &PipelineSpec) -> Result<File> {
    let folder = spec.lock_folder();
    fs::create_dir_all(&folder).map_err(Error::io("create the `state_dir`", &folder))?;
    let path = folder.join(format!("{}.lock", escape(&[&spec.name])));
    let file = File::create(&path).map_err(Error::io("create", &path))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(error)) => Err(Error::io("lock", &path)(error)),
        Err(TryLockError::WouldBlock) => Err(Error::Refused(format!(
            "the pipeline `{}` is already running; wait for that run, or stop it",
            spec.name
        ))),
    }
}
