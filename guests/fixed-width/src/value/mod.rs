//! A field's text as a value. `cofferdam-spelling` defines what is accepted; [`quick`] and [`Stencil`] read
//! the commonest spellings faster, and give up on the rest.

pub mod quick;
mod stencil;

pub use cofferdam_spelling::{DecimalFormat, Temporal, TemporalFormat, boolean, float, long, uuid};
pub use stencil::Stencil;

/// What is wrong with a field. It reads on from the field's text.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("is blank; to read that as null, make the type a union with \"null\"")]
    Blank,
    #[error("does not fit an int; make the field a long")]
    IntOverflow,
    #[error("is not one of the enum's `symbols`")]
    NotSymbol,
    #[error("does not have {0} bytes, the `size` of the fixed")]
    Size(usize),
    #[error(transparent)]
    Spelling(#[from] cofferdam_spelling::Fault),
}

pub fn symbol(text: &[u8], symbols: &[String]) -> Result<u32, Fault> {
    let index = symbols.iter().position(|symbol| symbol.as_bytes() == text);
    index.map(|index| index as u32).ok_or(Fault::NotSymbol)
}
