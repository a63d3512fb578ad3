//! `meta.json`: what the user says about an experiment.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use super::META_FILE;
use crate::error::{Error, ErrorKind};
use crate::output;

const MAX_BYTES: usize = 1 << 20;
const MAX_KEY_BYTES: usize = 256;
const NWB_KEYS: [&str; 7] = [
    "subject.id",
    "subject.species",
    "subject.sex",
    "subject.age",
    "description",
    "experimenter",
    "institution",
];

/// Keys and values that describe an experiment, in order of their keys.
///
/// `subject.id`, `subject.species`, `subject.sex`, `subject.age`, `description`, `experimenter` and
/// `institution` have their NWB meanings, in any letter case. Other keys are kept as they are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Meta(BTreeMap<String, String>);

impl Meta {
    /// The value of a key.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(canonical(key)).map(String::as_str)
    }

    /// Every key and its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.0
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Whether there is no key.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Sets a key. An empty value removes it.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), Error> {
        let key = canonical(key);
        if !(1..=MAX_KEY_BYTES).contains(&key.len())
            || key.contains(|one: char| one == '=' || one.is_control())
        {
            return Err(Error::argument(format_args!(
                "a key must have 1 to {MAX_KEY_BYTES} bytes, and no `=` or control character"
            )));
        }
        match value {
            "" => self.0.remove(key),
            value => self.0.insert(key.into(), value.into()),
        };
        Ok(())
    }

    /// A warning for each value that is not in the form that NWB asks for.
    pub fn advice(&self) -> Vec<String> {
        let is_binomial = |name: &str| {
            let is_latin =
                name.starts_with(|first: char| first.is_ascii_uppercase()) && name.contains(' ');
            is_latin || name.starts_with("http")
        };
        let is_sex = |sex: &str| ["M", "F", "U", "O", "XO", "XX"].contains(&sex);
        let is_age = |age: &str| {
            let is_span = |end: &str| end.starts_with('P') && end.parse::<jiff::Span>().is_ok();
            age != "/" && age.splitn(2, '/').all(|end| end.is_empty() || is_span(end))
        };
        let check = |key, is_right: &dyn Fn(&str) -> bool, form| {
            let value = self.get(key).filter(|value| !is_right(value))?;
            Some(format!("{key} is {value:?}, but NWB wants {form}"))
        };
        let advice = [
            check(
                "subject.species",
                &is_binomial,
                "a Latin name, such as Mus musculus",
            ),
            check("subject.sex", &is_sex, "M, F, U (unknown) or O (other)"),
            check(
                "subject.age",
                &is_age,
                "an ISO 8601 duration, such as P90D for 90 days",
            ),
        ];
        advice.into_iter().flatten().collect()
    }

    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let bytes = output::read_small(path, MAX_BYTES).map_err(Error::reading(path))?;
        Self::parse(&bytes)
            .map_err(|error| error.context(format_args!("cannot read {}", path.display())))
    }

    fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let text = output::json_text(bytes, MAX_BYTES)?;
        let object: BTreeMap<String, Value> = serde_json::from_str(text).map_err(|cause| {
            Error::new(ErrorKind::Protocol, "it must be one JSON object").caused_by(cause)
        })?;
        let mut meta = Self::default();
        for (key, value) in object {
            match value {
                Value::String(text) => meta.set(&key, &text)?,
                Value::Null => {}
                other => meta.set(&key, &other.to_string())?,
            }
        }
        Ok(meta)
    }

    fn to_json(&self) -> Result<String, Error> {
        let text = format!("{:#}\n", Value::from_iter(self.iter()));
        if text.len() > MAX_BYTES {
            let why = format_args!("the metadata is larger than the limit of {MAX_BYTES} bytes");
            return Err(Error::argument(why));
        }
        Ok(text)
    }
}

fn canonical(key: &str) -> &str {
    let key = key.trim();
    NWB_KEYS
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(key))
        .unwrap_or(key)
}

/// Sets keys of the recording in `folder`, which may still be running, and gives all its metadata
/// afterwards. An empty value removes its key.
pub fn update_meta(
    folder: impl AsRef<Path>,
    changes: &[(impl AsRef<str>, impl AsRef<str>)],
) -> Result<Meta, Error> {
    let mut meta = Meta::default();
    super::replace(folder.as_ref(), META_FILE, |path| {
        if path.exists() {
            meta = Meta::read(path)?;
        }
        for (key, value) in changes {
            meta.set(key.as_ref(), value.as_ref())?;
        }
        meta.to_json()
    })?;
    Ok(meta)
}
