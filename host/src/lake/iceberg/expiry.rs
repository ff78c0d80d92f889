//! `expire_snapshots_after`: removes a sink's own old snapshots, and the metadata that only they need.

use std::sync::Arc;
use std::time::Duration;

use iceberg::spec::{MAIN_BRANCH, Snapshot};

use super::Table;
use super::catalog::Loaded;
use super::committer::WRITER_KEY;
use super::manifests::own_schema_id;
use crate::Result;
use crate::flow::now_millis;

/// So that the first commit with the option set takes no longer than a few others.
const MAX_AT_ONCE: usize = 64;

/// The oldest first. A snapshot that a branch or a tag names, such as the current one, is never among them.
pub fn due(base: &Loaded, owner: &str, age: Duration) -> Vec<Arc<Snapshot>> {
    let is_due = |snapshot: &&Arc<Snapshot>| {
        snapshot.summary().additional_properties.get(WRITER_KEY).is_some_and(|writer| writer == owner)
            && now_millis().saturating_sub(snapshot.timestamp_ms()) >= age.as_millis() as i64
            && Some(snapshot.snapshot_id()) != base.metadata.current_snapshot_id()
            && base.refs.values().all(|reference| reference.snapshot_id != snapshot.snapshot_id())
    };
    let mut due: Vec<_> = base.metadata.snapshots().filter(is_due).cloned().collect();
    due.sort_by_key(|snapshot| snapshot.sequence_number());
    due.truncate(MAX_AT_ONCE);
    due
}

/// For snapshots that `base` had, and that a commit has since removed. Data files are never deleted.
pub async fn delete_metadata(table: &Table, base: &Loaded, expired: &[Arc<Snapshot>]) -> Result<()> {
    let Some(last) = expired.last() else { return Ok(()) };
    let mut garbage: Vec<String> =
        expired.iter().map(|snapshot| snapshot.manifest_list().to_owned()).collect();
    let is_kept =
        |snapshot: &&Arc<Snapshot>| expired.iter().all(|gone| gone.snapshot_id() != snapshot.snapshot_id());
    let oldest_kept =
        base.metadata.snapshots().filter(is_kept).min_by_key(|snapshot| snapshot.sequence_number());
    // In a history that is one line, a manifest that its oldest snapshot lacks never comes back.
    let is_a_line = base.refs.keys().all(|name| name == MAIN_BRANCH)
        && base.metadata.snapshots().filter(is_kept).all(|snapshot| {
            let parent =
                snapshot.parent_snapshot_id().and_then(|parent| base.metadata.snapshot_by_id(parent));
            Some(snapshot) == oldest_kept || parent.as_ref().is_some_and(is_kept)
        });
    if let Some(oldest) =
        oldest_kept.filter(|oldest| is_a_line && oldest.parent_snapshot_id() == Some(last.snapshot_id()))
    {
        let needed = table.manifests(base, Some(oldest)).await?;
        for snapshot in expired {
            let own = table
                .manifests(base, Some(snapshot))
                .await?
                .into_iter()
                .filter(|manifest| own_schema_id(manifest).is_some());
            garbage.extend(
                own.map(|manifest| manifest.manifest_path)
                    .filter(|path| needed.iter().all(|kept| kept.manifest_path != *path)),
            );
        }
    }
    garbage.sort();
    garbage.dedup();
    table.delete(base, garbage).await
}
