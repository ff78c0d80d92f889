//! The connections of one kind that an instance holds, by number. They close with it.

use std::collections::HashMap;

use crate::capability::Breach;

const MAX_CONNECTIONS: usize = 16;

pub struct Connections<T> {
    open: HashMap<u32, T>,
    last_id: u32,
}

impl<T> Default for Connections<T> {
    fn default() -> Self {
        Self { open: HashMap::new(), last_id: 0 }
    }
}

impl<T> Connections<T> {
    /// Asked before another is opened.
    pub fn check_room(&self) -> Result<(), Breach> {
        if self.open.len() >= MAX_CONNECTIONS {
            return Err(Breach(format!("it holds more than {MAX_CONNECTIONS} connections")));
        }
        Ok(())
    }

    pub fn add(&mut self, connection: T) -> u32 {
        self.last_id = self.last_id.wrapping_add(1);
        self.open.insert(self.last_id, connection);
        self.last_id
    }

    pub fn get(&mut self, id: u32) -> Result<&mut T, Breach> {
        self.open.get_mut(&id).ok_or_else(not_open)
    }

    pub fn remove(&mut self, id: u32) -> Option<T> {
        self.open.remove(&id)
    }
}

pub fn not_open() -> Breach {
    Breach("it used a connection that is not open".into())
}
