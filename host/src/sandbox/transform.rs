//! Calls a transform, and holds it to its plan.

use std::sync::Arc;

use cofferdam_data::{Column, Outcome, Payload, Schema, Shape, SourceColumn};

use super::bindings::transform::Guest;
use super::instance::{Instance, call};
use super::pool::{Plans, Pool};
use super::{Stage, convert};
use crate::Result;

/// Gives a column of the source's metadata, with one value for each input record.
pub type SourceColumns<'a> = &'a (dyn Fn(SourceColumn) -> Column + Sync);

pub struct Transform {
    pub stage: Arc<Stage>,
    wanted: Vec<SourceColumn>,
    pool: Pool<Guest>,
    plans: Plans<Arc<Plan>>,
}

struct Plan {
    added: Vec<SourceColumn>,
    /// Of the input, with what is added.
    tag: u32,
    output: Shape,
}

impl Transform {
    pub async fn open(stage: Arc<Stage>, threads: usize) -> Result<Self> {
        let mut transform = Self { stage, wanted: Vec::new(), pool: Pool::new(threads), plans: Plans::new() };
        let (instance, names) = transform.open_instance().await?;
        if let Some(unknown) = names.iter().find(|name| SourceColumn::named(name).is_none()) {
            return Err(transform.stage.breach(format!("it asks for `{unknown}`, which no source has")));
        }
        let is_named = |column: &SourceColumn| names.iter().any(|name| name == column.name());
        transform.wanted = SourceColumn::ALL.into_iter().filter(is_named).collect();
        transform.pool.add(instance);
        Ok(transform)
    }

    async fn open_instance(&self) -> Result<(Instance<Guest>, Vec<String>)> {
        let mut instance = self.stage.instantiate::<Guest>().await?;
        let options = self.stage.options.to_string();
        let wanted = self.stage.settle(call!(instance, call_open(&options)))?;
        Ok((instance, wanted))
    }

    async fn new_instance(&self) -> Result<Instance<Guest>> {
        Ok(self.open_instance().await?.0)
    }

    pub async fn plan(&self, input: &Shape) -> Result<Shape> {
        Ok(self.full_plan(input).await?.output.clone())
    }

    async fn full_plan(&self, input: &Shape) -> Result<Arc<Plan>> {
        let ask = || async {
            self.stage.check_accepts(input.kind())?;
            let (added, extended) = self.extend(input);
            let extended = self.stage.lower_shape(&extended)?;
            let mut guest = self.pool.borrow(|| self.new_instance()).await?;
            let output = self.stage.declared(self.stage.settle(call!(guest, call_plan(extended)))?)?;
            Ok(Arc::new(Plan { added, tag: extended.schema.unwrap_or_default(), output }))
        };
        self.plans.get(input, ask).await
    }

    /// A column of the rows' own hides the metadata of its name.
    fn extend(&self, input: &Shape) -> (Vec<SourceColumn>, Shape) {
        let Shape::Rows(schema) = input else { return (Vec::new(), input.clone()) };
        let added: Vec<_> =
            self.wanted.iter().copied().filter(|column| schema.index_of(column.name()).is_none()).collect();
        let mut extended = Schema::clone(schema);
        extended.fields.extend(added.iter().map(|column| column.field()));
        (added, Shape::Rows(Arc::new(extended)))
    }

    pub async fn apply(&self, input: &Payload, source: SourceColumns<'_>) -> Result<Outcome> {
        let plan = self.full_plan(&input.shape()).await?;
        let added: Vec<Column> = plan.added.iter().map(|&column| source(column)).collect();
        let mut columns = Vec::new();
        let lowered = match input.rows() {
            Some(rows) => convert::lower_rows(plan.tag, rows.len, [&rows.columns, &added], &mut columns),
            None => self.stage.lower_payload(input, &mut columns)?,
        };
        let mut guest = self.pool.borrow(|| self.new_instance()).await?;
        let outcome = self.stage.settle(call!(guest, call_apply(lowered)))?;
        drop(guest);
        self.stage.verify(outcome, input.len(), Some(&plan.output))
    }
}
