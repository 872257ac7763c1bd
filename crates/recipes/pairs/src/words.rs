//! The questions that share rare tokens with a query: the cosine of their TF-IDF sets.

/// The most questions that have a rare token.
const RARE: usize = 1000;

/// For each token, the questions that have it.
pub(crate) struct WordIndex {
    questions: Vec<Vec<u32>>,
    norms: Vec<f32>,
}

fn distinct(ids: &[u32]) -> impl Iterator<Item = usize> {
    let is_first = |(place, id): &(usize, &u32)| !ids[..*place].contains(id);
    let firsts = ids.iter().enumerate().filter(is_first);
    firsts.map(|(_, &id)| id as usize)
}

/// The indices of the `count` highest of `scores`. Of equal ones, the first win.
pub(crate) fn highest(
    scores: impl Iterator<Item = (usize, f32)>,
    count: usize,
) -> impl Iterator<Item = usize> {
    let (mut kept, mut least) = (Vec::new(), f32::NEG_INFINITY);
    let cut = |kept: &mut Vec<(usize, f32)>| {
        kept.sort_by(|a, b| b.1.total_cmp(&a.1));
        kept.truncate(count);
    };
    for (index, score) in scores {
        if score > least {
            kept.push((index, score));
            if kept.len() / 2 >= count {
                cut(&mut kept);
                least = kept[count - 1].1;
            }
        }
    }
    cut(&mut kept);
    kept.into_iter().map(|(index, _)| index)
}

impl WordIndex {
    pub fn new(all: &[impl AsRef<[u32]>]) -> Self {
        let last = all.iter().flat_map(AsRef::as_ref).max();
        let tokens = last.map_or(0, |&last| last as usize + 1);
        let mut index = Self {
            questions: vec![Vec::new(); tokens],
            norms: vec![0.0; all.len()],
        };
        for (question, ids) in (0..).zip(all) {
            distinct(ids.as_ref()).for_each(|id| index.questions[id].push(question));
        }
        index.norms = index.sums(0..tokens).into_iter().map(f32::sqrt).collect();
        index
    }

    /// For each question, the squared weights of those `tokens` that it has.
    fn sums(&self, tokens: impl Iterator<Item = usize>) -> Vec<f32> {
        let mut sums = vec![0.0; self.norms.len()];
        for questions in tokens.filter_map(|id| self.questions.get(id)) {
            let weight = self.weight(questions);
            for &question in questions {
                sums[question as usize] += weight;
            }
        }
        sums
    }

    /// The `count` most similar to `query` by its rare tokens alone, in time that does not grow with the list.
    pub fn rarely_alike(&self, query: &[u32], count: usize) -> Vec<usize> {
        let mut found = Vec::new();
        let all = distinct(query).filter_map(|id| self.questions.get(id));
        for questions in all.filter(|own| own.len() <= RARE) {
            let weight = self.weight(questions);
            found.extend(questions.iter().map(|&own| (own as usize, weight)));
        }
        found.sort_by_key(|own| own.0);
        let total = |own: &[(usize, f32)]| {
            let sum: f32 = own.iter().map(|own| own.1).sum();
            (own[0].0, sum / self.norms[own[0].0])
        };
        highest(found.chunk_by(|a, b| a.0 == b.0).map(total), count).collect()
    }

    fn weight(&self, questions: &[u32]) -> f32 {
        let rarity = self.norms.len() as f32 / questions.len() as f32;
        rarity.ln_1p().powi(2)
    }

    /// The common factor in the [`similarities`](Self::similarities) to one of its own questions.
    pub fn norm(&self, question: usize) -> f32 {
        self.norms[question]
    }

    /// Each question that shares a token with `query`, with its cosine up to a common factor.
    pub fn similarities(&self, query: &[u32]) -> impl Iterator<Item = (usize, f32)> {
        let sums = self.sums(distinct(query));
        let sums = sums.into_iter().zip(&self.norms).enumerate();
        sums.filter(|(_, (sum, _))| *sum > 0.0)
            .map(|(question, (sum, norm))| (question, sum / norm))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_scores_come_first_and_ties_keep_their_order() {
        let scores = [1.0, 5.0, 3.0, f32::NAN, 3.0, 0.0, 2.0, 3.0, 4.0, 3.0];
        assert!(highest(scores.into_iter().enumerate(), 3).eq([1, 8, 2]));
        assert_eq!(highest(scores.into_iter().enumerate(), 99).count(), 9);
    }

    #[test]
    fn a_rare_token_counts_for_more_than_a_common_one() {
        let index = WordIndex::new(&[vec![1, 2], vec![3, 7, 7], vec![], vec![1, 3], vec![1, 2]]);
        assert!(highest(index.similarities(&[1, 7, 99]), 9).eq([1, 0, 3, 4]));
    }
}
