//! Manifests with one JSON object a line, as NeMo writes them.

use std::path::Path;

use refrain_data::{Location, lines};
use serde_json::{Map, Value};

use super::entry::{
    CHANNEL, DURATION, END, Entry, ID, OFFSET, PATH, SPEAKER, SPLIT, TEXT, check_bounds, subset,
};
use crate::{Error, ManifestError};

type Object = Map<String, Value>;

pub(super) fn entries(manifest: &Path, text: &str) -> Vec<Result<Entry, Error>> {
    let numbered = (1..).zip(lines(text));
    let filled = numbered.filter(|(_, content)| !content.trim().is_empty());
    let entries = filled.map(|(line, content)| {
        let path = manifest.into();
        let location = Location { path, line };
        entry(content, location.clone()).map_err(|cause| cause.at(&location))
    });
    entries.collect()
}

fn entry(content: &str, location: Location) -> Result<Entry, ManifestError> {
    if content.trim_start().starts_with('[') {
        return Err(ManifestError::Json("found an array".into()));
    }
    let object: Object = serde_json::from_str(content).map_err(|cause| {
        // The parser saw only this line, so its own line number is always 1.
        ManifestError::Json(cause.to_string().replace("at line 1 column", "at column"))
    })?;
    let given = object.iter().filter(|(_, value)| !value.is_null());
    check_bounds(given.map(|(key, _)| key))?;
    Ok(Entry {
        location,
        path: string(&object, PATH)?,
        text: string(&object, TEXT)?,
        speaker: string(&object, SPEAKER)?,
        id: string(&object, ID)?,
        channel: string(&object, CHANNEL)?,
        subset: find(&object, SPLIT).and_then(|(_, value)| subset(value.as_str()?)),
        end: seconds(&object, END)?,
        offset: seconds(&object, OFFSET)?,
        duration: seconds(&object, DURATION)?,
    })
}

/// The first of `names` that has a value, in any case.
fn find<'a>(object: &'a Object, names: &[&str]) -> Option<(&'a String, &'a Value)> {
    let given = || object.iter().filter(|(_, value)| !value.is_null());
    let named = |name: &&str| given().find(|(key, _)| key.eq_ignore_ascii_case(name));
    names.iter().find_map(named)
}

fn string(object: &Object, names: &[&str]) -> Result<Option<String>, ManifestError> {
    let read = |(key, value): (&String, &Value)| match value {
        Value::String(text) => Ok(text.clone()),
        // pandas writes speaker 12 as 12.0 when its column has a gap.
        Value::Number(number) => Ok(number.to_string().trim_end_matches(".0").to_owned()),
        _ => Err(wrong(key, value, "a string")),
    };
    find(object, names).map(read).transpose()
}

fn seconds(object: &Object, names: &[&str]) -> Result<Option<f64>, ManifestError> {
    let read = |(key, value): (&String, &Value)| {
        let parsed = || value.as_str()?.trim().parse().ok();
        let number = value.as_f64().or_else(parsed).filter(|own| own.is_finite());
        number.ok_or_else(|| wrong(key, value, "a number of seconds"))
    };
    find(object, names).map(read).transpose()
}

fn wrong(key: &str, value: &Value, expected: &'static str) -> ManifestError {
    let found = match value {
        Value::Array(_) => "an array".into(),
        Value::Object(_) => "an object".into(),
        _ => value.to_string(),
    };
    ManifestError::value(key, found, expected)
}
