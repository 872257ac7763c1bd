//! Which columns hold the texts, the label and the id.

use refrain_data::Header;

use super::Error;

/// Two texts are a stem with each of two endings, joined directly or by `_`, `-` or a space.
const STEMS: [&str; 10] = [
    "question", "sentence", "text", "q", "s", "sent", "query", "title", "ticket", "string",
];
const ENDINGS: [[&str; 2]; 3] = [["1", "2"], ["a", "b"], ["left", "right"]];
const OTHER_PAIRS: [[&str; 2]; 2] = [["left", "right"], ["#1 string", "#2 string"]];

// Each list is in order of preference.
const LABEL: &[&str] = &[
    "is_duplicate",
    "isduplicate",
    "duplicate",
    "label",
    "labels",
    "is_dup",
    "gold_label",
    "is_paraphrase",
    "paraphrase",
    "is_match",
    "match",
    "same",
    "target",
    "class",
    "quality",
    "y",
    "relatedness_score",
    "similarity_score",
    "score",
    "relatedness",
    "similarity",
    "entailment_judgment",
];
pub(super) const PAIR_ID: &[&str] = &[
    "id", "test_id", "pair_id", "pairid", "row_id", "idx", "index", "guid",
];
pub(super) const QUESTION_ID: &[&str] = &[
    "id",
    "qid",
    "question_id",
    "ticket_id",
    "issue_id",
    "key",
    "number",
    "row_id",
    "idx",
    "index",
    "guid",
];
const SIDE_IDS: [&[&str]; 2] = [
    &["qid1", "qid_1", "id1", "id_1", "question1_id", "#1 id"],
    &["qid2", "qid_2", "id2", "id_2", "question2_id", "#2 id"],
];
const TEXT: &[&str] = &[
    "question",
    "questions",
    "question_text",
    "text",
    "title",
    "subject",
    "query",
    "sentence",
    "summary",
    "message",
    "body",
    "description",
    "content",
];

/// The names of a pair file's columns: LEFT, RIGHT and perhaps LABEL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Columns<'a> {
    /// Names that the file must have. The label's is looked for only when labels are read.
    Given(&'a [String]),
    /// Names to use if the file has them, before the usual ones. There may be none.
    Preferred(&'a [String]),
}

impl Columns<'_> {
    /// The names that tell a pair file's header from notes above it.
    pub(super) fn expected(self) -> Vec<String> {
        let (Self::Given(names) | Self::Preferred(names)) = self;
        let others = LABEL.iter().chain(PAIR_ID).map(|name| name.to_string());
        let given = names.iter().cloned();
        given.chain(usual_pairs().flatten()).chain(others).collect()
    }

    pub(super) fn texts(self, header: &Header) -> Result<[usize; 2], Error> {
        if let Self::Given(names) = self {
            if let [left, right] | [left, right, _] = names {
                let texts = [header.column(&[left])?, header.column(&[right])?];
                if texts[0] != texts[1] {
                    return Ok(texts);
                }
            }
            return Err(Error::Columns(names.to_vec()));
        }
        if let Self::Preferred([left, right, ..]) = self
            && let Some(texts) = find_both(header, [&[left], &[right]])?
        {
            return Ok(texts);
        }
        pair(header)?.ok_or_else(|| Error::NoPairColumns {
            location: header.location().clone(),
            found: header.columns().to_vec(),
        })
    }

    pub(super) fn label(self, header: &Header, texts: [usize; 2]) -> Result<usize, Error> {
        let names = match self {
            Self::Given(names @ [_, _, label]) => {
                let label = Some(header.column(&[label])?).filter(|label| !texts.contains(label));
                return label.ok_or_else(|| Error::Columns(names.to_vec()));
            }
            Self::Preferred([_, _, label]) => [&[label.as_str()], LABEL].concat(),
            _ => LABEL.to_vec(),
        };
        find_free(header, &names, &texts)?.ok_or_else(|| Error::NoLabelColumn {
            location: header.location().clone(),
            found: header.columns().to_vec(),
        })
    }
}

/// The names that tell a question file's header from notes above it.
pub(super) fn expected_for_questions(column: Option<&str>) -> Vec<String> {
    let single = column.iter().chain(TEXT).chain(QUESTION_ID);
    let single = single.map(|name| name.to_string());
    single.chain(usual_pairs().flatten()).collect()
}

pub(super) fn pair(header: &Header) -> Result<Option<[usize; 2]>, Error> {
    let find = |[left, right]: [String; 2]| find_both(header, [&[&left], &[&right]]).transpose();
    usual_pairs().find_map(find).transpose()
}

pub(super) fn text(header: &Header) -> Result<Option<usize>, Error> {
    find_free(header, TEXT, &[])
}

/// Whether each of a header's columns is one of the `texts` or an id.
pub(super) fn has_only(header: &Header, texts: [usize; 2]) -> Result<bool, Error> {
    let ids = side_ids(header)?.map_or(0, |both| both.len());
    Ok(header.columns().len() == 2 + ids + usize::from(id(header, PAIR_ID, &texts)?.is_some()))
}

pub(super) fn side_ids(header: &Header) -> Result<Option<[usize; 2]>, Error> {
    find_both(header, SIDE_IDS)
}

pub(super) fn id(header: &Header, names: &[&str], taken: &[usize]) -> Result<Option<usize>, Error> {
    // pandas leaves its index column unnamed, and names it so on reading it back.
    let first = header.columns().first();
    let index = first.is_some_and(|name| matches!(name.as_str(), "" | "Unnamed: 0"));
    Ok(find_free(header, names, taken)?.or((index && !taken.contains(&0)).then_some(0)))
}

fn usual_pairs() -> impl Iterator<Item = [String; 2]> {
    let joined = |stem| {
        ENDINGS.into_iter().flat_map(move |endings| {
            ["", "_"].map(|joint| endings.map(|ending| format!("{stem}{joint}{ending}")))
        })
    };
    let others = OTHER_PAIRS.map(|names| names.map(String::from));
    STEMS.into_iter().flat_map(joined).chain(others)
}

fn find_both(header: &Header, [left, right]: [&[&str]; 2]) -> Result<Option<[usize; 2]>, Error> {
    let Some(left) = header.find_column(left)? else {
        return Ok(None);
    };
    Ok(find_free(header, right, &[left])?.map(|right| [left, right]))
}

/// The column of the first of `names` that the header has, other than those `taken`.
fn find_free(header: &Header, names: &[&str], taken: &[usize]) -> Result<Option<usize>, Error> {
    for name in names {
        if let Some(column) = header.find_column(&[name])?
            && !taken.contains(&column)
        {
            return Ok(Some(column));
        }
    }
    Ok(None)
}
