//! Estimating an n-gram model with interpolated, modified Kneser-Ney smoothing.

use std::collections::BTreeMap;
use std::io::{Result, Write};

use crate::ngrams::{END, START, UNKNOWN, known};

/// For counts of one, two and more, where there is too little text to estimate them.
const PLAIN_DISCOUNTS: [f64; 3] = [0.5, 1.0, 1.5];

#[derive(Clone, Copy, Default)]
struct Gram {
    /// Its occurrences if nothing longer can end in it, and else the different words before it.
    count: usize,
    probability: f64,
    /// What it leaves to shorter contexts, if it is one itself.
    rest: Option<f64>,
}

type Grams<'a> = BTreeMap<&'a [&'a str], Gram>;

/// Writes an ARPA model of n-grams up to `order`, or as long as the sentences have. Words are
/// separated by white space. Returns the number of n-grams of each order.
pub fn write_arpa(
    sentences: &[impl AsRef<str>],
    order: usize,
    output: &mut dyn Write,
) -> Result<Vec<usize>> {
    let marked = sentences.iter().map(|sentence| {
        let words = sentence.as_ref().split_whitespace();
        let words = words.filter(|word| ![START, END].contains(word)).map(known);
        Vec::from_iter([START].into_iter().chain(words).chain([END]))
    });
    let sentences: Vec<Vec<&str>> = marked.collect();
    let longest = sentences.iter().map(Vec::len).max().unwrap_or(0);
    let order = order.min(longest).max(1);
    let mut orders = count(&sentences, order);
    for length in 0..order {
        let (shorter, own) = orders.split_at_mut(length);
        smooth(&mut own[0], shorter.last_mut());
    }

    writeln!(output, "\\data\\")?;
    for (length, grams) in (1..).zip(&orders) {
        writeln!(output, "ngram {length}={}", grams.len())?;
    }
    for (length, grams) in (1..).zip(&orders) {
        writeln!(output, "\n\\{length}-grams:")?;
        for (words, gram) in grams {
            let score = gram.probability.log10().max(-99.0);
            write!(output, "{score:.6}\t{}", words.join(" "))?;
            if let Some(rest) = gram.rest {
                write!(output, "\t{:.6}", rest.log10())?;
            }
            writeln!(output)?;
        }
    }
    writeln!(output, "\n\\end\\")?;
    Ok(orders.iter().map(BTreeMap::len).collect())
}

fn count<'a>(sentences: &'a [Vec<&'a str>], order: usize) -> Vec<Grams<'a>> {
    let mut orders = vec![Grams::new(); order];
    for sentence in sentences {
        for end in 2..=sentence.len() {
            let words = &sentence[end.saturating_sub(order)..end];
            orders[words.len() - 1].entry(words).or_default().count += 1;
        }
    }
    for length in (1..order).rev() {
        let (shorter, longer) = orders.split_at_mut(length);
        for words in longer[0].keys() {
            shorter[length - 1].entry(&words[1..]).or_default().count += 1;
        }
    }
    for mark in [&[START], &[END], &[UNKNOWN]] {
        orders[0].entry(mark).or_default();
    }
    orders
}

/// Chen and Goodman's estimate, from how many n-grams come one to four times.
fn discounts(grams: &Grams) -> [f64; 3] {
    let having =
        [1, 2, 3, 4].map(|count| grams.values().filter(|gram| gram.count == count).count() as f64);
    let ratio = having[0] / (having[0] + 2.0 * having[1]);
    let discounts = [1, 2, 3]
        .map(|count| count as f64 - (count + 1) as f64 * ratio * having[count] / having[count - 1]);
    let is_sound = |(count, discount): (u8, f64)| discount > 0.0 && discount < f64::from(count);
    let sound = (1..).zip(discounts).all(is_sound);
    if sound { discounts } else { PLAIN_DISCOUNTS }
}

fn smooth<'a>(grams: &mut Grams<'a>, mut shorter: Option<&mut Grams<'a>>) {
    let (discounts, uniform) = (discounts(grams), 1.0 / (grams.len() as f64 - 1.0));
    let discount = |gram: &Gram| match gram.count {
        0 => 0.0,
        count => discounts[count.min(3) - 1],
    };
    let context = |words: &'a [&'a str]| &words[..words.len() - 1];
    let mut grams = Vec::from_iter(grams.iter_mut().filter(|(words, _)| **words != [START]));
    for followers in grams.chunk_by_mut(|(left, _), (right, _)| context(left) == context(right)) {
        let total: f64 = followers.iter().map(|(_, gram)| gram.count as f64).sum();
        let discounted: f64 = followers.iter().map(|(_, gram)| discount(gram)).sum();
        let rest = if total > 0.0 { discounted / total } else { 1.0 };
        for (words, gram) in followers.iter_mut() {
            let shorter = shorter.as_ref();
            let below = shorter.map_or(uniform, |shorter| shorter[&words[1..]].probability);
            gram.probability = (gram.count as f64 - discount(gram)) / total.max(1.0) + rest * below;
        }
        let words = context(followers[0].0);
        if let Some(context) = shorter.as_mut().and_then(|shorter| shorter.get_mut(words)) {
            context.rest = Some(rest);
        }
    }
}
