//! The words that this program was called with, and commands that the user may copy.

use std::ffi::OsString;
use std::path::Path;
use std::sync::OnceLock;

static ARGUMENTS: OnceLock<Vec<OsString>> = OnceLock::new();

/// Where an interpreter runs the program, the process has other ones.
pub(crate) fn set_arguments(arguments: Vec<OsString>) {
    ARGUMENTS.get_or_init(|| arguments);
}

pub(crate) fn arguments() -> &'static [OsString] {
    ARGUMENTS.get_or_init(|| std::env::args_os().collect())
}

/// This program's command, with the flags that resume the run in `folder`.
pub(crate) fn resuming(folder: &Path) -> String {
    let mut words = Vec::from_iter(
        arguments()
            .iter()
            .map(|word| quoted(&word.to_string_lossy())),
    );
    let end = words.iter().take_while(|word| *word != "--").count();
    let has = |flag| {
        let mut given = words[..end].iter();
        given.any(|word| word.trim_start_matches('\'').split('=').next() == Some(flag))
    };
    let out = (!has("--out")).then(|| format!("--out {}", shell_word(folder)));
    let resume = (!has("--resume")).then(|| "--resume".to_owned());
    words.splice(end..end, out.into_iter().chain(resume));
    words.join(" ")
}

/// `path` as one word of a POSIX shell command that the user may copy.
pub fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let folder = if text.starts_with('-') { "./" } else { "" };
    quoted(&format!("{folder}{text}"))
}

fn quoted(text: &str) -> String {
    let is_plain = |character: char| character.is_alphanumeric() || "/._-".contains(character);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_quoted_only_where_a_shell_needs_it() {
        let word = |path| shell_word(Path::new(path));
        assert_eq!(word("runs/é-1"), "runs/é-1");
        assert_eq!(word("-x"), "./-x");
        assert_eq!(word("it's $(here)"), r"'it'\''s $(here)'");
    }
}
