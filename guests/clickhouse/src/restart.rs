//! A table that is not replicated logs an insert's token just before it stores the rows. If its server dies in between, it
//! takes the repeated insert for a copy, drops it, and reports success.

use cofferdam_sdk::host::{self, Level};
use cofferdam_sdk::{Result, SourceRange};

use crate::server::Server;
use crate::table::Table;

const MICROS: i64 = 1_000_000;

/// A token begins with the milliseconds of its write's first attempt.
fn token_time(token: &str) -> Option<i64> {
    i64::from_str_radix(token.get(..12)?, 16).ok().map(|millis| millis * 1000)
}

pub struct Restart {
    /// In seconds since 1970.
    pub at: i64,
    /// Of the write, in seconds.
    pub age: i64,
}

/// The server's last start, if an earlier attempt at this write may have met its end.
pub fn since_first_attempt(server: &mut Server, table: &Table, token: &str) -> Result<Option<Restart>> {
    let Some(began) = token_time(token).filter(|began| host::now() - began >= MICROS) else {
        return Ok(None);
    };
    let query = format!(
        "SELECT toString(uptime()) FROM {} AND engine NOT LIKE 'Replicated%' AND engine NOT LIKE 'Shared%'",
        table.in_system_tables()
    );
    let rows = server
        .select(&query)
        .map_err(|failure| failure.into_error("cannot ask ClickHouse for its uptime"))?;
    let now = host::now();
    let age = (now - began) / MICROS;
    let uptime = rows.concat().first().and_then(|seconds| seconds.parse::<i64>().ok());
    Ok(uptime.filter(|&uptime| uptime <= age).map(|uptime| Restart { at: now / MICROS - uptime, age }))
}

/// For a write whose rows were not all found, and could not be restored.
pub fn warn(table: &Table, ranges: &[SourceRange]) {
    let name = |SourceRange { source, partition, start, end }: &SourceRange| {
        format!("{source}/{partition} from {start} to before {end}")
    };
    let warning = format!(
        "ClickHouse restarted during a write to {table}, and a search cannot show that all its rows are there. If it crashed, it may have \
         dropped these records; check them: {}",
        Vec::from_iter(ranges.iter().map(name)).join(", ")
    );
    host::log(Level::Warn, &warning);
}
