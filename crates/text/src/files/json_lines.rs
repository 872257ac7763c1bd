//! Files with one JSON object a line, read as rows whose columns are the keys.

use std::path::Path;

use refrain_data::{Header, Location, TextFile};
use serde_json::{Map, Value};

use super::Error;
use super::lines::{Lines, filled_lines};

/// How many objects supply the column names. Some writers leave out a key that has no value.
const SAMPLE: usize = 200;

/// Whether a file whose first line this is holds JSON. A question may start with a bracket too.
pub(super) fn is_json(line: &str) -> bool {
    let opens_object = |text: &str| {
        let inside = text.strip_prefix('{').map(str::trim_start);
        inside.is_some_and(|keys| keys.is_empty() || keys == "}" || keys.starts_with(['"', '\'']))
    };
    match line.strip_prefix('[').map(str::trim_start) {
        Some(items) => {
            items.is_empty() || items == "]" || items.starts_with("[\"") || opens_object(items)
        }
        None => opens_object(line),
    }
}

pub(super) struct JsonLines {
    pub header: Header,
    lines: Lines,
}

/// The object on one line.
pub(super) struct Object<'a> {
    pub line: usize,
    header: &'a Header,
    fields: Map<String, Value>,
}

impl JsonLines {
    pub fn new(file: &TextFile) -> Result<Self, Error> {
        let (mut first, mut keys) = (None, Vec::new());
        let mut seen = std::collections::HashSet::new();
        for line in filled_lines(file).take(SAMPLE) {
            let (line, text) = line?;
            first.get_or_insert(line);
            let object = parse(file.path(), line, &text)?;
            let names = object.into_iter().map(|(key, _)| key);
            keys.extend(names.filter(|key| seen.insert(key.clone())));
        }
        let header = Header::new(locate(file.path(), first.unwrap_or(1)), keys);
        let lines = filled_lines(file);
        Ok(Self { header, lines })
    }

    pub fn next_object(&mut self) -> Result<Option<Object<'_>>, Error> {
        let Some((line, text)) = self.lines.next().transpose()? else {
            return Ok(None);
        };
        let fields = parse(&self.header.location().path, line, &text)?;
        Ok(Some(Object {
            line,
            header: &self.header,
            fields,
        }))
    }
}

impl Object<'_> {
    /// Takes a value as a table's cell would hold it. A key that is not `required` may be absent.
    pub fn take(&mut self, column: usize, required: bool) -> Result<String, Error> {
        let field = &self.header.columns()[column];
        let found = match self.fields.get_mut(field).map(Value::take) {
            Some(Value::String(text)) if text.trim().len() == text.len() => return Ok(text),
            Some(Value::String(text)) => return Ok(text.trim().to_owned()),
            Some(Value::Null) => return Ok(String::new()),
            Some(value @ (Value::Bool(_) | Value::Number(_))) => return Ok(value.to_string()),
            Some(Value::Array(_)) => "an array",
            Some(Value::Object(_)) => "an object",
            None if required => "missing",
            None => return Ok(String::new()),
        };
        Err(Error::Field {
            location: locate(&self.header.location().path, self.line),
            field: field.clone(),
            found,
        })
    }
}

pub(super) fn locate(path: &Path, line: usize) -> Location {
    let path = path.to_owned();
    Location { path, line }
}

fn parse(path: &Path, line: usize, text: &str) -> Result<Map<String, Value>, Error> {
    let fault = |cause| Error::Json {
        location: locate(path, line),
        cause,
    };
    if text.starts_with('[') {
        return Err(fault("found an array".into()));
    } else if !text.starts_with('{') {
        return Err(fault("found no object".into()));
    }
    serde_json::from_str(text).or_else(|cause| {
        // The parser saw only this line, so its own line number is always 1.
        let cause = cause.to_string().replace("at line 1 column", "at column");
        serde_json::from_str(&nan_as_null(text)).map_err(|_| fault(cause))
    })
}

/// Python writes a gap in a pandas column as a bare `NaN`, which is not JSON.
fn nan_as_null(text: &str) -> String {
    let mut inside = false;
    let parts = text.split_inclusive('"').map(|part| {
        let mended = match inside {
            true => part.to_owned(),
            false => part.replace("NaN", "null"),
        };
        let backslashes = part.bytes().rev().skip(1).take_while(|&byte| byte == b'\\');
        inside ^= backslashes.count() % 2 == 0;
        mended
    });
    parts.collect()
}
