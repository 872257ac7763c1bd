//! Words as SubRip or WebVTT subtitles.

use std::io::{Result, Write};

use refrain_recipes_asr::TimedWord;

/// A cue ends at a pause, or before it has too many characters or seconds.
const PAUSE_SECONDS: f64 = 0.7;
const MOST_CHARACTERS: usize = 42;
const MOST_SECONDS: f64 = 6.0;
/// It stays so long after its last word, unless the next begins.
const LINGER_SECONDS: f64 = 0.6;

/// `words` are in order of time.
pub fn write(output: &mut impl Write, words: &[TimedWord], is_vtt: bool) -> Result<()> {
    let mut cues: Vec<(f64, f64, String)> = Vec::new();
    for word in words {
        match cues.last_mut() {
            Some((start, end, text))
                if word.start - *end < PAUSE_SECONDS
                    && word.end - *start <= MOST_SECONDS
                    && text.chars().chain(word.word.chars()).count() < MOST_CHARACTERS =>
            {
                *end = word.end.max(*end);
                *text += &format!(" {}", word.word);
            }
            _ => cues.push((word.start, word.end, word.word.clone())),
        }
    }
    let time = |seconds: f64| {
        let (all, mark) = (
            (seconds * 1000.0).round() as u64,
            if is_vtt { '.' } else { ',' },
        );
        let (hours, minutes) = (all / 3_600_000, all / 60_000 % 60);
        format!(
            "{hours:02}:{minutes:02}:{:02}{mark}{:03}",
            all / 1000 % 60,
            all % 1000
        )
    };
    if is_vtt {
        writeln!(output, "WEBVTT\n")?;
    }
    for (index, (start, end, text)) in cues.iter().enumerate() {
        let next = cues.get(index + 1).map_or(f64::MAX, |own| own.0.max(*end));
        // SubRip has no escapes, and players take brackets for markup.
        let text = match is_vtt {
            true => text
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;"),
            false => text.replace('<', "‹").replace('>', "›").replace('{', "❴"),
        };
        let (start, end) = (time(*start), time(next.min(end + LINGER_SECONDS)));
        writeln!(output, "{}\n{start} --> {end}\n{text}\n", index + 1)?;
    }
    Ok(())
}
