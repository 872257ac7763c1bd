//! How a run's settings differ from those it was saved with.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::Error;
use crate::settings::{PLACES, settings_of, table_of};

/// Each value as TOML writes it, by `section.key`.
pub(crate) fn flatten(table: &Table) -> BTreeMap<String, String> {
    let mut flat = BTreeMap::new();
    for (key, value) in table {
        match value {
            Value::Table(inner) => {
                for (name, text) in flatten(inner) {
                    flat.insert(format!("{key}.{name}"), text);
                }
            }
            _ => drop(flat.insert(key.clone(), value.to_string())),
        }
    }
    flat
}

/// A line for each key that differs between two sets of settings, such as `model.hidden was 48,
/// and is now 64`. The `[run]` and `[files]` sections are left out.
#[doc(hidden)]
pub fn differences<S: Serialize + DeserializeOwned>(
    old: &S,
    new: &S,
) -> Result<Vec<String>, Error> {
    let changes = between(&table_of(old)?, new)?;
    Ok(changes.into_iter().map(|(_, line)| line).collect())
}

/// Each key of `settings` that differs from `saved`, with a line that says how. A key that did
/// not exist when the run was saved had its default then.
pub(super) fn between<S: Serialize + DeserializeOwned>(
    saved: &Table,
    settings: &S,
) -> Result<Vec<(String, String)>, Error> {
    let (mut old, mut new) = (saved.clone(), table_of(settings)?);
    old.retain(|section, _| new.contains_key(section));
    let mut old = table_of(&settings_of::<S>(old)?)?;
    for table in [&mut old, &mut new] {
        table.retain(|section, _| !PLACES.contains(&section));
    }

    let (old, new) = (flatten(&old), flatten(&new));
    let keys: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    let line = |key: &String| {
        let [old, new] =
            [&old, &new].map(|values| values.get(key).map_or("not set", String::as_str));
        (old != new).then(|| (key.clone(), format!("{key} was {old}, and is now {new}")))
    };
    Ok(keys.into_iter().filter_map(line).collect())
}
