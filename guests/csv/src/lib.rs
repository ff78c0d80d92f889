//! CSV to rows and back, as files and as messages of one row.
//!
//! A file is read in three steps. Its start shows the dialect and the header (`detect`); its values show the
//! types, the decimal mark and the order of dates (`infer`); and each chunk then decodes without the rest
//! (`decode`). Whatever could be read in two ways stops the file, or rejects the row, and names an option.

mod decode;
mod detect;
mod encode;
mod infer;
mod syntax;
mod value;

pub use decode::CsvDecoder;
pub use encode::CsvEncoder;

cofferdam_sdk::export_decoder!(CsvDecoder);
cofferdam_sdk::export_encoder!(CsvEncoder);
