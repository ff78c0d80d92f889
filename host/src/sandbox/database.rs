//! One instance's use of `sql`.

use super::bindings::{sql, types};
use super::connections::not_open;
use super::network::tell;
use super::state::{Reply, State};
use crate::capability::Failure;
use crate::capability::sql::{Answer, Declined, Session};

type Told<T> = wasmtime::Result<Result<T, sql::Failure>>;

impl State {
    /// `sent` is what a stand-in goes by, and `pretend` gives the result for its answer.
    async fn on_session<T>(
        &mut self,
        id: u32,
        sent: impl FnOnce() -> String,
        pretend: impl FnOnce(Answer) -> T,
        work: impl AsyncFnOnce(&mut Session) -> Result<T, Declined>,
    ) -> Told<T> {
        self.spend(0)?;
        let outcome = match (self.sessions.get(id)?, &self.grants.stand_in) {
            (Some(session), _) => work(session).await,
            (None, Some(stand_in)) => stand_in.query(&sent()).map(pretend).map_err(Declined::Failed),
            (None, None) => return Err(not_open().into()),
        };
        self.completed_calls += u64::from(outcome.is_ok());
        Ok(outcome.map_err(|declined| match declined {
            Declined::Failed(error) => sql::Failure::Failed(error.into()),
            Declined::Refused(refusal) => sql::Failure::Refused(sql::Refusal {
                code: refusal.code().code().to_owned(),
                message: refusal.message().to_owned(),
                detail: refusal.detail().map(str::to_owned),
                column: refusal.column().map(str::to_owned),
                context: refusal.where_().map(str::to_owned),
            }),
        }))
    }
}

impl sql::Host for State {
    async fn connect(&mut self, address: String) -> wasmtime::Result<Reply<u32>> {
        self.spend(1)?;
        self.sessions.check_room()?;
        let session = match &self.grants.stand_in {
            Some(stand_in) => stand_in.query("").map(|_| None).map_err(Failure::from),
            None => self.grants.databases.connect(&address).await.map(Some),
        };
        tell(session.map(|session| self.sessions.add(session)))
    }

    async fn execute(
        &mut self,
        id: u32,
        statement: String,
        parameters: Vec<Option<String>>,
    ) -> Told<sql::Reply> {
        let sent = || parameters.iter().flatten().fold(statement.clone(), |sent, value| sent + " " + value);
        let answer = self.on_session(
            id,
            sent,
            |answer| answer,
            async |session| session.execute(&statement, &parameters).await,
        );
        Ok(answer.await?.map(|Answer { count, width, cells }| {
            let (length, validity, offsets, values) =
                (cells.len as u32, cells.validity, cells.offsets, cells.values);
            sql::Reply { count, width, cells: types::ColumnResult { length, validity, offsets, values } }
        }))
    }

    async fn begin(&mut self, id: u32) -> Told<()> {
        self.on_session(id, String::new, drop, async |session| session.begin().await).await
    }

    async fn commit(&mut self, id: u32) -> Told<()> {
        self.on_session(id, String::new, drop, async |session| session.commit().await).await
    }

    async fn copy_begin(&mut self, id: u32, statement: String) -> Told<()> {
        self.on_session(id, String::new, drop, async |session| session.copy_begin(&statement).await).await
    }

    async fn copy_write(&mut self, id: u32, bytes: Vec<u8>) -> Told<()> {
        self.on_session(id, String::new, drop, async |session| session.copy_write(bytes).await).await
    }

    async fn copy_end(&mut self, id: u32) -> Told<u64> {
        self.on_session(id, String::new, |answer| answer.count, async |session| session.copy_end().await)
            .await
    }

    async fn close(&mut self, id: u32, reuse: bool) -> wasmtime::Result<()> {
        if let Some(session) = self.sessions.remove(id).flatten().filter(|_| reuse) {
            session.release().await;
        }
        Ok(())
    }
}
