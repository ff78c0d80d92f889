//! Goes through a file's rows for the types of its columns, its decimal mark and the order of its dates.

mod evidence;
mod moments;
mod numbers;
mod verdict;

use std::collections::VecDeque;
use std::rc::Rc;

use cofferdam_sdk::{Chunk, Error, Result};
use cofferdam_spelling::quote::quote;

use self::evidence::{Cells, Evidence};
use crate::decode::Settings;
use crate::decode::layout::Layout;
use crate::detect::Opening;
use crate::syntax::{Cutter, Row, Text, Tile, require_utf8};
use crate::value::CellRules;

const CHUNK_BYTES: usize = 256 << 10;
const TOTALS: [&str; 10] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "summa", "totaal", "totale", "totalt"];

/// A value that a message may cite.
#[derive(Debug, Clone)]
struct Witness {
    line: u64,
    quoted: String,
}

impl Witness {
    fn new(line: u64, text: &[u8]) -> Self {
        Self { line, quoted: quote(text) }
    }
}

pub struct Survey {
    settings: Rc<Settings>,
    opening: Opening,
    rules: CellRules,
    cutter: Cutter,
    /// The start of a row whose end has not arrived.
    pending: Vec<u8>,
    /// One for each slot.
    evidence: Vec<Evidence>,
    /// The lines of the last rows, as many as the footer has.
    last_lines: VecDeque<u64>,
    /// Chunks that may reach into the footer, each with the line of its last row.
    withheld: VecDeque<(Chunk, Vec<u8>, u64)>,
    rows: u64,
    /// The label of the last row so far, if it is one that totals have.
    totals: Option<Witness>,
    text: Text,
    tile: Tile,
}

impl Survey {
    pub fn new(settings: Rc<Settings>, opening: Opening) -> Result<Self> {
        Ok(Self {
            rules: opening.frame.cell_rules(&settings),
            cutter: opening.cutter(&settings, CHUNK_BYTES)?,
            pending: Vec::new(),
            evidence: opening.slots.iter().map(|slot| Evidence::new(slot, &settings)).collect(),
            last_lines: VecDeque::new(),
            withheld: VecDeque::new(),
            rows: 0,
            totals: None,
            text: Text::default(),
            tile: Tile::default(),
            settings,
            opening,
        })
    }

    pub fn opening(&self) -> &Opening {
        &self.opening
    }

    /// Takes the file's next bytes, from its first.
    pub fn take(&mut self, bytes: &[u8], last: bool) -> Result<()> {
        let (mut pending, mut rest) = (std::mem::take(&mut self.pending), bytes);
        for chunk in self.cutter.cut(bytes, last, usize::MAX)? {
            let mut content;
            (content, rest) = rest.split_at(chunk.bytes as usize - pending.len());
            if !pending.is_empty() {
                pending.extend_from_slice(content);
                content = &pending;
            }
            match (chunk.records, self.settings.footer_rows()) {
                (0, _) => {}
                (_, 0) => self.observe(&chunk, content, u64::MAX)?,
                _ => self.withhold(chunk, content)?,
            }
            pending.clear();
        }
        pending.extend_from_slice(rest);
        self.pending = pending;
        Ok(())
    }

    fn load(&mut self, chunk: &Chunk, bytes: &[u8]) -> Result<()> {
        let frame = &self.opening.frame;
        self.text.clear();
        self.text.append(bytes, frame.charset(&self.settings)?);
        if frame.assumes_utf8(&self.settings) {
            require_utf8(&self.text, chunk.first_line.unwrap_or(1))?;
        }
        Ok(())
    }

    /// Indexes the next tile, and lists its rows that are not blank with their lines.
    fn next_tile(
        &mut self,
        chunk: &Chunk,
        (start, record): &mut (usize, u32),
        rows: &mut Vec<(Row, u64)>,
    ) -> bool {
        if *start >= self.text.len() {
            return false;
        }
        self.tile.clear();
        rows.clear();
        *start = self.tile.scan(&self.text, *start..self.text.len(), self.opening.frame.dialect);
        for &row in &self.tile.rows {
            if !self.opening.frame.is_blank(&self.tile, &self.text, row) {
                rows.push((row, chunk.line(*record).unwrap_or(0)));
            }
            *record += 1;
        }
        true
    }

    /// Notes the values of the rows that start before this line.
    fn observe(&mut self, chunk: &Chunk, bytes: &[u8], before_line: u64) -> Result<()> {
        self.load(chunk, bytes)?;
        let (mut place, mut rows) = ((0, 0), Vec::new());
        while self.next_tile(chunk, &mut place, &mut rows) {
            if let Some(&(row, line)) = rows.last() {
                self.totals = self.totals_label(row).map(|label| Witness::new(line, &label));
            }
            rows.retain(|&(row, line)| row.cells == self.opening.frame.width && line < before_line);
            self.rows += rows.len() as u64;
            let cells = Cells {
                padded: self.text.padded(),
                bounds: self.tile.bounds(),
                rows: &rows,
                rules: &self.rules,
            };
            for (slot, evidence) in self.opening.slots.iter().zip(&mut self.evidence) {
                if let Some(cell) = slot.cell {
                    evidence.observe(&cells, cell, &self.settings);
                }
            }
        }
        Ok(())
    }

    fn totals_label(&self, row: Row) -> Option<Vec<u8>> {
        let mut scratch = Vec::new();
        let label = self.tile.cells(&self.text, row).filter(|_| row.cells > 1).find_map(|raw| {
            let text =
                self.rules.dialect.unquote(raw, &mut scratch).map_or(raw, |(text, _)| text).trim_ascii();
            (!text.is_empty()).then(|| text.to_vec())
        })?;
        let word = label.strip_suffix(b":").unwrap_or(&label);
        TOTALS.iter().any(|total| word.eq_ignore_ascii_case(total.as_bytes())).then_some(label)
    }

    /// Observes a chunk only once enough rows have followed it to make the footer.
    fn withhold(&mut self, chunk: Chunk, bytes: &[u8]) -> Result<()> {
        self.load(&chunk, bytes)?;
        let (mut place, mut rows, before) = ((0, 0), Vec::new(), self.last_lines.back().copied());
        while self.next_tile(&chunk, &mut place, &mut rows) {
            self.last_lines.extend(rows.iter().map(|&(_, line)| line));
            self.last_lines.drain(..self.last_lines.len().saturating_sub(self.settings.footer_rows()));
        }
        if let Some(&last_line) = self.last_lines.back().filter(|&&line| Some(line) != before) {
            self.withheld.push_back((chunk, bytes.to_vec(), last_line));
        }
        let footer_line = self.last_lines.front().copied();
        while let Some((chunk, bytes, _)) = self.withheld.pop_front_if(|(.., line)| Some(*line) < footer_line)
        {
            self.observe(&chunk, &bytes, u64::MAX)?;
        }
        Ok(())
    }

    /// The layout, and what the user should be told of it.
    pub fn conclude(mut self, is_whole: bool) -> Result<(Layout, Vec<String>)> {
        let footer_line = self.last_lines.front().copied();
        while let Some((chunk, bytes, _)) = self.withheld.pop_front() {
            self.observe(&chunk, &bytes, footer_line.unwrap_or(0))?;
        }
        let may_have_totals = is_whole && self.rows > 1 && self.settings.options.footer_rows.is_none();
        if let Some(Witness { line, quoted }) = self.totals.filter(|_| may_have_totals) {
            return Err(Error::bad_record(format!(
                "line {line}: the last row starts with {quoted}, so it may hold totals; set `footer_rows: 1` to \
                 leave it out, or `footer_rows: 0` if it is data"
            )));
        }
        let Opening { frame, slots, mut unnamed, mut warnings, .. } = self.opening;
        let mut judge = verdict::Judge::new(&self.settings, frame.dialect, &self.evidence, &mut warnings);
        let mut columns = Vec::new();
        for (slot, evidence) in slots.into_iter().zip(&self.evidence) {
            match slot.cell {
                Some(cell) if slot.is_spare && slot.declared.is_none() && evidence.is_empty() => {
                    unnamed.push(cell)
                }
                _ => columns.push(judge.column(slot, evidence)?),
            }
        }
        Ok((Layout { frame, columns, unnamed, is_guessed: !is_whole, footer_line }, warnings))
    }
}
