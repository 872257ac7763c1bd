//! The libraries' messages in the terms of a command line.

use refrain_train::Error;

/// The names whose flag is not their last part.
const ALIASES: [(&str, &str); 7] = [
    ("model.kind = segrnn", "--model segrnn"),
    ("labels.weights", "--class-weights"),
    ("output.normalize = false", "--as-written"),
    ("Index::new", "--index"),
    ("Run::profile", "--profile"),
    ("asr::check", "refrain-asr check"),
    ("series::train", "refrain-series"),
];

/// The flag for `section.some_key` or `section.some_key = value`.
fn flag(name: &str) -> Option<String> {
    if let Some((_, flag)) = ALIASES.iter().find(|(own, _)| *own == name) {
        return Some((*flag).to_owned());
    }
    let (setting, value) = name.split_once(" =").unwrap_or((name, ""));
    let is_letter = |own: char| own.is_ascii_lowercase() || own == '_';
    let is_word = |word: &str| !word.is_empty() && word.chars().all(is_letter);
    let (section, key) = setting.split_once('.')?;
    (is_word(section) && is_word(key)).then(|| format!("--{}{value}", key.replace('_', "-")))
}

/// `message` with a flag for each setting that it names in backticks. What it quotes of a user's
/// file stays as it is.
pub fn worded(message: &str) -> String {
    reworded(message, |flag| flag)
}

/// The same with each flag, such as `--per sequence`, as `spell` writes it.
pub fn reworded(message: &str, spell: impl Fn(String) -> String) -> String {
    let (mut done, mut rest) = (String::new(), message);
    while let Some((before, after)) = rest.split_once('`') {
        done += before;
        let is_quoted = done.replace("\\\"", "").matches('"').count() % 2 == 1;
        let named = after.split_once('`').filter(|_| !is_quoted);
        let found = named.and_then(|(name, later)| Some((spell(flag(name)?), later)));
        let (text, later) = found.unwrap_or(("`".into(), after));
        done += &text;
        rest = later;
    }
    done + rest
}

/// What to do about a run folder that is at fault, to follow the error.
pub fn remedy(error: &Error) -> &'static str {
    match error {
        Error::Occupied(_) => "; choose another folder with --out",
        Error::Exists(_) => "; go on with it with --resume, or choose another folder with --out",
        Error::Locked(_) => "; wait for it, or choose another folder with --out",
        Error::NoRun(_) => "; name its folder with --out, or give the data to start one",
        Error::Unfinished(_) => "; finish an epoch with train --resume",
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_become_flags_and_other_text_stays() {
        assert_eq!(
            worded("a ` and `train.batch_size`, `model.per = sequence` or `labels.weights`"),
            "a ` and --batch-size, --per sequence or --class-weights"
        );
        for text in [
            "unknown field `lr`, expected `a` or `b`",
            r#"column "\" `a.csv`" is empty"#,
        ] {
            assert_eq!(worded(text), text);
        }
    }
}
