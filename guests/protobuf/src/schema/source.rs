//! One file of a schema, from any of the forms in which it comes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use cofferdam_sdk::OptionFile;
use cofferdam_spelling::quote::quote;
use prost::Message;
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, EnumOptions, FieldDescriptorProto, FieldOptions,
    FileDescriptorProto, FileDescriptorSet, MessageOptions, UninterpretedOption,
};

use super::SchemaError;

const MAX_FILE_BYTES: usize = 4 << 20;

fn check_size(name: &str, bytes: usize) -> Result<(), SchemaError> {
    if bytes > MAX_FILE_BYTES {
        return Err(SchemaError(format!("{name} is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(())
}

pub fn editions_refused(place: &str) -> SchemaError {
    SchemaError(format!(
        "{place}: Protobuf editions are not supported; describe the same fields with `syntax = \"proto2\"` or \
         `\"proto3\"`, which read the same bytes"
    ))
}

/// The file's text, with the line ends that the parser knows: to it, a lone CR does not end a comment.
pub fn text_of(file: &OptionFile) -> Result<String, SchemaError> {
    check_size(&file.path, file.content.len())?;
    let text = file.text().map_err(SchemaError)?;
    Ok(text.trim_end_matches('\x1a').replace("\r\n", "\n").replace('\r', "\n"))
}

pub fn parse(name: &str, text: &str) -> Result<FileDescriptorProto, SchemaError> {
    check_size(name, text.len())?;
    let declares_edition = |line: &str| {
        line.trim_start().strip_prefix("edition").is_some_and(|rest| rest.trim_start().starts_with('='))
    };
    match protox::file::File::from_source(name, text) {
        Ok(file) => Ok(file.into()),
        Err(error) => Err(match text.lines().position(declares_edition) {
            Some(line) => editions_refused(&format!("{name}:{}", line + 1)),
            // Only this form has the file and the line.
            None => with_excerpt(format!("{error:?}"), name, text),
        }),
    }
}

/// Adds the text at the `NAME:LINE:COLUMN` that a message starts with. It may be an invisible character.
fn with_excerpt(message: String, name: &str, text: &str) -> SchemaError {
    let excerpt = || {
        let mut numbers = message.strip_prefix(name)?.split(':').skip(1).map(str::parse::<usize>);
        let mut next = || numbers.next()?.ok()?.checked_sub(1);
        text.lines().nth(next()?)?.as_bytes().get(next()?..).filter(|rest| !rest.is_empty())
    };
    SchemaError(excerpt().map_or_else(|| message.clone(), |rest| format!("{message}, at {}", quote(rest))))
}

/// What `protoc --descriptor_set_out` writes. `None` for anything else.
pub fn descriptor_set(file: &OptionFile) -> Result<Option<Vec<FileDescriptorProto>>, SchemaError> {
    check_size(&file.path, file.content.len())?;
    let files = FileDescriptorSet::decode(file.content.as_slice()).map(|set| set.file);
    Ok(files.ok().filter(|files| !files.is_empty() && files.iter().all(|file| file.name.is_some())))
}

/// Python's client registers a file in this form. Source text is never base64, since it has spaces.
pub fn serialized(name: &str, text: &str) -> Result<Option<FileDescriptorProto>, SchemaError> {
    check_size(name, text.len())?;
    let Ok(bytes) = BASE64.decode(text.trim()) else { return Ok(None) };
    let file = FileDescriptorProto::decode(bytes.as_slice())
        .map_err(|error| SchemaError(format!("{name} is base64, but not a file's descriptor: {error}")))?;
    Ok(Some(FileDescriptorProto { name: Some(name.into()), ..file }))
}

pub fn serialize(file: &FileDescriptorProto) -> String {
    BASE64.encode(file.encode_to_vec())
}

/// Leaves only what bears on the bytes of a message. Custom options can nest without limit, and
/// interpreting them gains nothing.
pub fn strip(file: &mut FileDescriptorProto) {
    file.options = None;
    file.service.clear();
    file.weak_dependency.clear();
    file.message_type.iter_mut().for_each(strip_message);
    file.enum_type.iter_mut().for_each(strip_enum);
    file.extension.iter_mut().for_each(strip_field);
}

/// An option as a descriptor has it, or else as the parser leaves it.
fn flag(interpreted: Option<bool>, others: &[UninterpretedOption], name: &str) -> Option<bool> {
    let is_named = |option: &&UninterpretedOption| match option.name.as_slice() {
        [part] => !part.is_extension && part.name_part == name,
        _ => false,
    };
    interpreted.or_else(|| others.iter().find(is_named).map(|option| option.identifier_value() == "true"))
}

fn strip_message(message: &mut DescriptorProto) {
    let options = message.options.take().unwrap_or_default();
    message.options = flag(options.map_entry, &options.uninterpreted_option, "map_entry")
        .map(|is_set| MessageOptions { map_entry: Some(is_set), ..MessageOptions::default() });
    message.field.iter_mut().chain(&mut message.extension).for_each(strip_field);
    message.oneof_decl.iter_mut().for_each(|oneof| oneof.options = None);
    message.extension_range.iter_mut().for_each(|range| range.options = None);
    message.nested_type.iter_mut().for_each(strip_message);
    message.enum_type.iter_mut().for_each(strip_enum);
}

fn strip_field(field: &mut FieldDescriptorProto) {
    let options = field.options.take().unwrap_or_default();
    field.options = flag(options.packed, &options.uninterpreted_option, "packed")
        .map(|is_set| FieldOptions { packed: Some(is_set), ..FieldOptions::default() });
    // proto2 allows `a_b` beside `aB`, which the linker would take for a clash.
    field.json_name = field.name.clone();
}

fn strip_enum(symbols: &mut EnumDescriptorProto) {
    let options = symbols.options.take().unwrap_or_default();
    symbols.options = flag(options.allow_alias, &options.uninterpreted_option, "allow_alias")
        .map(|is_set| EnumOptions { allow_alias: Some(is_set), ..EnumOptions::default() });
    symbols.value.iter_mut().for_each(|value| value.options = None);
}
