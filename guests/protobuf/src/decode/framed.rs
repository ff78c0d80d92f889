//! Decodes Confluent-framed messages.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use cofferdam_sdk::host::Registry;
use cofferdam_sdk::{Error, Messages, OptionFile, Outcome, Reject, Result};
use cofferdam_spelling::quote::quote;

use super::batches::Batches;
use super::machine::Machine;
use super::options::Options;
use super::program::Program;
use super::versions::Versions;
use crate::framing::{Framed, schema_id, unframe};
use crate::schema::{Id, ImportPaths, Linked, Model};

const SCHEMA_ID_HEADERS: [&str; 2] = ["__value_schema_id", "__key_schema_id"];

pub struct FramedReader {
    registry: Option<Registry>,
    import_paths: ImportPaths,
    count_map_entries: Option<bool>,
    pub versions: Versions,
}

/// For each id and indexes, as they were written, the program or why there is none.
type Programs<'a> = BTreeMap<&'a [u8], Result<Rc<Program>, String>>;

impl FramedReader {
    pub fn new(options: Options) -> Result<Self> {
        let mut versions = Versions::new(options.mapping(), options.registry.is_none());
        for (key, file) in options.schemas.iter().flatten() {
            add_listed(&mut versions, key, file, &options.import_paths)
                .map_err(|message| Error::BadOption { path: vec!["schemas".into(), key.clone()], message })?;
        }
        let Options { registry, import_paths, count_map_entries, .. } = options;
        Ok(Self { registry, import_paths, count_map_entries, versions })
    }

    pub fn decode(&mut self, machine: &mut Machine, input: &Messages) -> Result<Outcome> {
        let messages: Vec<Option<Framed>> = input.iter().map(|message| unframe(message?)).collect();
        let (programs, mut batches) = (self.programs(&messages)?, Batches::default());
        let mut index = 0;
        for run in messages.chunk_by(has_same_key) {
            let program = run[0].as_ref().map(|framed| &programs[framed.key]);
            for framed in run {
                match program.zip(framed.as_ref()) {
                    Some((Ok(program), Framed { id, body, .. })) => {
                        batches.read(machine, program, index, body, |failure| {
                            let (name, fault) = (&program.model[program.root.message].name, &failure.fault);
                            if fault.is_malformed() {
                                format!("the message does not follow `{name}` of schema {id}: {fault}")
                            } else {
                                fault.to_string()
                            }
                        })
                    }
                    Some((Err(reason), _)) => batches.reject(Reject::new(index, reason)),
                    None => batches.reject(Reject::new(index, why_not_framed(input, index))),
                }
                index += 1;
            }
        }
        Ok(batches.finish())
    }

    /// All types are admitted first, so that the columns widen before the batch and not within it.
    fn programs<'a>(&mut self, messages: &[Option<Framed<'a>>]) -> Result<Programs<'a>> {
        // An id that is unknown now is asked for again in the next call.
        let (mut asked, mut types) = (HashSet::new(), BTreeMap::new());
        for framed in messages.chunk_by(has_same_key).filter_map(|run| run[0].as_ref()) {
            if types.contains_key(framed.key) {
                continue;
            }
            if let Some(registry) = self.registry
                && self.versions.model(framed.id).is_none()
                && asked.insert(framed.id)
                && let Some(registered) = registry.by_id(framed.id)?
            {
                let linked = Linked::from_registry(&registered, &self.import_paths);
                self.versions.add(framed.id, linked.map(|linked| linked.model));
            }
            types.insert(framed.key, self.admit(framed));
        }
        let mut program =
            |(id, model, message)| self.versions.program(id, model, message).map_err(|error| error.0);
        Ok(types.into_iter().map(|(key, admitted)| (key, admitted.and_then(&mut program))).collect())
    }

    fn admit(&mut self, framed: &Framed) -> Result<(u32, Rc<Model>, Id), String> {
        let (id, holder) = (framed.id, if self.registry.is_some() { "the registry" } else { "`schemas`" });
        let model = self.versions.model(id).ok_or_else(|| format!("{holder} has no schema with id {id}"))?;
        let model = model.map_err(|error| format!("schema {id} cannot be read: {error}"))?;
        let message = framed.message(&model, self.count_map_entries)?;
        self.versions.admit(id, &model, message).map_err(|error| error.0)?;
        Ok((id, model, message))
    }
}

fn has_same_key(one: &Option<Framed>, next: &Option<Framed>) -> bool {
    one.as_ref().map(|framed| framed.key) == next.as_ref().map(|framed| framed.key)
}

fn add_listed(
    versions: &mut Versions,
    key: &str,
    file: &OptionFile,
    folders: &ImportPaths,
) -> Result<(), String> {
    let id: u32 = key.parse().map_err(|_| format!("`{key}` is not a schema id, which is a number"))?;
    if versions.model(id).is_some() {
        return Err(format!("the id {id} is listed twice"));
    }
    let linked = Linked::from_file(file, folders).map_err(|error| error.0)?;
    if let [first, second, ..] = linked.roots.as_slice() {
        return Err(format!("{} holds both {first} and {second}, and an id stands for one file", file.path));
    }
    versions.add(id, Ok(linked.model));
    Ok(())
}

#[cold]
fn why_not_framed(input: &Messages, index: usize) -> String {
    let message = input.values.bytes(index);
    let has_header = |name: &&str| {
        let headers = input.headers.as_ref();
        headers
            .is_some_and(|all| all.range(index).any(|entry| all.children[0].bytes(entry) == name.as_bytes()))
    };
    match (SCHEMA_ID_HEADERS.into_iter().find(has_header), schema_id(message)) {
        (_, Some(id)) => {
            format!("the schema id {id} is not followed by message indexes, which are zigzag varints")
        }
        (Some(header), None) => format!(
            "the schema's id is in the `{header}` header, a framing that is not supported; have the producer put \
             it in the prefix, or decode bare messages with `schema`"
        ),
        (None, None) => format!(
            "the message does not start with Confluent framing (a zero byte and a schema id), and bare messages \
             need `schema`: {}",
            quote(message)
        ),
    }
}
