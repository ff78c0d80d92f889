//! The commit protocol, for every backend: a commit stands only if the epoch is the writer's own, and its ranges
//! start at the stored positions.

mod epochs;
mod lane;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, watch};

use crate::flow::{End, Position};
use crate::lake::Store;
use crate::lake::committer::{Committer, DataFile, Proposal, Verdict};
use crate::lake::names::own_folder;
use crate::lake::plain::PlainFiles;
use crate::lake::raw::Segment;
use crate::lake::record::{self, FinishedList, Record};
use crate::retry::{Backoff, Retry};
use crate::{Error, Result};

/// Finished files move from the record into a list when there are this many.
const FINISHED_PER_LIST: usize = 256;
/// A commit that is overtaken more often than this waits, and shows as an outage.
const QUICK_ATTEMPTS: usize = 4;

pub type Positions = BTreeMap<String, Position>;

/// Files and the positions that they reach: both are committed, or neither.
#[derive(Default)]
pub struct Commit {
    pub positions: Positions,
    /// For each partition of a log, the offset that the files' rows begin at.
    pub starts: BTreeMap<String, u64>,
    pub files: Vec<DataFile>,
    /// For a service: whether its prepared write takes the place of files.
    pub with_write: bool,
    /// For a journal: the path of the staged block that takes their place.
    pub block: Option<String>,
    /// The path of an earlier block, which that one succeeds.
    pub former_block: Option<String>,
    /// Whether what an overwriting reset left standing is deleted too.
    pub replace: bool,
    /// The time of the last message before each position.
    pub times: BTreeMap<String, i64>,
    pub ends: BTreeMap<String, End>,
    /// For a raw lane.
    pub segment: Option<Segment>,
}

pub struct CommitLog {
    pub committer: Arc<dyn Committer>,
    /// The escaped names of a pipeline and perhaps a sink.
    owner: String,
    recipe: Option<String>,
    retry: Retry,
    /// Whether opening it is put off until its first use, so that its outage cannot hold up a raw lane.
    is_lazy: bool,
    /// The one that this writer began in.
    epoch: AtomicU64,
    state: Mutex<State>,
    /// Told whenever partitions are claimed.
    pub(super) claims: watch::Sender<()>,
    /// For a raw lane: what the other sinks have acknowledged. The next commit stores it.
    followers: parking_lot::Mutex<BTreeMap<String, Positions>>,
}

#[derive(Default)]
struct State {
    /// As of the last sync.
    record: Record,
    /// The content of the lists named in `lists`.
    finished: Positions,
    lists: Vec<String>,
    /// What this writer takes the positions of its partitions to be, and so where its ranges start.
    claimed: HashMap<String, Option<Position>>,
    /// Whether the next sync says which epoch this writer is of.
    is_opening: bool,
}

impl State {
    fn position(&self, key: &str) -> Option<&Position> {
        self.record.positions.get(key).or_else(|| self.finished.get(key))
    }

    fn lists_block(&self, path: &str) -> bool {
        self.record.blocks.iter().any(|name| name == file_name(path))
    }

    fn holds(&self, positions: &Positions) -> bool {
        positions.iter().all(|(key, position)| self.position(key) == Some(position))
    }

    /// Whether it holds records from `offset` on, of the log that `of` is a position in.
    fn is_past(&self, key: &str, offset: u64, of: &Position) -> bool {
        self.position(key).is_some_and(|stored| stored.offset > offset && stored.is_akin(&of.identity))
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Counts the attempts of one commit.
struct Attempts(usize, Backoff);

impl CommitLog {
    /// Without a recipe it keeps the one that is stored.
    pub fn new(committer: Arc<dyn Committer>, owner: &str, recipe: Option<String>, retry: Retry) -> Self {
        let (epoch, state, claims, followers) = Default::default();
        Self {
            committer,
            owner: owner.to_owned(),
            recipe,
            retry,
            is_lazy: false,
            epoch,
            state,
            claims,
            followers,
        }
    }

    pub fn lazily(self) -> Self {
        Self { is_lazy: true, ..self }
    }

    /// One that holds positions alone.
    pub fn in_store(store: Arc<dyn Store>, owner: &str, recipe: Option<String>, retry: Retry) -> Self {
        Self::new(Arc::new(PlainFiles::new(store, owner, "")), owner, recipe, retry)
    }

    /// Finishes the last commit, and makes this writer one of the current epoch.
    pub async fn open(&self) -> Result<()> {
        let state = &mut *self.state.lock().await;
        state.is_opening = true;
        if !self.is_lazy {
            self.sync(state).await?;
        }
        state.claimed.clear();
        self.followers.lock().clear();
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

    /// Whether it has neither stored a position, nor been reset.
    pub async fn is_blank(&self) -> bool {
        let State { record, .. } = &*self.state.lock().await;
        record.epoch == 0 && record.positions.is_empty() && record.finished.is_empty()
    }

    /// As of the last sync, with those of finished files.
    pub async fn all_positions(&self) -> Positions {
        let State { record, finished, .. } = &*self.state.lock().await;
        finished.clone().into_iter().chain(record.positions.clone()).collect()
    }

    pub fn address(&self) -> String {
        self.committer.address()
    }

    pub(super) fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Relaxed)
    }

    /// The stored positions of partitions that this writer is about to read.
    pub async fn claim(&self, keys: &[String]) -> Result<Vec<Option<Position>>> {
        let state = &mut *self.state.lock().await;
        self.sync(state).await?;
        let positions: Vec<_> = keys.iter().map(|key| state.position(key).cloned()).collect();
        state.claimed.extend(keys.iter().cloned().zip(positions.iter().cloned()));
        self.claims.send_replace(());
        Ok(positions)
    }

    /// Of a journal, as of the last sync: the paths of the blocks that are committed and not yet sent, oldest first.
    pub async fn unsent(&self) -> Result<Vec<String>> {
        let names = self.state.lock().await.record.blocks.clone();
        self.still_staged(&names).await
    }

    /// A block is staged before any record names it, so one that a later listing lacks has been sent.
    async fn still_staged(&self, names: &[String]) -> Result<Vec<String>> {
        let staged = if names.is_empty() { Vec::new() } else { self.committer.staged().await? };
        let path = |name: &String| {
            staged.iter().find(|(path, ..)| file_name(path) == name).map(|(path, ..)| path.clone())
        };
        Ok(names.iter().filter_map(path).collect())
    }

    /// Stores positions alone. With none, it stores what was noted of followers, if that is news.
    pub async fn advance(&self, positions: Positions) -> Result<()> {
        self.commit(Commit { positions, ..Commit::default() }).await
    }

    /// Whether its positions are stored already, by this writer or another. Fails if they never can be.
    pub(super) async fn has_arrived(&self, commit: &Commit) -> Result<bool> {
        let state = &mut *self.state.lock().await;
        self.sync(state).await?;
        if state.holds(&commit.positions) {
            state
                .claimed
                .extend(commit.positions.iter().map(|(key, position)| (key.clone(), Some(position.clone()))));
            return Ok(true);
        }
        if self.follows(state, commit) { Ok(false) } else { Err(self.superseded()) }
    }

    /// Whether the epoch is this writer's, and the commit's ranges start at the stored positions.
    fn follows(&self, state: &State, Commit { positions, starts, .. }: &Commit) -> bool {
        #[cfg(test)]
        if crate::simulation::has(crate::simulation::Flaw::SkipsTheRangeCheck) {
            return state.record.epoch == self.epoch();
        }
        let is_claimed =
            |key: &String| state.claimed.get(key).map(Option::as_ref) == Some(state.position(key));
        state.record.epoch == self.epoch()
            && positions.keys().all(is_claimed)
            && !starts.iter().any(|(key, &start)| state.is_past(key, start, &positions[key]))
    }

    fn superseded(&self) -> Error {
        Error::Superseded(format!("another writer has moved this pipeline's positions in {}", self.address()))
    }

    pub(super) async fn commit(&self, commit: Commit) -> Result<()> {
        let (state, Commit { positions, files, .. }) = (&mut *self.state.lock().await, &commit);
        let idle = positions.is_empty() && files.is_empty() && commit.block.is_none() && !commit.replace;
        if idle && !self.add_followers(&mut state.record.clone()) {
            return Ok(());
        }
        let (mut attempts, mut may_be_listed) = (Attempts(0, self.retry.backoff()), false);
        loop {
            self.sync(state).await?;
            // Without positions, nothing tells whether a table has taken the files already.
            let may_go_on = self.follows(state, &commit) && !(may_be_listed && positions.is_empty());
            // Another writer may have committed the same records. Then they are durable all the same.
            let arrived = match files.first() {
                // Naming files again that were moved already does no harm.
                Some(first) if positions.is_empty() => {
                    state.record.moves.iter().any(|entry| first.path.ends_with(&entry.staged))
                }
                None if positions.is_empty() => {
                    commit.block.as_ref().is_none_or(|path| state.lists_block(path))
                }
                _ => state.holds(positions),
            };
            let mut next = self.successor(state);
            let has_more = self.add_followers(&mut next) | (commit.replace && !next.replaces.is_empty());
            if !may_go_on || (arrived && !has_more) {
                if let Some(store) = self.committer.store().filter(|_| !may_be_listed) {
                    let unlisted = commit.block.iter().filter(|path| !state.lists_block(path));
                    store
                        .delete_all(files.iter().map(|file| &file.path).chain(unlisted).cloned().collect())
                        .await?;
                }
                if arrived {
                    break;
                }
                return Err(self.superseded());
            }
            // The sinks that follow a lane would take the new messages for those that they hold.
            if let Some((key, _)) = positions.iter().find(|(key, to)| state.is_past(key, to.offset, to))
                && next.segment.is_some()
            {
                return Err(Error::Damaged(format!(
                    "{key} was cut back, and the raw lane holds other messages under its offsets; go on with \
                     `--from-start --append`"
                )));
            }
            self.apply(&commit, &mut next).await?;
            match self
                .propose(
                    state,
                    Proposal { record: &next, moved: positions, files, with_write: commit.with_write },
                    &mut attempts,
                )
                .await?
            {
                Verdict::Taken => break,
                verdict => may_be_listed |= verdict == Verdict::Unknown,
            }
        }
        state.claimed.extend(commit.positions.into_iter().map(|(key, position)| (key, Some(position))));
        Ok(())
    }

    async fn apply(&self, commit: &Commit, next: &mut Record) -> Result<()> {
        next.positions.extend(commit.positions.clone());
        next.times.extend(commit.times.clone());
        for (key, end) in &commit.ends {
            if next.positions.get(key).is_some_and(|position| position.offset >= end.offset) {
                next.times
                    .entry(key.clone())
                    .and_modify(|time| *time = end.time.max(*time))
                    .or_insert(end.time);
            }
        }
        next.moves = self.committer.moves(&commit.files);
        let mut blocks = self.still_staged(&next.blocks).await?;
        blocks.retain(|path| Some(path) != commit.former_block.as_ref());
        next.blocks = blocks.iter().chain(&commit.block).map(|path| file_name(path).to_owned()).collect();
        if commit.replace {
            next.deletes = std::mem::take(&mut next.replaces);
        }
        if let Some(segment) = &commit.segment {
            let files = next.moves.iter().map(|entry| entry.name.clone()).collect();
            let segment = Segment { previous: next.segment.take(), files, ..segment.clone() };
            next.segment = Some(self.put_immutable("lane", &segment).await?);
        }
        if next.positions.values().filter(|position| position.is_finished_file()).count() >= FINISHED_PER_LIST
            && self.committer.store().is_some()
        {
            let positions =
                next.positions.extract_if(.., |_, position| position.is_finished_file()).collect();
            next.finished.push(self.put_immutable("finished", &FinishedList { positions }).await?);
        }
        Ok(())
    }

    fn successor(&self, state: &State) -> Record {
        let recipe = self.recipe.clone().or_else(|| state.record.recipe.clone());
        Record { recipe, moves: Vec::new(), deletes: Vec::new(), ..state.record.clone() }
    }

    async fn propose(
        &self,
        state: &mut State,
        proposal: Proposal<'_>,
        Attempts(count, backoff): &mut Attempts,
    ) -> Result<Verdict> {
        let (record, verdict) = (proposal.record, self.committer.propose(proposal).await?);
        *count += 1;
        if verdict == Verdict::Taken {
            self.adopt(state, record.clone()).await?;
        } else if *count > QUICK_ATTEMPTS {
            backoff
                .wait(Error::Outage(format!(
                    "other writers came first in {count} attempts to commit to {}",
                    self.address()
                )))
                .await?;
        }
        Ok(verdict)
    }

    async fn sync(&self, state: &mut State) -> Result<()> {
        self.adopt(state, self.committer.sync().await?).await?;
        if std::mem::take(&mut state.is_opening) {
            self.epoch.store(state.record.epoch, Ordering::Relaxed);
        }
        Ok(())
    }

    async fn adopt(&self, state: &mut State, record: Record) -> Result<()> {
        if !record.finished.starts_with(&state.lists) {
            (state.lists, state.finished) = Default::default();
        }
        for name in &record.finished[state.lists.len()..] {
            let missing = || {
                Error::Damaged(format!("{}: {} is missing", self.address(), self.own_path("finished", name)))
            };
            let list: FinishedList = self.read_immutable("finished", name).await?.ok_or_else(missing)?;
            state.finished.extend(list.positions);
            state.lists.push(name.clone());
        }
        state.record = record;
        Ok(())
    }

    async fn put_immutable(&self, folder: &str, content: &(impl Serialize + Sync)) -> Result<String> {
        let store =
            self.committer.store().ok_or_else(|| Error::Superseded(format!("{} is gone", self.address())))?;
        let name = format!("{:032x}.json", fastrand::u128(..));
        store.put_if_absent(&self.own_path(folder, &name), record::encode(content)?).await.map(|()| name)
    }

    async fn read_immutable<T: DeserializeOwned>(&self, folder: &str, name: &str) -> Result<Option<T>> {
        let (Some(store), true) = (self.committer.store(), record::is_plain(name)) else { return Ok(None) };
        let path = self.own_path(folder, name);
        store
            .read(&path)
            .await?
            .map(|content| record::decode(&content, &format!("{}/{path}", store.address())))
            .transpose()
    }

    fn own_path(&self, folder: &str, name: &str) -> String {
        format!("{}/{folder}/{name}", own_folder(&self.owner))
    }
}
