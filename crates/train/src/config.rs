//! Settings from a file and from flags, laid over defaults that fit the data.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::Error;

/// The settings that the user gave, in sections as in `config.toml`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides(Table);

impl Overrides {
    /// Reads a TOML file of settings `S`, whose every field has a default. An unknown key or a
    /// value of the wrong type is an error that shows its line.
    pub fn read<S: DeserializeOwned>(path: &Path) -> Result<Self, Error> {
        let text = refrain_data::read_text(path)?;
        let text = refrain_data::lines(&text).collect::<Vec<_>>().join("\n");
        let checked = toml::from_str::<S>(&text).and_then(|_| text.parse());
        checked.map(Self).map_err(|error| {
            Error::Settings(format!(
                "{}: {}",
                path.display(),
                error.to_string().trim_end()
            ))
        })
    }

    /// Sets `section.key`, if there is a value.
    pub fn set(&mut self, section: &str, key: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            let entry = Table::from_iter([(key.to_owned(), value.into())]);
            merge(
                &mut self.0,
                &Table::from_iter([(section.to_owned(), entry.into())]),
            );
        }
    }

    /// `defaults` with these settings in place of theirs.
    pub fn apply<S: Serialize + DeserializeOwned>(&self, defaults: &S) -> Result<S, Error> {
        let mut settings =
            Table::try_from(defaults).map_err(|error| Error::Settings(error.to_string()))?;
        merge(&mut settings, &self.0);
        settings.try_into().map_err(|error: toml::de::Error| {
            Error::Settings(error.to_string().trim_end().replace('\n', " "))
        })
    }
}

fn merge(base: &mut Table, over: &Table) {
    for (key, value) in over {
        match (base.get_mut(key), value) {
            (Some(Value::Table(base)), Value::Table(over)) => merge(base, over),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}
