//! Paths into a document: `$.a[0]`, the pointer `/a/0`, or one key.

use super::{elements, member, members};
use crate::error::Fault;

#[derive(Debug, Clone)]
pub struct Path(Vec<Step>);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Step {
    Key(String),
    /// A negative one counts from the end.
    Index(i64),
    /// A pointer's step is an index in an array, and a key in an object.
    Either(String),
    EveryMember,
    EveryElement,
}

impl Path {
    pub fn index(index: i64) -> Self {
        Self(vec![Step::Index(index)])
    }

    pub fn key(key: &str) -> Self {
        Self(vec![Step::Key(key.to_owned())])
    }

    pub fn parse(text: &str) -> Result<Self, Fault> {
        if let Some(pointer) = text.strip_prefix('/') {
            let step = |step: &str| Step::Either(step.replace("~1", "/").replace("~0", "~"));
            return Ok(Self(pointer.split('/').map(step).collect()));
        }
        let Some(mut rest) = text.strip_prefix('$') else { return Ok(Self::key(text)) };
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let step;
            (step, rest) =
                next_step(rest).ok_or_else(|| format!("the JSON path '{text}' is wrong at '{rest}'"))?;
            steps.push(step);
        }
        Ok(Self(steps))
    }

    pub fn has_wildcard(&self) -> bool {
        self.0.iter().any(|step| matches!(step, Step::EveryMember | Step::EveryElement))
    }

    pub fn first<'a>(&self, document: &'a str) -> Option<&'a str> {
        self.0.iter().try_fold(document.trim_ascii(), |document, step| step.follow(document))
    }

    pub fn all<'a>(&self, document: &'a str) -> Vec<&'a str> {
        self.0.iter().fold(vec![document.trim_ascii()], |found, step| match step {
            Step::EveryMember => found.into_iter().flat_map(members).map(|(_, value)| value).collect(),
            Step::EveryElement => found.into_iter().flat_map(elements).collect(),
            _ => found.into_iter().filter_map(|document| step.follow(document)).collect(),
        })
    }
}

impl Step {
    fn follow<'a>(&self, document: &'a str) -> Option<&'a str> {
        match self {
            Self::Either(step) if document.starts_with('[') => elements(document).nth(step.parse().ok()?),
            Self::Key(key) | Self::Either(key) => member(document, key),
            Self::Index(index) => {
                let from_start = if *index < 0 { elements(document).count() as i64 + index } else { *index };
                elements(document).nth(from_start.try_into().ok()?)
            }
            Self::EveryMember | Self::EveryElement => None,
        }
    }
}

fn next_step(text: &str) -> Option<(Step, &str)> {
    if let Some(quoted) = text.strip_prefix(".\"") {
        return quoted.split_once('"').map(|(key, rest)| (Step::Key(key.to_owned()), rest));
    }
    if let Some(text) = text.strip_prefix('.') {
        return match text.split_at(text.find(['.', '[']).unwrap_or(text.len())) {
            ("" | "**", _) => None,
            ("*", rest) => Some((Step::EveryMember, rest)),
            (key, rest) => Some((Step::Key(key.to_owned()), rest)),
        };
    }
    match text.strip_prefix('[')?.split_once(']')? {
        ("*", rest) => Some((Step::EveryElement, rest)),
        (index, rest) => {
            let index = index.strip_prefix('#').filter(|index| index.starts_with('-')).unwrap_or(index);
            Some((Step::Index(index.parse().ok()?), rest))
        }
    }
}
