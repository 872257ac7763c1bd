//! The applications' errors and messages in Python's terms.

use pyo3::exceptions::PyOSError;
use pyo3::{PyErr, import_exception};
use refrain_cli::{innermost, remedy, reworded};
use refrain_recipes::Error;

import_exception!(refrain, DataError);
import_exception!(refrain, ModelError);
import_exception!(refrain, RunError);
import_exception!(refrain, SettingsError);

/// `message` with a keyword for each setting or flag. What it quotes of a user's data stays.
pub fn keyworded(message: &str) -> String {
    let spell = |flag: String| match flag.strip_prefix("--").map(|own| own.split_once(' ')) {
        Some(Some((name, value))) if value.parse::<f64>().is_ok() => {
            format!("{}={value}", name.replace('-', "_"))
        }
        Some(Some((name, value))) => format!("{}={value:?}", name.replace('-', "_")),
        Some(None) => flag,
        None => flag.replace(['-', ' '], "."),
    };
    let (message, mut done) = (reworded(message, spell), String::new());
    let mut parts = message.split("--");
    done.extend(parts.next());
    for part in parts {
        let is_quoted = done.replace("\\\"", "").matches('"').count() % 2 == 1;
        let is_word = done
            .chars()
            .last()
            .is_none_or(|own| own == ' ' || own == '(');
        let rest = part.trim_start_matches(|own: char| own.is_ascii_lowercase() || own == '-');
        done += &match &part[..part.len() - rest.len()] {
            name if name.is_empty() || is_quoted || !is_word => format!("--{part}"),
            name => format!("`{}`{rest}", name.replace('-', "_")),
        };
    }
    done
}

/// The exception for what is at fault.
pub fn raised(error: anyhow::Error) -> PyErr {
    use refrain_train::Error as Training;
    let error = innermost(error);
    let message = keyworded(&format!(
        "{error:#}{}",
        error.downcast_ref().map_or("", remedy)
    ));
    let is_of_data = error.is::<refrain_data::Error>()
        || error.is::<refrain_audio::Error>()
        || error.is::<refrain_text::files::Error>();
    match (error.downcast_ref(), error.downcast_ref()) {
        (Some(Error::Settings(_)), _) | (_, Some(Training::Settings(_))) => {
            SettingsError::new_err(message)
        }
        (Some(Error::Model(_)), _) | (_, Some(Training::Store(_))) => ModelError::new_err(message),
        (Some(Error::Data(_)), _) | (_, Some(Training::Data(_))) => DataError::new_err(message),
        (Some(_), _) | (_, Some(_)) => RunError::new_err(message),
        _ if is_of_data => DataError::new_err(message),
        _ if error.is::<std::io::Error>() => PyOSError::new_err(message),
        _ => SettingsError::new_err(message),
    }
}
