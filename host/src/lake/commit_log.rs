//! Numbered commit records, created with put-if-absent. `docs/delivery.md` tabulates the crash points.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::Mutex;

use super::record::{self, FinishedList, Move, Record};
use super::store::Store;
use crate::flow::Position;
use crate::{Error, Result};

/// Finished files move from the record into a list when there are this many.
const FINISHED_PER_LIST: usize = 256;
/// A commit that is neither taken nor overtaken this often will never be.
const MAX_ATTEMPTS: usize = 1000;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub type Positions = BTreeMap<String, Position>;

/// A finished file that waits for its commit.
pub(super) struct Staged {
    pub name: String,
    /// Where it goes: empty, or with a closing `/`.
    pub folder: String,
}

pub struct CommitLog {
    pub(super) store: Arc<dyn Store>,
    /// The owner's names, escaped and joined by dots. Data files start with it too.
    prefix: String,
    folder: String,
    recipe: Option<String>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// As of the last sync. Number 0 stands for no record.
    number: u64,
    record: Record,
    /// The content of the lists named in `lists`.
    finished: Positions,
    lists: Vec<String>,
    /// The epoch that this writer began in.
    epoch: u64,
    /// What this writer takes the positions of its partitions to be, and so where its ranges start.
    claimed: HashMap<String, Option<Position>>,
}

impl State {
    fn position(&self, key: &str) -> Option<&Position> {
        self.record.positions.get(key).or_else(|| self.finished.get(key))
    }
}

impl CommitLog {
    /// `owner` names whose positions these are: a pipeline, and perhaps a sink.
    pub fn new(store: Arc<dyn Store>, owner: &[&str], recipe: Option<String>) -> Self {
        let prefix = Self::escape(owner);
        Self { store, folder: format!("_cofferdam/{prefix}"), prefix, recipe, state: Mutex::default() }
    }

    /// A file name that stands for these names alone, and that readers do not take for a hidden file's.
    pub fn escape(names: &[&str]) -> String {
        let names: Vec<String> =
            names.iter().map(|name| utf8_percent_encode(name, ESCAPED).to_string()).collect();
        let joined = names.join(".");
        joined.strip_prefix('_').map(|rest| format!("%5F{rest}")).unwrap_or(joined)
    }

    /// Finishes the last commit, and makes this writer one of the current epoch.
    pub async fn open(&self) -> Result<()> {
        let state = &mut *self.state.lock().await;
        self.sync(state).await?;
        state.epoch = state.record.epoch;
        state.claimed.clear();
        Ok(())
    }

    /// Whether it holds positions of files that were read with another `decode` or `transform`.
    pub async fn recipe_changed(&self) -> bool {
        let State { record, .. } = &*self.state.lock().await;
        // `positions set` can store a file's position before any run has stored a recipe.
        record.has_files() && record.recipe.is_some() && record.recipe != self.recipe
    }

    pub async fn has_files(&self) -> bool {
        self.state.lock().await.record.has_files()
    }

    pub fn address(&self) -> String {
        self.store.address()
    }

    /// The stored positions of partitions that this writer is about to read.
    pub async fn claim(&self, keys: &[String]) -> Result<Vec<Option<Position>>> {
        let state = &mut *self.state.lock().await;
        self.sync(state).await?;
        let positions: Vec<_> = keys.iter().map(|key| state.position(key).cloned()).collect();
        state.claimed.extend(keys.iter().cloned().zip(positions.iter().cloned()));
        Ok(positions)
    }

    /// A name to stage a file under. It is never reused, and carries the epoch and the time.
    pub(super) async fn stage(&self) -> String {
        let epoch = self.state.lock().await.epoch;
        format!("{epoch}-{}-{:016x}.part", unix_time().as_secs(), fastrand::u64(..))
    }

    pub(super) fn staged_path(&self, name: &str) -> String {
        format!("{}/staged/{name}", self.folder)
    }

    /// Stores positions alone.
    pub async fn advance(&self, positions: Positions) -> Result<()> {
        self.commit(positions, &[], "", false).await
    }

    /// Makes the staged files visible and moves the positions, both or neither. With `replace`, the
    /// files that an overwriting reset left standing are deleted too.
    pub(super) async fn commit(
        &self,
        positions: Positions,
        staged: &[Staged],
        extension: &str,
        replace: bool,
    ) -> Result<()> {
        let state = &mut *self.state.lock().await;
        let unmoved = |state: &State| {
            state.record.epoch == state.epoch
                && positions
                    .keys()
                    .all(|key| state.claimed.get(key).map(Option::as_ref) == Some(state.position(key)))
        };
        self.sync(state).await?;
        for _ in 0..MAX_ATTEMPTS {
            let arrived = match staged.first() {
                // Dead letters have no positions. Naming files again that were moved already does no harm.
                Some(first) if positions.is_empty() => {
                    state.record.moves.iter().any(|entry| entry.staged == first.name)
                }
                _ => positions.iter().all(|(key, position)| state.position(key) == Some(position)),
            };
            let replaced = !replace || state.record.replaces.is_empty();
            // Another writer may have committed the same records. Then they are durable all the same.
            if (arrived && replaced) || !unmoved(state) {
                self.store
                    .delete_all(staged.iter().map(|file| self.staged_path(&file.name)).collect())
                    .await?;
                if !arrived {
                    let address = self.store.address();
                    return Err(Error::Superseded(format!(
                        "another writer has moved this pipeline's positions in {address}"
                    )));
                }
                state.claimed.extend(positions.into_iter().map(|(key, position)| (key, Some(position))));
                return Ok(());
            }
            let mut next = self.successor(state);
            next.positions.extend(positions.clone());
            let number = state.number + 1;
            let name = |index| {
                format!("{}.{number:010}-{index:02}-{:08x}.{extension}", self.prefix, fastrand::u32(..))
            };
            next.moves = staged
                .iter()
                .enumerate()
                .map(|(index, staged)| Move {
                    staged: staged.name.clone(),
                    name: staged.folder.clone() + &name(index),
                })
                .collect();
            if replace {
                next.deletes = std::mem::take(&mut next.replaces);
            }
            self.retire_finished(&mut next).await?;
            self.propose(state, &next).await?;
        }
        Err(self.stuck())
    }

    /// Replaces all positions with these. With `overwrite`, marks the pipeline's files so far for deletion,
    /// whichever of its sinks wrote them.
    pub async fn reset(&self, positions: &Positions, overwrite: bool) -> Result<()> {
        let state = &mut *self.state.lock().await;
        self.sync(state).await?;
        let is_ours = |name: &String| {
            // PIPELINE.SINK.COMMIT-N-RANDOM.FORMAT
            let parts: Vec<&str> = name.rsplit('/').next().unwrap_or_default().split('.').collect();
            let [pipeline, _, serial, _] = parts[..] else { return false };
            let lengths: Vec<usize> = serial.split('-').map(str::len).collect();
            Some(pipeline) == self.prefix.split('.').next() && matches!(lengths[..], [10, 2..=9, 8])
        };
        for _ in 0..MAX_ATTEMPTS {
            let files = if overwrite { self.data_files().await? } else { Vec::new() };
            let replaces = files.into_iter().filter(is_ours).collect();
            let next = Record {
                epoch: state.record.epoch + 1,
                positions: positions.clone(),
                replaces,
                ..Record::default()
            };
            let obsolete = state.record.finished.iter().map(|name| self.list_path(name)).collect();
            self.propose(state, &next).await?;
            if state.record == next {
                state.epoch = next.epoch;
                if overwrite {
                    let (count, address) = (next.replaces.len(), self.store.address());
                    tracing::info!(
                        "earlier files in {address} that this run replaces, whatever they hold: {count}"
                    );
                }
                return self.store.delete_all(obsolete).await;
            }
        }
        Err(self.stuck())
    }

    /// Sets these positions, whatever they were, and keeps the others. It raises the epoch, so that no writer
    /// from before can commit.
    pub async fn force(&self, positions: &Positions) -> Result<()> {
        let state = &mut *self.state.lock().await;
        self.sync(state).await?;
        for _ in 0..MAX_ATTEMPTS {
            let (epoch, recipe) = (state.record.epoch + 1, state.record.recipe.clone());
            let mut next = Record { epoch, recipe, ..self.successor(state) };
            next.positions.extend(positions.clone());
            self.propose(state, &next).await?;
            if state.record == next {
                return Ok(());
            }
        }
        Err(self.stuck())
    }

    /// Deletes files that were staged and never committed, once one of them is at least this old.
    /// Their writers are fenced off first, in case any is only frozen.
    pub async fn clear_orphans(&self, min_age: Duration) -> Result<()> {
        let state = &mut *self.state.lock().await;
        let staged = self.store.list(&format!("{}/staged", self.folder)).await?;
        let origin = |name: &str| {
            let mut numbers = name.split('-').map(|number| number.parse::<u64>().ok());
            Some((numbers.next()??, Duration::from_secs(numbers.next()??)))
        };
        let is_old = |(epoch, began): (u64, Duration)| {
            epoch >= state.epoch && unix_time().saturating_sub(began) >= min_age
        };
        if staged.iter().filter_map(|name| origin(name)).any(is_old) {
            let next = Record {
                epoch: state.record.epoch + 1,
                recipe: state.record.recipe.clone(),
                ..self.successor(state)
            };
            self.propose(state, &next).await?;
            state.epoch = state.record.epoch;
        }
        let fenced = staged.iter().filter(|name| origin(name).is_some_and(|(epoch, _)| epoch < state.epoch));
        self.store.delete_all(fenced.map(|name| self.staged_path(name)).collect()).await
    }

    /// All that lies in the store's folder, and in the folders of partitions.
    async fn data_files(&self) -> Result<Vec<String>> {
        let (mut files, mut folders) = (Vec::new(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            for name in self.store.list(&folder).await? {
                match name.contains('=') && !name.starts_with('.') {
                    true => folders.push(format!("{folder}{name}/")),
                    false => files.push(format!("{folder}{name}")),
                }
            }
        }
        Ok(files)
    }

    fn successor(&self, state: &State) -> Record {
        Record { recipe: self.recipe.clone(), moves: Vec::new(), deletes: Vec::new(), ..state.record.clone() }
    }

    async fn retire_finished(&self, record: &mut Record) -> Result<()> {
        if record.positions.values().filter(|position| position.is_finished_file()).count()
            < FINISHED_PER_LIST
        {
            return Ok(());
        }
        let positions = record.positions.extract_if(.., |_, position| position.is_finished_file()).collect();
        let name = format!("{:032x}.json", fastrand::u128(..));
        self.store
            .put_if_absent(&self.list_path(&name), record::encode(&FinishedList { positions })?)
            .await?;
        record.finished.push(name);
        Ok(())
    }

    /// Tries to make this the next record. Only the sync that follows says whether it is: the reply
    /// can be lost, and the number can be one that was taken and pruned while this writer was frozen.
    async fn propose(&self, state: &mut State, next: &Record) -> Result<()> {
        let before = state.number;
        let reply = self.store.put_if_absent(&self.record_path(before + 1), record::encode(next)?).await;
        self.sync(state).await?;
        if state.number == before { reply } else { Ok(()) }
    }

    /// Reads the highest record, and finishes its work.
    async fn sync(&self, state: &mut State) -> Result<()> {
        let folder = format!("{}/commits", self.folder);
        let highest =
            |names: &[String]| names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok()).max();
        let mut names = self.store.list(&folder).await?;
        let (number, content) = loop {
            let number: u64 = highest(&names).unwrap_or(0);
            if number == state.number {
                return Ok(());
            }
            let content = self.store.read(&self.record_path(number)).await?;
            names = self.store.list(&folder).await?;
            if highest(&names).unwrap_or(0) == number {
                break (number, content);
            }
        };
        let address = format!("{}/{}", self.store.address(), self.record_path(number.max(state.number)));
        let content = content.filter(|_| number > state.number);
        let record: Record = record::decode(
            &content.ok_or_else(|| Error::Damaged(format!("{address} has disappeared")))?,
            &address,
        )?;
        if !record.has_plain_names() {
            return Err(Error::Damaged(format!("{address} names a file outside its folder")));
        }
        // Its writer may have stopped before the record was durable, and no move may outlast it.
        self.store.make_durable(&self.record_path(number)).await?;
        let moves = record.moves.iter().map(|entry| (self.staged_path(&entry.staged), entry.name.clone()));
        self.store.move_all(moves.collect()).await?;
        let superseded = |name: &&String| {
            name.split('.')
                .next()
                .and_then(|digits| digits.parse().ok())
                .is_some_and(|older: u64| older < number)
        };
        let pruned = names.iter().filter(superseded).map(|name| format!("{folder}/{name}"));
        self.store.delete_all(record.deletes.iter().cloned().chain(pruned).collect()).await?;
        self.load_lists(state, &record.finished).await?;
        (state.number, state.record) = (number, record);
        Ok(())
    }

    async fn load_lists(&self, state: &mut State, names: &[String]) -> Result<()> {
        if !names.starts_with(&state.lists) {
            (state.lists, state.finished) = Default::default();
        }
        for name in &names[state.lists.len()..] {
            let address = format!("{}/{}", self.store.address(), self.list_path(name));
            let content = self.store.read(&self.list_path(name)).await?;
            let content = content.ok_or_else(|| Error::Damaged(format!("{address} is missing")))?;
            state.finished.extend(record::decode::<FinishedList>(&content, &address)?.positions);
            state.lists.push(name.clone());
        }
        Ok(())
    }

    fn record_path(&self, number: u64) -> String {
        format!("{}/commits/{number:020}.json", self.folder)
    }

    fn list_path(&self, name: &str) -> String {
        format!("{}/finished/{name}", self.folder)
    }

    fn stuck(&self) -> Error {
        Error::Damaged(format!("{} took none of {MAX_ATTEMPTS} attempts to commit", self.store.address()))
    }
}

fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
