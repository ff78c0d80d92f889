//! Learns a file's layout, ahead of the rows if it can, and then cuts the file into chunks.

use std::mem::take;
use std::rc::Rc;

use cofferdam_sdk::host::{self, Level};
use cofferdam_sdk::{Chunk, Error, Foresight, Result, Splitter};

use super::Settings;
use crate::detect::{Opening, STRETCH_BYTES};
use crate::infer::Survey;
use crate::syntax::Cutter;

/// A pipe with declared columns is tried after each of its first few lines, so that a slow one is not held up.
const EARLY_TRIES: usize = 32;
const EARLY_BYTES: usize = 64 << 10;
/// For the contexts of one call's chunks.
const MAX_CONTEXT_BYTES: usize = 16 << 20;

pub struct FileSplitter {
    settings: Rc<Settings>,
    chunk_bytes: usize,
    /// The start of the file, until its layout is known.
    held: Vec<u8>,
    /// How far into `held` early tries have gone, and how many there were.
    tried_bytes: usize,
    tries: usize,
    survey: Option<Survey>,
    ready: Option<Ready>,
}

struct Ready {
    cutter: Cutter,
    context: Vec<u8>,
}

impl FileSplitter {
    pub fn new(settings: Rc<Settings>, chunk_bytes: usize) -> Self {
        Self { settings, chunk_bytes, held: Vec::new(), tried_bytes: 0, tries: 0, survey: None, ready: None }
    }

    /// Surveys the first stretch once it has arrived, and says whether that was the whole file.
    fn survey_stretch(&self, last: bool) -> Result<Option<(Survey, bool)>> {
        let is_whole = self.held.len() <= STRETCH_BYTES;
        if is_whole && !last {
            return Ok(None);
        }
        let stretch = &self.held[..self.held.len().min(STRETCH_BYTES)];
        let mut survey =
            Survey::new(self.settings.clone(), Opening::read(stretch, is_whole, &self.settings)?)?;
        survey.take(stretch, is_whole)?;
        Ok(Some((survey, is_whole)))
    }

    /// The tries depend on where the lines end, and not on how the bytes arrive.
    fn survey_early(&mut self) -> Result<Option<Survey>> {
        let start = &self.held[..self.held.len().min(EARLY_BYTES)];
        while self.tries < EARLY_TRIES && !self.settings.infers() {
            let Some(at) = memchr::memchr2(b'\n', b'\r', &start[self.tried_bytes..]) else {
                self.tried_bytes = start.len();
                break;
            };
            (self.tried_bytes, self.tries) = (self.tried_bytes + at + 1, self.tries + 1);
            let lines = &start[..self.tried_bytes];
            if let Ok(opening @ Opening { is_certain: true, .. }) =
                Opening::read(lines, false, &self.settings)
            {
                let mut survey = Survey::new(self.settings.clone(), opening)?;
                survey.take(lines, false)?;
                return Ok(Some(survey));
            }
        }
        Ok(None)
    }

    fn conclude(&mut self, survey: Survey, is_whole: bool) -> Result<()> {
        let cutter = survey.opening().cutter(&self.settings, self.chunk_bytes)?;
        let (layout, warnings) = survey.conclude(is_whole)?;
        warnings.iter().for_each(|warning| host::log(Level::Warn, warning));
        self.ready = Some(Ready { cutter, context: layout.to_context() });
        Ok(())
    }
}

impl Splitter for FileSplitter {
    fn foresight(&self) -> Foresight {
        if self.settings.footer_rows() > 0 { Foresight::Needed } else { Foresight::Wanted }
    }

    fn look_ahead(&mut self, bytes: &[u8], last: bool) -> Result<bool> {
        if let Some(survey) = &mut self.survey {
            survey.take(bytes, last)?;
        } else {
            self.held.extend_from_slice(bytes);
            let Some((mut survey, is_whole)) = self.survey_stretch(last)? else { return Ok(true) };
            let held = take(&mut self.held);
            if is_whole || !self.settings.infers() && self.settings.footer_rows() == 0 {
                return self.conclude(survey, is_whole).map(|()| false);
            }
            survey.take(&held[STRETCH_BYTES..], last)?;
            self.survey = Some(survey);
        }
        if let Some(survey) = self.survey.take_if(|_| last) {
            self.conclude(survey, true)?;
        }
        Ok(!last)
    }

    fn split(&mut self, bytes: &[u8], last: bool) -> Result<Vec<Chunk>> {
        if let Some(ready) = &mut self.ready {
            return ready.cut(bytes, last);
        }
        if self.settings.footer_rows() > 0 {
            return Err(Error::fatal("`footer_rows` needs a look at the whole file first"));
        }
        self.held.extend_from_slice(bytes);
        let surveyed = match self.survey_early()? {
            Some(survey) => Some((survey, false)),
            None => self.survey_stretch(last)?,
        };
        let Some((survey, is_whole)) = surveyed else { return Ok(Vec::new()) };
        self.conclude(survey, is_whole)?;
        let held = take(&mut self.held);
        self.split(&held, last)
    }
}

impl Ready {
    fn cut(&mut self, bytes: &[u8], last: bool) -> Result<Vec<Chunk>> {
        let mut chunks = self.cutter.cut(bytes, last, MAX_CONTEXT_BYTES / self.context.len())?;
        for chunk in chunks.iter_mut().filter(|chunk| chunk.records > 0) {
            chunk.context.clone_from(&self.context);
        }
        Ok(chunks)
    }
}
