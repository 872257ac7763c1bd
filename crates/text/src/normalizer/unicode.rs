//! Tokens for any script, in the forms that GloVe's vocabulary has for English.

use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

const WHOLE: [(&str, &str); 6] = [
    ("can't", "can not"),
    ("cannot", "can not"),
    ("won't", "will not"),
    ("shan't", "shall not"),
    ("ain't", "is not"),
    ("let's", "let us"),
];
const ENDINGS: [(&str, &str); 7] = [
    ("n't", "not"),
    ("'re", "are"),
    ("'ve", "have"),
    ("'ll", "will"),
    ("'d", "would"),
    ("'m", "am"),
    ("'s", "'s"),
];
/// After these, `'s` is a verb. After other words it is more often a possessive.
const SUBJECTS: [&str; 12] = [
    "what", "who", "where", "when", "why", "how", "it", "he", "she", "that", "there", "here",
];
/// A word has no more contractions than `shouldn't've` has.
const MOST_ENDINGS: usize = 2;

pub(super) fn normalize(text: &str) -> String {
    let (folded, mut tokens) = (fold(text), String::with_capacity(text.len() + 16));
    let (mut segments, mut previous) = (folded.split_word_bounds().peekable(), "");
    while let Some(segment) = segments.next() {
        let is_initial = |part: &str| matches!(part.as_bytes(), [b'a'..=b'z']);
        if segment.len() > 1 && segment.split('.').all(is_initial) {
            segments.next_if_eq(&".");
            push(&mut tokens, segment);
            tokens.push('.');
        } else if segment.starts_with(char::is_alphabetic) {
            // Unicode joins words across these marks, but in a question a space is missing.
            for part in segment.split_inclusive(['.', ':']) {
                let word = part.trim_end_matches(['.', ':']);
                push_word(&mut tokens, word, MOST_ENDINGS);
                push(&mut tokens, &part[word.len()..]);
            }
        } else if segment == "'"
            && previous.ends_with(char::is_numeric)
            && segments.next_if_eq(&"s").is_some()
        {
            push(&mut tokens, "'s");
        } else {
            push_word(&mut tokens, segment.trim(), MOST_ENDINGS);
        }
        previous = segment;
    }
    tokens
}

pub(super) fn fold(text: &str) -> String {
    if text.is_ascii() {
        let lower = text.to_ascii_lowercase();
        return lower.replace(char::is_control, " ").replace('`', "'");
    }
    // NFKC would turn an accent that stands for an apostrophe into a space and a mark.
    let plain = text.chars().filter_map(|character| match character {
        '‘' | '’' | '‚' | '‛' | '′' | '´' | '`' | 'ʼ' => Some('\''),
        '“' | '”' | '„' | '‟' | '″' | '«' | '»' => Some('"'),
        '‐'..='―' | '−' => Some('-'),
        '\u{AD}' | '\u{200E}' | '\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2060}' | '\u{FEFF}' => {
            None
        }
        '\u{200B}' => Some(' '),
        _ if character.is_control() => Some(' '),
        _ => Some(character),
    });
    let lower: String = plain.nfkc().flat_map(char::to_lowercase).collect();
    let lower = lower.replace('ß', "ss").replace('ς', "σ");
    lower.replace("i\u{307}", "i")
}

fn push(tokens: &mut String, token: &str) {
    if !(tokens.is_empty() || token.is_empty()) {
        tokens.push(' ');
    }
    tokens.push_str(token);
}

fn push_word(tokens: &mut String, word: &str, endings: usize) {
    if let Some((_, expanded)) = WHOLE.iter().find(|(short, _)| *short == word) {
        return push(tokens, expanded);
    }
    let split = |(short, long): &(&str, &'static str)| Some((word.strip_suffix(short)?, *long));
    match ENDINGS.iter().filter(|_| endings > 0).find_map(split) {
        Some((stem, ending)) => {
            push_word(tokens, stem, endings - 1);
            let is_verb = ending == "'s" && SUBJECTS.contains(&stem);
            push(tokens, if is_verb { "is" } else { ending });
        }
        None => push(tokens, word),
    }
}
