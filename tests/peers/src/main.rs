//! Decodes a file of the "events" benchmark with a native library, as that library's documentation shows, and
//! prints the count of its rows and the sum of their `id`s.

use std::fs::{self, File};
use std::io::BufReader;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::{ArrowError, DataType, Field, Schema, TimeUnit};
use prost_reflect::prost::encoding::decode_varint;
use prost_reflect::{DescriptorPool, DynamicMessage};

const READ_BYTES: usize = 256 << 10;

fn flat_fields() -> Vec<Field> {
    let instant = DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()));
    [
        ("id", DataType::Int64),
        ("at", instant),
        ("user", DataType::Int64),
        ("method", DataType::Utf8),
        ("path", DataType::Utf8),
        ("status", DataType::Int32),
        ("bytes", DataType::Int64),
        ("seconds", DataType::Float64),
        ("cached", DataType::Boolean),
        ("agent", DataType::Utf8),
        ("city", DataType::Utf8),
        ("score", DataType::Float64),
    ]
    .map(|(name, data_type)| Field::new(name, data_type, true))
    .into()
}

fn nested_fields() -> [Field; 3] {
    let coordinate = |name| Field::new(name, DataType::Float64, true);
    [
        Field::new_struct("place", vec![coordinate("lat"), coordinate("lon")], true),
        Field::new_list("tags", Field::new_list_field(DataType::Utf8, true), true),
        Field::new_list("hops", Field::new_list_field(DataType::Int32, true), true),
    ]
}

fn totals(batches: impl Iterator<Item = Result<RecordBatch, ArrowError>>) -> Result<(usize, i64)> {
    let (mut rows, mut sum) = (0, 0);
    for batch in batches {
        let batch = batch?;
        rows += batch.num_rows();
        sum += batch.column(0).as_primitive::<Int64Type>().values().iter().sum::<i64>();
    }
    Ok((rows, sum))
}

/// The messages stay messages: nothing is put into columns.
fn protobuf(path: &str, descriptors: &str) -> Result<(usize, i64)> {
    let pool = DescriptorPool::decode(&*fs::read(descriptors)?)?;
    let event = pool.get_message_by_name("bench.Event").context("there is no bench.Event")?;
    let (id, file) = (event.get_field_by_name("id").context("it has no id")?, fs::read(path)?);
    let (mut rest, mut rows, mut sum) = (&file[..], 0, 0);
    while !rest.is_empty() {
        let length = decode_varint(&mut rest)? as usize;
        let message = rest.split_off(..length).context("the file is cut short")?;
        sum += DynamicMessage::decode(event.clone(), message)?
            .get_field(&id)
            .as_i64()
            .context("id is no int64")?;
        rows += 1;
    }
    Ok((rows, sum))
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let open = |path| File::open(path).map(|file| BufReader::with_capacity(READ_BYTES, file));
    let (rows, sum) = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["json", path] => {
            let schema = Schema::new([flat_fields(), nested_fields().into()].concat());
            totals(arrow_json::ReaderBuilder::new(Arc::new(schema)).build(open(path)?)?)?
        }
        ["csv", path] => {
            let reader =
                arrow_csv::ReaderBuilder::new(Arc::new(Schema::new(flat_fields()))).with_header(true);
            totals(reader.build_buffered(open(path)?)?)?
        }
        ["protobuf", path, descriptors] => protobuf(path, descriptors)?,
        _ => bail!("usage: peers json FILE | csv FILE | protobuf FILE DESCRIPTOR_SET"),
    };
    println!("{rows} {sum}");
    Ok(())
}
