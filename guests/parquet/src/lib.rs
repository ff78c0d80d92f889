//! Parquet files in both directions. The `parquet` crate encodes pages and metadata, and the host compresses.

mod codec;
mod decode;
mod encode;

use cofferdam_sdk::Error;
pub use decode::ParquetDecoder;
pub use encode::ParquetEncoder;
use parquet::errors::ParquetError;

const MAGIC: &[u8] = b"PAR1";
const SUMMARY: &str = "Reads and writes Parquet files";

cofferdam_sdk::export_decoder!(ParquetDecoder);
cofferdam_sdk::export_encoder!(ParquetEncoder);

/// Carries the host's error through the `parquet` crate.
fn carried(error: Error) -> ParquetError {
    ParquetError::External(Box::new(error))
}

/// The error that was [`carried`], else what `otherwise` makes of the crate's words.
fn recovered(error: ParquetError, otherwise: impl FnOnce(String) -> Error) -> Error {
    match error {
        ParquetError::External(inner) => {
            inner.downcast().map_or_else(|other| otherwise(other.to_string()), |own| *own)
        }
        ParquetError::General(why) | ParquetError::EOF(why) => otherwise(why),
        other => otherwise(other.to_string()),
    }
}
