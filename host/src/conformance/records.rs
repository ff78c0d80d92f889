//! The checks on a role that takes batches.

use std::mem::discriminant;
use std::sync::Arc;

use cofferdam_data::{Column, DataType, Field, Kind, Messages, Payload, Rows, Schema};
use serde_json::Value;

use super::subject::{Fate, Subject};
use super::{Trial, Verdict, description, ensure, files, is_refusal, unless_refused};
use crate::capability::stand_in::Health;
use crate::sandbox::Role;
use crate::terminal::one_line;
use crate::{Error, Result};

const HUGE_RECORDS: usize = 20_000;
const HUGE_BYTES: usize = 4 << 20;
/// Of an example's records, how many are tried as the place of a cut.
const MAX_CUTS: usize = 50;

/// One way to use a role, with input that it should take.
pub struct Case<'a> {
    trial: &'a Trial<'a>,
    way: &'static str,
    options: Value,
    input: Payload,
    subject: Subject,
    expected: Vec<Fate>,
}

pub async fn run(trial: &Trial<'_>) -> Result<()> {
    let options = trial.example.options();
    let ways: &[&str] = match trial.role {
        Role::Decoder => return files::run_decoder(trial).await,
        Role::Encoder => &["messages", "files"],
        _ => &[""],
    };
    let accepts = trial.connector.describe(trial.role).await?.accepts;
    let messages = trial.example.messages();
    let input =
        match (messages, [Kind::Raw, Kind::Json, Kind::Text].into_iter().find(|kind| accepts.contains(kind)))
        {
            (None, _) if accepts.contains(&Kind::Rows) => trial.example.rows(trial.engine).await?,
            (messages, Some(kind)) => {
                let messages =
                    messages.unwrap_or_else(|| [r#"{"id":1}"#, r#"{"id":2}"#].into_iter().collect());
                let label = match kind {
                    Kind::Json => Payload::Json,
                    Kind::Text => Payload::Text,
                    _ => Payload::Raw,
                };
                label(messages)
            }
            _ => {
                trial.say(
                    "",
                    "example",
                    Verdict::Skipped("the suite has only rows, raw, text and json to give".into()),
                );
                return Ok(());
            }
        };
    input.check().map_err(|fault| Error::Refused(format!("its example is not valid: {fault}")))?;
    let mut cases = Vec::new();
    for way in ways {
        cases.push((way, Case::open(trial, way, options.clone(), input.clone()).await));
    }
    let works = cases.iter().any(|(_, case)| case.is_ok());
    for (way, case) in cases {
        match case {
            Ok(case) => case.check().await,
            Err(error) if works && is_refusal(&error) => {
                trial.say(way, "example", Verdict::Skipped(error.to_string()))
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

impl<'a> Case<'a> {
    pub async fn open(
        trial: &'a Trial<'a>,
        way: &'static str,
        options: Value,
        input: Payload,
    ) -> Result<Self> {
        let subject = Subject::open(trial.stage(&options).await?, trial.role, way == "files").await?;
        if let Subject::Sink(sink) = &subject {
            sink.connect().await?;
        }
        let expected = subject.fates(&input).await?;
        check_any_is_kept(&expected)?;
        Ok(Self { trial, way, options, input, subject, expected })
    }

    pub async fn check(&self) {
        let (trial, way, huge) = (self.trial, self.way, huge(&self.input));
        trial.note(way, "example", Ok(()));
        trial.note(
            way,
            "bad options",
            description::bad_options(&self.options, |options| self.another(options)).await,
        );
        trial.note(way, "empty batch", self.gives_the_same(&self.subject, &[]).await);
        let takes_huge = trial.note(way, "huge batch", self.gives_the_same(&self.subject, &huge).await);
        trial.note(way, "any split of the input", self.splits().await);
        trial.note(way, "accounting", self.accounting().await);
        if let Some(rows) = self.input.rows().filter(|rows| !rows.columns.is_empty()) {
            trial.note(way, "schema changes", self.schema_changes(rows).await);
        }
        trial.note(way, "restart mid-stream", self.restart().await);
        if trial.services.calls() > 0 {
            trial.note(way, "failing capabilities", self.failing_capabilities().await);
        }
        if takes_huge {
            let input = &self.input.take(&huge);
            trial
                .measure(way, || async {
                    self.subject.process(input).await.map(|_| (input.len(), input.size()))
                })
                .await;
        }
    }

    async fn another(&self, options: Value) -> Result<Subject> {
        Subject::open(self.trial.stage(&options).await?, self.trial.role, self.way == "files").await
    }

    fn all(&self) -> Vec<u32> {
        (0..self.input.len() as u32).collect()
    }

    /// These records of the example must fare as they did in it.
    async fn gives_the_same(&self, subject: &Subject, records: &[u32]) -> Result<()> {
        let fates = subject.fates(&self.input.take(records)).await?;
        records.iter().zip(&fates).try_for_each(|(&record, fate)| self.compare(record as usize, fate))
    }

    fn compare(&self, record: usize, fate: &Fate) -> Result<()> {
        let expected = &self.expected[record];
        let is_exact = matches!(fate, Fate::Kept(_)) && !self.trial.example.varies;
        ensure(if is_exact { fate == expected } else { discriminant(fate) == discriminant(expected) }, || {
            format!("record {} of its example was {}, and now is {}", record + 1, show(expected), show(fate))
        })
    }

    async fn splits(&self) -> Result<()> {
        let all = self.all();
        for cut in (1..all.len()).take(MAX_CUTS) {
            for part in [&all[..cut], &all[cut..=cut], &all[cut..]] {
                self.gives_the_same(&self.subject, part).await?;
            }
        }
        Ok(())
    }

    /// Odd records among good ones must each be accounted for, and cost the good ones nothing.
    async fn accounting(&self) -> Result<()> {
        let mut mixed = self.input.clone();
        match &mut mixed {
            Payload::Rows(rows) if rows.schema.fields.iter().all(|field| field.nullable) => {
                rows.columns
                    .iter_mut()
                    .zip(&rows.schema.fields)
                    .for_each(|(column, field)| column.push_null(field));
                rows.len += 1;
            }
            Payload::Raw(messages) => {
                let first = messages.values.bytes(0).to_vec();
                for odd in [&[][..], &first[..first.len() / 2], b"\xff\xfe\x00\x80 \"'\\", &first.repeat(2)] {
                    messages.values.push_bytes(odd);
                }
                if self.trial.role != Role::Decoder {
                    messages.values.push_null(Messages::bytes_field());
                }
            }
            Payload::Text(messages) | Payload::Json(messages) => messages.values.push_bytes(b"null"),
            _ => {}
        }
        // The good ones stand on both sides. An instance of its own keeps what it infers from the later checks.
        let order: Vec<u32> = (0..mixed.len() as u32).chain(self.all()).collect();
        let fates = self
            .another(self.options.clone())
            .await?
            .fates(&mixed.take(&order))
            .await
            .map_err(|error| error.at("one odd record should be rejected, and not stop the run"))?;
        let good = order.iter().zip(&fates).filter(|(record, _)| (**record as usize) < self.input.len());
        good.into_iter().try_for_each(|(&record, fate)| self.compare(record as usize, fate))
    }

    /// It may refuse another schema, and must not take it for the first. `rows` has a column.
    async fn schema_changes(&self, rows: &Rows) -> Result<()> {
        let added = Field::new("added_later", DataType::Int32);
        let mut filled = Column::new(&added);
        (0..rows.len).for_each(|_| filled.push(7_i32));
        let own: Vec<(Field, Column)> =
            rows.fields().map(|(field, column)| (field.clone(), column.clone())).collect();
        let retyped = (Field { name: own[0].0.name.clone(), ..added.clone() }, filled.clone());
        let changes = [
            ("a column added", [&[(added, filled)], &own[..]].concat()),
            ("its columns reversed", own.iter().rev().cloned().collect()),
            ("a column of another type", [&[retyped], &own[1..]].concat()),
            ("a column dropped", own[..own.len().max(2) - 1].to_vec()),
        ];
        for (change, columns) in changes {
            let (fields, columns) = columns.into_iter().unzip();
            let changed =
                Payload::Rows(Rows { schema: Arc::new(Schema::new(fields)), len: rows.len, columns });
            let at = |error: Error| error.at(format!("with {change}"));
            let fresh = unless_refused(self.another(self.options.clone()).await?.fates(&changed).await)
                .map_err(at)?;
            let used = unless_refused(self.subject.fates(&changed).await).map_err(at)?;
            let is_same =
                self.trial.example.varies || fresh.zip(used).is_none_or(|(fresh, used)| fresh == used);
            ensure(is_same, || {
                format!("with {change}, its output depends on the schema that it saw before")
            })?;
            self.gives_the_same(&self.subject, &self.all())
                .await
                .map_err(|error| error.at(format!("after {change}")))?;
        }
        Ok(())
    }

    async fn restart(&self) -> Result<()> {
        let all = self.all();
        let (before, after) = all.split_at(all.len() / 2);
        for part in [before, after, after].into_iter().filter(|part| !part.is_empty()) {
            self.gives_the_same(&self.another(self.options.clone()).await?, part).await?;
        }
        Ok(())
    }

    async fn failing_capabilities(&self) -> Result<()> {
        let subject = self.another(self.options.clone()).await?;
        self.trial.outages(|| subject.process(&self.input)).await?;
        self.gives_the_same(&subject, &self.all()).await.map_err(|error| error.at("after an outage"))
    }
}

impl Trial<'_> {
    /// While the services fail, work that needs them must ask to be tried again.
    pub async fn outages<T, F: Future<Output = Result<T>>>(&self, work: impl Fn() -> F) -> Result<()> {
        for (health, state) in
            [(Health::Unreachable, "cannot be reached"), (Health::Failing, "answers 503 or hangs up")]
        {
            let calls = self.services.calls();
            *self.services.health.lock() = health;
            let outcome = work().await.map(drop);
            *self.services.health.lock() = Health::Up;
            let when = format!("when its service {state}, it should ask for a retry");
            match outcome {
                Ok(()) => ensure(self.services.calls() == calls, || format!("{when}: it reports success"))?,
                Err(error) if error.is_outage() => {}
                Err(error) => return Err(Error::Refused(format!("{when}: {error}"))),
            }
        }
        Ok(())
    }
}

/// A decoder gets no record at all where its component's encoder has rejected every row of the example.
fn check_any_is_kept(fates: &[Fate]) -> Result<()> {
    ensure(fates.iter().any(|fate| matches!(fate, Fate::Kept(_))), || match fates.first() {
        Some(first) => format!("no record of its example gets through: the first is {}", show(first)),
        None => "its example gives no record to try it on".to_owned(),
    })
}

/// The input's records, over and over.
pub fn huge(input: &Payload) -> Vec<u32> {
    let count =
        (HUGE_BYTES * input.len() / input.size().max(1)).clamp(input.len(), HUGE_RECORDS.max(input.len()));
    (0..input.len() as u32).cycle().take(count).collect()
}

pub fn show(fate: &Fate) -> String {
    match fate {
        Fate::Kept(gave) if gave.is_empty() => "taken".to_owned(),
        Fate::Kept(gave) => format!("`{}`", one_line(&gave.join("; "), 200)),
        Fate::Skipped => "skipped".to_owned(),
        Fate::Rejected(reason) => format!("rejected ({reason})"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_example_must_get_a_record_through() {
        let complaint = |fates: &[Fate]| check_any_is_kept(fates).unwrap_err().to_string();
        assert!(complaint(&[]).contains("gives no record"));
        assert!(complaint(&[Fate::Skipped]).contains("the first is skipped"));
        assert!(check_any_is_kept(&[Fate::Skipped, Fate::Kept(Vec::new())]).is_ok());
    }
}
