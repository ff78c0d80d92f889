//! Calls a transform, and holds it to its plan.

use std::sync::Arc;

use cofferdam_data::{Outcome, Payload, Shape};

use super::Stage;
use super::bindings::transform::Guest;
use super::instance::{Instance, call};
use super::stage::{Plans, Pool};
use crate::Result;

pub struct Transform {
    pub stage: Arc<Stage>,
    pool: Pool<Guest>,
    plans: Plans<Shape>,
}

impl Transform {
    pub async fn open(stage: Arc<Stage>, threads: usize) -> Result<Self> {
        let transform = Self { stage, pool: Pool::new(threads), plans: Plans::new() };
        transform.pool.add(transform.new_instance().await?);
        Ok(transform)
    }

    async fn new_instance(&self) -> Result<Instance<Guest>> {
        let mut instance = self.stage.instantiate::<Guest>().await?;
        let options = self.stage.options.to_string();
        self.stage.settle(call!(instance, call_open(&options)))?;
        Ok(instance)
    }

    pub async fn plan(&self, input: &Shape) -> Result<Shape> {
        let ask = || async {
            self.stage.check_accepts(input.kind())?;
            let mut guest = self.pool.borrow(|| self.new_instance()).await?;
            self.stage.declared(self.stage.settle(call!(guest, call_plan(self.stage.lower_shape(input)?)))?)
        };
        self.plans.get(input, ask).await
    }

    pub async fn apply(&self, input: &Payload) -> Result<Outcome> {
        let declared = self.plan(&input.shape()).await?;
        let mut columns = Vec::new();
        let lowered = self.stage.lower_payload(input, &mut columns)?;
        let mut guest = self.pool.borrow(|| self.new_instance()).await?;
        let outcome = self.stage.settle(call!(guest, call_apply(lowered)))?;
        self.stage.verify(outcome, input.len(), Some(&declared))
    }
}
