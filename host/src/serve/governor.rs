//! Ten times a second, gives each tenant its share of the processors, and holds it to its memory.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::resident::Resident;
use super::residents::Residents;
use crate::tenancy::{Demand, fair_level};

const TICK: Duration = Duration::from_millis(100);
/// Reading the clocks of a thousand idle threads in every tick would cost more than the threads do.
const IDLE_TICKS: u64 = 20;
const IDLE_CORES: f64 = 0.05;
/// A tenant is taken to want this much more than it uses, so that one that is held back can grow.
const HEADROOM: f64 = 1.5;
/// The weight of the last tick in a tenant's use.
const SMOOTHING: f64 = 0.3;
/// Buffers cannot be refused as they are made, so a tenant may pass its quota by a quarter for this long.
const MEMORY_GRACE: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Watch {
    nanoseconds: u64,
    cores: f64,
    over_memory_since: Option<Instant>,
    evicted_at: Option<Instant>,
}

/// Runs until it is dropped.
pub async fn govern(residents: &Residents, cores: f64) {
    let (mut watches, mut last) = (HashMap::<String, Watch>::new(), Instant::now());
    for tick in 0.. {
        tokio::time::sleep(TICK).await;
        let (all, seconds) =
            (residents.all(), std::mem::replace(&mut last, Instant::now()).elapsed().as_secs_f64());
        if watches.len() > all.len() {
            watches.retain(|id, _| all.iter().any(|resident| resident.id == *id));
        }
        let mut demands = Vec::new();
        for resident in &all {
            let (watch, quotas) =
                (watches.entry(resident.id.clone()).or_default(), resident.allotment.quotas());
            if watch.cores > IDLE_CORES || tick % IDLE_TICKS == 0 {
                resident
                    .all_occupants()
                    .iter()
                    .for_each(|occupant| occupant.compartment.charge_all_threads());
            }
            let total = resident.allotment.cpu.nanoseconds.load(Ordering::Relaxed);
            let used = (total - std::mem::replace(&mut watch.nanoseconds, total)) as f64 / 1e9 / seconds;
            watch.cores += SMOOTHING * (used - watch.cores);
            let wanted = (HEADROOM * watch.cores).min(quotas.cpu_cores.unwrap_or(cores));
            demands.push(Demand { weight: quotas.cpu_weight.into(), cores: wanted });
            watch.hold_to_memory(resident, quotas.memory_bytes);
        }
        let level = fair_level(cores, demands);
        for allotment in all.iter().map(|resident| &resident.allotment) {
            let quotas = allotment.quotas();
            allotment.cpu.set_rate(
                (level * f64::from(quotas.cpu_weight)).min(quotas.cpu_cores.unwrap_or(cores)).min(cores),
            );
        }
    }
}

impl Watch {
    fn hold_to_memory(&mut self, resident: &Resident, quota: u64) {
        let (used, occupants) = (resident.allotment.memory_bytes(), resident.all_occupants());
        occupants.iter().filter(|one| one.compartment.has_run_away()).for_each(|one| one.eviction.cancel());
        if used <= quota {
            self.over_memory_since = None;
            return;
        }
        let is_due = self.over_memory_since.get_or_insert_with(Instant::now).elapsed() > MEMORY_GRACE
            || used > quota / 4 * 5;
        // What the last one held takes a moment to be freed.
        if is_due && self.evicted_at.is_none_or(|at| at.elapsed() > 5 * TICK) {
            let running = occupants.iter().filter(|one| !one.eviction.is_cancelled());
            if let Some(largest) = running.max_by_key(|one| one.compartment.memory_bytes()) {
                largest.eviction.cancel();
            }
            self.evicted_at = Some(Instant::now());
        }
    }
}
