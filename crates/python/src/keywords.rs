//! Python's keywords as an application's flags.

use std::ffi::OsString;

use clap::ArgAction;
use clap::error::{ContextKind, ErrorKind};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use refrain_cli::Program;

use crate::faults::{SettingsError, keyworded};

#[derive(FromPyObject)]
pub enum Value {
    Switch(bool),
    One(OsString),
    Several(Vec<OsString>),
}

pub type Keywords = Vec<(String, Value)>;

/// `words` are a command and its positional arguments.
pub fn parse<P: Program>(words: Vec<OsString>, keywords: Keywords) -> PyResult<P> {
    let mut program = P::command().disable_help_flag(true);
    let (name, mut all) = (
        words[0].to_string_lossy(),
        vec!["refrain".into(), words[0].clone()],
    );
    for (keyword, value) in keywords {
        let long = keyword.replace('_', "-");
        let own = program
            .find_subcommand(&*name)
            .into_iter()
            .flat_map(|own| own.get_arguments());
        let flag = own
            .chain(program.get_arguments())
            .find(|own| own.get_long() == Some(&long));
        let about = flag.map(|own| (own.get_id().clone(), own.get_action().clone()));
        let values = match (value, about) {
            (Value::Switch(false), Some((_, ArgAction::SetTrue))) => continue,
            (Value::Switch(true), Some((_, ArgAction::SetTrue))) | (_, None) => {
                all.push(format!("--{long}").into());
                continue;
            }
            (Value::Switch(_), _) => {
                return Err(SettingsError::new_err(format!(
                    "`{keyword}` takes a value, and not True or False"
                )));
            }
            (_, Some((_, ArgAction::SetTrue))) => {
                return Err(SettingsError::new_err(format!(
                    "`{keyword}` takes True or False"
                )));
            }
            (Value::One(value), _) => vec![value],
            (Value::Several(values), Some((id, ArgAction::Append))) => {
                // A name in a list may have a comma of its own.
                program = program.mut_subcommand(&*name, |own| {
                    own.mut_arg(id, |own| own.value_delimiter(None))
                });
                values
            }
            (Value::Several(values), _) => vec![values.join(",".as_ref())],
        };
        all.extend(
            values
                .into_iter()
                .map(|value| [format!("--{long}").into(), value].join("=".as_ref())),
        );
    }
    all.extend(["--".into()].into_iter().chain(words[1..].iter().cloned()));
    let matches = program.try_get_matches_from(all);
    matches
        .and_then(|own| P::from_arg_matches(&own))
        .map_err(refused)
}

fn refused(error: clap::Error) -> PyErr {
    if error.kind() == ErrorKind::UnknownArgument {
        let named = |kind| error.get(kind).map(|flag| keyworded(&flag.to_string()));
        let hint = named(ContextKind::SuggestedArg).map(|own| format!("; did you mean {own}?"));
        let (keyword, hint) = (
            named(ContextKind::InvalidArg).unwrap_or_default(),
            hint.unwrap_or_default(),
        );
        return PyTypeError::new_err(format!("there is no keyword {keyword}{hint}"));
    }
    // Its first paragraph, without the placeholders of a flag's values.
    let text = error.to_string().replace("'--", "--");
    let words = text
        .split("\n\n")
        .next()
        .unwrap_or_default()
        .split_whitespace()
        .skip(1);
    let words = words.map(|word| match word.rsplit_once('>') {
        Some((_, rest)) if word.starts_with('<') => rest.trim_start_matches('\'').to_owned(),
        _ if word.starts_with("--") => format!(" {}", word.trim_end_matches('\'')),
        _ => format!(" {word}"),
    });
    SettingsError::new_err(keyworded(String::from_iter(words).trim()))
}
