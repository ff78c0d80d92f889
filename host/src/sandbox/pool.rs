//! What a stage keeps between calls: its instances and its plans.

use std::ops::{Deref, DerefMut};

use cofferdam_data::{Recent, Shape};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::instance::Instance;
use crate::retry::is_after_trap;
use crate::{Error, Result};

/// Opened instances of a stage, made as they are needed.
pub(super) struct Pool<E> {
    idle: Mutex<Vec<Instance<E>>>,
    permits: Semaphore,
}

impl<E> Pool<E> {
    pub fn new(size: usize) -> Self {
        Self { idle: Mutex::default(), permits: Semaphore::new(size) }
    }

    pub fn add(&self, instance: Instance<E>) {
        self.idle.lock().push(instance);
    }

    /// `open` runs if no instance is idle, or the work is being redone after a trap.
    pub async fn borrow<F>(&self, open: impl FnOnce() -> F) -> Result<Borrowed<'_, E>>
    where
        F: Future<Output = Result<Instance<E>>>,
    {
        let permit = self.permits.acquire().await.map_err(|closed| Error::Internal(closed.to_string()))?;
        // Other work may have worn the instance that took the trapped one's place.
        let idle = self.idle.lock().pop().filter(|_| !is_after_trap());
        let instance = match idle {
            Some(instance) => instance,
            None => Box::pin(open()).await?,
        };
        Ok(Borrowed { pool: self, instance: Some(instance), _permit: permit })
    }
}

pub(super) struct Borrowed<'a, E> {
    pool: &'a Pool<E>,
    /// Taken only by `drop`.
    instance: Option<Instance<E>>,
    _permit: SemaphorePermit<'a>,
}

impl<E> Deref for Borrowed<'_, E> {
    type Target = Instance<E>;

    fn deref(&self) -> &Instance<E> {
        self.instance.as_ref().expect("present until dropped")
    }
}

impl<E> DerefMut for Borrowed<'_, E> {
    fn deref_mut(&mut self) -> &mut Instance<E> {
        self.instance.as_mut().expect("present until dropped")
    }
}

impl<E> Drop for Borrowed<'_, E> {
    fn drop(&mut self) {
        match self.instance.take().filter(|instance| instance.usable) {
            Some(instance) => self.pool.add(instance),
            // The others may be as worn as this one, and the work deserves a new instance.
            None => self.pool.idle.lock().clear(),
        }
    }
}

/// What a stage answered for each shape of input. A shape that stays in use is asked about once.
pub(super) struct Plans<T>(tokio::sync::Mutex<Recent<Shape, T>>);

impl<T: Clone> Plans<T> {
    pub fn new() -> Self {
        Self(tokio::sync::Mutex::default())
    }

    pub async fn get<F: Future<Output = Result<T>>>(
        &self,
        shape: &Shape,
        ask: impl FnOnce() -> F,
    ) -> Result<T> {
        let mut plans = self.0.lock().await;
        if let Some(plan) = plans.get(shape) {
            return Ok(plan.clone());
        }
        let plan = Box::pin(ask()).await?;
        Ok(plans.insert(shape.clone(), plan).clone())
    }
}
