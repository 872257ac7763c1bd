//! Word vectors in the text formats of GloVe, word2vec and fastText.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use refrain_data::{Lines, Location, TextError, unpacked};

use crate::{Error, Normalizer};

/// The lines that decide how many numbers a vector has, where no count line says.
const PROBED: usize = 50;

/// Some of the vectors of a file.
#[derive(Clone, Debug, Default)]
pub struct Vectors {
    width: usize,
    words: Vec<String>,
    rows: HashMap<String, usize>,
    values: Vec<f32>,
}

fn is_gap(character: char) -> bool {
    character == ' ' || character == '\t'
}

fn fields(line: &str) -> impl DoubleEndedIterator<Item = &str> + Clone {
    line.split(is_gap).filter(|field| !field.is_empty())
}

/// A line's token, which may hold spaces, and the text of its last `width` fields.
fn split(line: &str, width: usize) -> Option<(&str, &str)> {
    let bytes = line.as_bytes();
    let is_last_gap = |&at: &usize| is_gap(bytes[at].into()) && !is_gap(bytes[at + 1].into());
    let mut gaps = (0..bytes.len().saturating_sub(1)).rev().filter(is_last_gap);
    let (token, numbers) = line.split_at(gaps.nth(width - 1)?);
    Some((token.trim_matches(is_gap), numbers))
}

/// The most common count of numbers at the end of a line. A token may look like one too.
fn usual_width(lines: &[(usize, String)]) -> usize {
    let is_number = |field: &&str| field.parse::<f32>().is_ok();
    let count = |line: &str| {
        let numbers = fields(line).rev().take_while(is_number);
        numbers.count().min(fields(line).count() - 1)
    };
    let counts: Vec<usize> = lines.iter().map(|(_, line)| count(line)).collect();
    let votes = |&width: &usize| (counts.iter().filter(|&&own| own == width).count(), width);
    counts.iter().copied().max_by_key(votes).unwrap_or(0)
}

/// The lines that are not blank, with their numbers. word2vec cuts long tokens within a character,
/// so such damage is let through.
fn lines(path: &Path) -> Result<impl Iterator<Item = Result<(usize, String), Error>>, Error> {
    let input = File::open(path).and_then(|file| unpacked(BufReader::new(file)));
    let input = input.map_err(|cause| refrain_data::Error::Io {
        path: path.into(),
        cause,
    })?;
    let lines = (1..).zip(Lines::new(path, input).lossy()).map(|(line, text)| {
        let mut text = text.map_err(|error| match error {
            refrain_data::Error::Text { cause: TextError::ZeroByte(_), .. } => Error::Vector {
                location: Location { path: path.into(), line },
                cause: "this is not text with a vector on each line; save a binary model as text, such as fastText's .vec".into(),
            },
            other => other.into(),
        })?;
        text.truncate(text.trim_end_matches(is_gap).len());
        Ok((line, text))
    });
    Ok(lines.filter(|line| !line.as_ref().is_ok_and(|(_, text)| text.is_empty())))
}

impl Vectors {
    /// Streams a file, plain or gzipped, and keeps its `first` vectors and any that are `wanted`.
    ///
    /// A word counts as the form that `normalizer` folds it to, whose own vector wins if the file
    /// has one.
    pub fn read(
        path: &Path,
        first: usize,
        normalizer: Normalizer,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Self, Error> {
        let mut lines = lines(path)?;
        let mut probed = lines.by_ref().take(PROBED).collect::<Result<Vec<_>, _>>()?;
        let counts = |(_, line): &(usize, String)| -> Option<Vec<usize>> {
            fields(line).map(|field| field.parse().ok()).collect()
        };
        let rest = probed.get(1..).filter(|rest| !rest.is_empty());
        let usual = usual_width(rest.unwrap_or(&probed));
        let width = match probed.first().and_then(counts).as_deref() {
            // With one number a vector, such a line may be a vector itself.
            Some(&[_, declared]) if usual != 1 || declared == 1 => {
                probed.remove(0);
                declared
            }
            _ => usual,
        };
        if width == 0 || probed.is_empty() {
            let cause = "it has no vectors; each line should be a word and then its numbers, with decimal points, and spaces between".into();
            let path = path.to_owned();
            return Err(Error::File { path, cause });
        }

        let mut vectors = Self {
            width,
            ..Self::default()
        };
        let mut borrowed = Vec::new();
        for (index, line) in probed.into_iter().map(Ok).chain(lines).enumerate() {
            let (line, text) = line?;
            let fault = |cause| {
                let path = path.to_owned();
                let location = Location { path, line };
                Error::Vector { location, cause }
            };
            let Some((token, numbers)) = split(&text, width) else {
                let count = fields(&text).count();
                let cause =
                    format!("expected a word and {width} numbers, but the line has {count} fields");
                return Err(fault(cause));
            };
            let word = normalizer.fold(token);
            let row = match vectors.rows.get(&word) {
                Some(&row) if borrowed[row] && word == token => row,
                None if index < first || wanted(&word) => vectors.add(&word),
                _ => continue,
            };
            borrowed.resize(vectors.words.len(), false);
            borrowed[row] = word != token;
            let values = &mut vectors.values[row * width..];
            for (value, field) in values.iter_mut().zip(fields(numbers)) {
                let number = field.parse().ok().filter(|number: &f32| number.is_finite());
                let cause = || {
                    format!("{field:?} is not a finite number, and the last {width} fields must be")
                };
                *value = number.ok_or_else(|| fault(cause()))?;
            }
        }
        Ok(vectors)
    }

    fn add(&mut self, word: &str) -> usize {
        self.rows.insert(word.to_owned(), self.words.len());
        self.words.push(word.to_owned());
        self.values.resize(self.words.len() * self.width, 0.0);
        self.words.len() - 1
    }

    /// The numbers in a vector.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The words that were kept, in the file's order.
    pub fn words(&self) -> &[String] {
        &self.words
    }

    /// The vector of `word`.
    pub fn get(&self, word: &str) -> Option<&[f32]> {
        Some(&self.values[self.rows.get(word)? * self.width..][..self.width])
    }

    /// The root mean square of all values: the scale for a random vector to stand among them.
    pub fn scale(&self) -> f64 {
        let squares = self.values.iter().map(|&value| f64::from(value).powi(2));
        (squares.sum::<f64>() / self.values.len().max(1) as f64).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn read(bytes: impl AsRef<[u8]>, first: usize) -> Result<Vectors, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Vectors::read(file.path(), first, Normalizer::Unicode, |word| {
            word == "rare"
        })
        .map_err(|error| error.to_string())
    }

    fn gzipped(text: &str) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn the_last_fields_are_the_vector_in_every_form_of_the_file() {
        let plain = "route 66 1 2\n. . . 3 4\n\u{a0} 5 6\na\u{a0}b 7 8\n2008 9 1e1\nStraße -1 -2\n";
        let counted = format!("6 2\n{}", plain.replace('\n', " \n"));
        let windows = format!("\u{feff}{}\r\n", counted.replace('\n', "\r\n"));
        for bytes in [
            plain.into(),
            gzipped(&counted),
            counted.into_bytes(),
            windows.into_bytes(),
            plain.replace('\n', "\r").into_bytes(),
        ] {
            let vectors = read(bytes, 9).unwrap();
            assert_eq!(
                vectors.words(),
                ["route 66", ". . .", " ", "a b", "2008", "strasse"]
            );
            assert_eq!(
                vectors.values,
                [1., 2., 3., 4., 5., 6., 7., 8., 9., 10., -1., -2.]
            );
        }
    }

    #[test]
    fn the_first_and_the_wanted_are_kept_and_lower_case_wins() {
        let vectors = read(
            b"\xEF\xBB\xBFThe 1 1\nof\xC3 2 2\nskipped 3 3\nthe 4 4\nTHE 5 5\nRare 6 6\n",
            2,
        )
        .unwrap();
        assert_eq!(vectors.words(), ["the", "of\u{FFFD}", "rare"]);
        assert_eq!(
            (vectors.get("the"), vectors.get("rare")),
            (Some(&[4.0; 2][..]), Some(&[6.0; 2][..]))
        );
    }

    #[test]
    fn faults_name_their_line() {
        let whole = gzipped(&"word 0.25 0.5\n".repeat(99));
        for (bytes, cause) in [
            (
                &b"a 1 2\nb 1 2\nc 1\n"[..],
                "line 3: expected a word and 2 numbers",
            ),
            (
                b"a 1 2\nb 1 2\nc 1 nan\nd 1 2",
                "line 3: \"nan\" is not a finite number",
            ),
            (b"2 3\nab \x00\x00\x80\x3f", "line 2: this is not text"),
            (b"a,0.1,0.2\n", "it has no vectors"),
            (b"", "it has no vectors"),
            (b"PK\x03\x04", "zip archive"),
            (&whole[..whole.len() - 9], "incomplete"),
        ] {
            let message = read(bytes, 9).unwrap_err();
            assert!(message.contains(cause), "{message}");
        }
    }
}
