//! The daemon's recurring work. Each function runs until it is dropped.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::database::sql;
use super::holdings::Changes;
use super::resident::Resident;
use super::residents::Residents;
use super::workspace::{UPLOAD_TIME, digests};
use crate::Result;

const SECOND: Duration = Duration::from_secs(1);
const SECONDS_A_POINT: u64 = 5;
const AUDIT_MILLISECONDS: i64 = 400 * 86_400_000;

/// It needs no database, so rates and charts go on through an outage.
pub async fn sample(residents: &Residents) {
    for second in 0.. {
        for resident in residents.all() {
            for runner in resident.all_runners() {
                let added = runner.progress.lock().sample();
                resident.meter.add_records(&added);
                runner.log.report_left_out();
                if second % SECONDS_A_POINT == 0
                    && let Some(status) = resident.status(&runner)
                {
                    runner.progress.lock().remember(&status);
                }
            }
            resident.meter.sample(&resident);
        }
        sleep(SECOND).await;
    }
}

pub async fn follow_the_database(residents: &Residents) {
    let shared = &residents.shared;
    loop {
        let round = async {
            drop(residents.poll().await?);
            shared.logs.flush(&shared.database).await?;
            shared.replicas.exchange_reports(residents).await
        };
        let outcome = round.await;
        match (shared.database_is_up.swap(outcome.is_ok(), Ordering::Relaxed), outcome) {
            (true, Err(error)) => tracing::error!("{error}"),
            (false, Ok(())) => tracing::info!("the database is back"),
            _ => {}
        }
        sleep(SECOND).await;
    }
}

pub async fn measure_disks(residents: &Residents) {
    loop {
        let began = Instant::now();
        for resident in residents.all() {
            drop(spawn_blocking(move || resident.measure_disk()).await);
        }
        // With very many files it waits longer, so as to stay under a twentieth of a core.
        sleep((5 * SECOND).max(20 * began.elapsed())).await;
    }
}

pub async fn keep_house(residents: &Residents) {
    for round in 0u64.. {
        sleep(15 * SECOND).await;
        let work = async {
            store_usage(residents).await?;
            if round % 20 == 0 { tidy(residents).await } else { Ok(()) }
        };
        if let Err(error) = work.await {
            tracing::debug!("housekeeping will be tried again: {error}");
        }
    }
}

pub async fn store_usage(residents: &Residents) -> Result<()> {
    for resident in residents.all() {
        resident.meter.store(&resident).await?;
    }
    Ok(())
}

async fn tidy(residents: &Residents) -> Result<()> {
    let database = &residents.shared.database;
    for statement in [
        sql!("DELETE FROM replicas WHERE expires_at < {now}"),
        sql!("DELETE FROM leases WHERE holder NOT IN (SELECT id FROM replicas)"),
        sql!("DELETE FROM taps WHERE expires_at < {now}"),
        sql!("DELETE FROM audit WHERE time < {now} - $1", AUDIT_MILLISECONDS),
        sql!("DELETE FROM tokens WHERE tenant IS NOT NULL AND revoked_at IS NOT NULL"),
    ] {
        database.write(statement).await?;
    }
    for resident in residents.all() {
        let text =
            "SELECT CAST(sum(length(content) + length(path)) AS BIGINT) FROM positions WHERE tenant = $1";
        let bytes = database.read(sql!(text, &resident.id)).await?.pop().map_or(0, |mut row| row.integer());
        resident.stored_bytes.store(bytes as u64, Ordering::Relaxed);
        drop_unnamed_uploads(&resident).await?;
    }
    Ok(())
}

async fn drop_unnamed_uploads(resident: &Arc<Resident>) -> Result<()> {
    let (holdings, shared) = (resident.holdings(), &resident.shared);
    let text = "SELECT sha256 FROM blobs WHERE tenant = $1 AND uploaded_at < {now} - $2";
    let old = shared.database.read(sql!(text, &resident.id, UPLOAD_TIME.as_millis() as i64)).await?;
    let named = digests(&holdings.files);
    let unnamed: Vec<_> =
        old.into_iter().map(|mut row| row.text()).filter(|digest| !named.contains(digest)).collect();
    if !unnamed.is_empty() {
        let mut changes = Changes::new(shared, &resident.id, holdings.version);
        unnamed.iter().for_each(|digest| changes.delete_blob(digest));
        resident.commit(changes, holdings.version).await?;
    }
    resident.tidy().await
}
