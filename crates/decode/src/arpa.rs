//! Reading the ARPA format.

use crate::{Error, LanguageModel};

#[derive(Default)]
struct Reader {
    /// The n-grams of each order that the header declares. It is `None` before the header.
    declared: Option<Vec<usize>>,
    model: Option<LanguageModel>,
    order: usize,
    found: usize,
}

impl LanguageModel {
    /// Reads the lines of an ARPA file. Anything before its header is a comment.
    pub fn from_arpa(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        let (mut reader, mut line) = (Reader::default(), 0);
        for content in lines {
            line += 1;
            let taken = reader.take(content.as_ref().trim_ascii());
            if let Some(model) = taken.map_err(|cause| Error::Arpa { line, cause })? {
                return Ok(model);
            }
        }
        let cause = match reader.declared {
            Some(_) => "the file is cut short: it ends without \\end\\",
            None => "the file ends without a \\data\\ line, so it is not an ARPA model",
        };
        let (line, cause) = (line.max(1), cause.into());
        Err(Error::Arpa { line, cause })
    }
}

impl Reader {
    /// Returns the model at its last line.
    fn take(&mut self, line: &str) -> Result<Option<LanguageModel>, String> {
        let Some(declared) = &mut self.declared else {
            if let Some(kind @ ("iARPA" | "qARPA")) = line.split_ascii_whitespace().next() {
                return Err(format!(
                    "it is IRSTLM's {kind}, whose numbers are not ARPA's; write an ARPA model with IRSTLM's compile-lm"
                ));
            }
            self.declared = (line == "\\data\\").then(Vec::new);
            return Ok(None);
        };
        if line.starts_with('\\') {
            let (order, found) = (self.order, self.found);
            let count = order.checked_sub(1).map(|index| declared[index]);
            if let Some(count) = count.filter(|&count| count != found) {
                return Err(format!(
                    "there are {found} {order}-grams, but the header declares {count}"
                ));
            }
            let is_last = order == declared.len();
            let expected = match is_last {
                true => "\\end\\".into(),
                false => format!("\\{}-grams:", order + 1),
            };
            if line != expected || declared.is_empty() {
                return Err(format!("{line} does not follow from the header's counts"));
            }
            (self.order, self.found) = (self.order + 1, 0);
            self.model
                .get_or_insert_with(|| LanguageModel::empty(declared.len()));
            return Ok(self.model.take_if(|_| is_last));
        }
        match &mut self.model {
            _ if line.is_empty() => {}
            None => {
                let order = declared.len() + 1;
                let line = String::from_iter(line.split_whitespace());
                let count = line.strip_prefix(&format!("ngram{order}="));
                let count = count.and_then(|count| count.parse().ok());
                declared.push(count.ok_or_else(|| format!("expected ngram {order}=COUNT"))?);
            }
            Some(model) => {
                add(model, self.order, line)?;
                self.found += 1;
            }
        }
        Ok(None)
    }
}

fn add(model: &mut LanguageModel, order: usize, line: &str) -> Result<(), String> {
    let fields: Vec<&str> = line.split_ascii_whitespace().collect();
    let number = |text: &&str| {
        let number: f32 = text.parse().ok()?;
        (number < f32::INFINITY).then(|| number.max(-99.0))
    };
    let fits = (order + 1..=order + 2).contains(&fields.len());
    let score = fields.first().and_then(number).filter(|_| fits);
    let Some((score, back_off)) = score.zip(fields.get(order + 1).map_or(Some(0.0), number)) else {
        return Err(format!(
            "expected a logarithm, a {order}-gram and perhaps another logarithm, but found {line:?}"
        ));
    };
    match model.add(&fields[1..=order], [score, back_off]) {
        Some(word) => Err(format!("{word:?} is not among the 1-grams")),
        None => Ok(()),
    }
}
