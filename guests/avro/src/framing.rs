//! What stands before the datum in a message.

pub const CONFLUENT_MAGIC: u8 = 0;
pub const SINGLE_OBJECT_MAGIC: [u8; 2] = [0xc3, 0x01];

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Framing {
    Bare,
    SingleObject,
    Confluent,
}
