//! The conformance suite: tries each role of a component on its own example, against stand-ins for its services.

mod description;
mod example;
mod files;
mod records;
mod source;
mod subject;

use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::HumanCount;
use serde_json::Value;

use self::example::Example;
use crate::capability::stand_in::StandIn;
use crate::sandbox::{Connector, Engine, Role, Stage};
use crate::spec::Limits;
use crate::{Error, Fault, Result};

/// The huge batches are larger than a pipeline's, and the suite must pass on a busy machine too.
const DEADLINE: Duration = Duration::from_secs(30);
const MEASURING_TIME: Duration = Duration::from_millis(500);

const EXAMPLE_ADVICE: &str = "The other checks need an example that works: mend the one in its description, or give \
    `--example FILE`. A request that none of its `replies` fits gets an empty 200.";

pub enum Verdict {
    Passed,
    Skipped(String),
    Failed(String),
    Measured(String),
}

pub struct Finding {
    /// The role, and for some, what it works on.
    pub subject: String,
    pub check: &'static str,
    pub verdict: Verdict,
}

/// One role on trial.
struct Trial<'a> {
    engine: &'a Arc<Engine>,
    connector: &'a Arc<Connector>,
    role: Role,
    example: Example,
    services: Arc<StandIn>,
    report: &'a (dyn Fn(Finding) + Sync),
}

/// `given` takes the place of every role's own example.
pub async fn run(
    engine: &Arc<Engine>,
    connector: &Arc<Connector>,
    given: Option<&Value>,
    report: &(dyn Fn(Finding) + Sync),
) {
    for &role in &connector.roles {
        let described = Trial::begin(engine, connector, role, given, report).await;
        let verdict =
            described.as_ref().map_or_else(|error| Verdict::Failed(error.to_string()), |_| Verdict::Passed);
        report(Finding { subject: role.to_string(), check: "self-description", verdict });
        let Ok(trial) = described else { continue };
        let tried = match role {
            Role::Source => source::run(&trial).await,
            _ => records::run(&trial).await,
        };
        if let Err(error) = tried {
            trial.say("", "example", Verdict::Failed(format!("{error}\n{EXAMPLE_ADVICE}")));
        }
    }
}

impl<'a> Trial<'a> {
    async fn begin(
        engine: &'a Arc<Engine>,
        connector: &'a Arc<Connector>,
        role: Role,
        given: Option<&Value>,
        report: &'a (dyn Fn(Finding) + Sync),
    ) -> Result<Self> {
        let manifest = description::check(connector, role).await?;
        let example = Example::read(given.unwrap_or(&manifest.options_schema["x-cofferdam-example"]))?;
        let services = Arc::new(StandIn::new(example.canned()));
        Ok(Self { engine, connector, role, example, services, report })
    }

    async fn stage(&self, options: &Value) -> Result<Arc<Stage>> {
        let limits = Limits { deadline: DEADLINE, ..Limits::default() };
        Stage::on_trial(self.connector.clone(), self.role, options.clone(), limits, self.services.clone())
            .await
    }

    /// True if it passed.
    fn note(&self, way: &str, check: &'static str, outcome: Result<()>) -> bool {
        let passed = outcome.is_ok();
        self.say(
            way,
            check,
            outcome.map_or_else(|error| Verdict::Failed(error.to_string()), |()| Verdict::Passed),
        );
        passed
    }

    fn say(&self, way: &str, check: &'static str, verdict: Verdict) {
        let subject = if way.is_empty() { self.role.to_string() } else { format!("{} of {way}", self.role) };
        (self.report)(Finding { subject, check, verdict });
    }

    /// `work` gives the records and bytes that it got through.
    async fn measure<F: Future<Output = Result<(usize, usize)>>>(&self, way: &str, work: impl Fn() -> F) {
        let (began, mut records, mut bytes) = (Instant::now(), 0, 0);
        while began.elapsed() < MEASURING_TIME {
            match work().await {
                Ok(done) => (records, bytes) = (records + done.0, bytes + done.1),
                Err(error) => return self.say(way, "throughput", Verdict::Failed(error.to_string())),
            }
        }
        let seconds = began.elapsed().as_secs_f64();
        let (records, megabytes) =
            (HumanCount((records as f64 / seconds) as u64), bytes as f64 / 1e6 / seconds);
        self.say(way, "throughput", Verdict::Measured(format!("{records} records/s, {megabytes:.1} MB/s")));
    }
}

fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Refused(otherwise())) }
}

/// Whether the connector said no, as it may, and did not crash or break a rule.
fn is_refusal(error: &Error) -> bool {
    matches!(error, Error::Spec(_) | Error::Guest { fault: Fault::Reported(_), .. })
}

/// `None` for a refusal.
fn unless_refused<T>(outcome: Result<T>) -> Result<Option<T>> {
    outcome.map(Some).or_else(|error| if is_refusal(&error) { Ok(None) } else { Err(error) })
}
