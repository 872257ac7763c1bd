//! Siamese models from PyTorch.

use std::path::Path;

use candle_core::Tensor;
use refrain_models::{Siamese, SiameseConfig, SiameseKind};
use refrain_recipes_core::{ForeignWeights, Result, ensure_settings, fault};
use refrain_text::Tokenizer;
use refrain_train::{Overrides, Progress};

use crate::Settings;
use crate::description::{BaselineRules, Description};

/// How vocabularies write the word that stands for all others.
const UNKNOWN: [&str; 4] = ["<unk>", "[unk]", "_unk", "<oov>"];

pub(crate) fn sizes(foreign: &ForeignWeights) -> Overrides {
    let mut sizes = foreign.sizes();
    let size = |name: &str, axis| foreign.size(name, axis).map(|size| size as i64);
    let embedding = size(Siamese::EMBEDDING, 1);
    let kind = match foreign.is_bidirectional() {
        false => "concat",
        true if size("lstm.weight_ih_l0", 1) == embedding => "pooled",
        true => "aligned",
    };
    let count =
        |name: fn(i64) -> String| (1..).find(|&index| !foreign.weights.contains_key(&name(index)));
    sizes.set("model", "kind", Some(kind));
    sizes.set("model", "embedding", embedding);
    let tokens = || {
        let joined = size("fc1.0.weight", 1)? / (2 * size("lstm.weight_hh_l0", 1)?);
        Some(joined - 2 * count(|layer| format!("lstm.weight_hh_l{layer}"))?)
    };
    let tokens = tokens().filter(|&tokens| kind == "concat" && tokens > 0);
    sizes.set("model", "max_tokens", tokens);
    sizes
}

pub(crate) fn plain_settings(given: &Settings) -> Settings {
    let mut settings = Settings {
        model: SiameseConfig::of(SiameseKind::Pooled),
        ..Settings::default()
    };
    settings.model.both_orders = false;
    settings.text.normalizer = given.usual_normalizer();
    settings
}

pub(crate) fn describe(
    settings: &Settings,
    foreign: &mut ForeignWeights,
    folder: &Path,
    progress: &dyn Progress,
) -> Result<Description> {
    settings.validate()?;
    let Settings { import, text, .. } = settings;
    let rows = foreign.needed(Siamese::EMBEDDING, 0)?;
    let (tokenizer, known, unknown) = vocabulary(settings, folder, rows)?;
    let unknown = import.unknown.or(unknown).unwrap_or_else(|| {
            progress.warn("no row is known to stand for unknown words, so they get that of padding; import.unknown gives another");
            import.padding
        });
    ensure_settings!(
        import.padding.max(unknown) < rows,
        "import.padding and import.unknown must be rows of the embedding, from 0 to {}",
        rows - 1
    );
    let unknowns = std::iter::repeat_n(unknown, tokenizer.rows() - known.len() - 1);
    let order = [import.padding].into_iter().chain(unknowns).chain(known);
    let order = Vec::from_iter(order.map(|row| row as u32));
    let weights = foreign.weights.iter_mut();
    for (name, table) in weights.filter(|(name, _)| name.ends_with(Siamese::EMBEDDING)) {
        ensure_settings!(
            table.dims().first() == Some(&rows),
            "{name} has other rows than the first embedding"
        );
        *table = table.index_select(&Tensor::new(&order[..], table.device())?, 0)?;
    }
    Ok(Description {
        tokenizer,
        network: settings.model,
        columns: text.columns.clone(),
        threshold: 0.5,
        search_threshold: None,
        baselines: BaselineRules {
            majority: false,
            overlap_threshold: 0.5,
        },
        imported: true,
        labels: Default::default(),
        encoder: None,
        wording: None,
    })
}

/// The tokenizer of an embedding of so many `rows`, the row of each token that it knows, and that
/// of unknown ones if its word tells.
fn vocabulary(
    settings: &Settings,
    folder: &Path,
    rows: usize,
) -> Result<(Tokenizer, Vec<usize>, Option<usize>)> {
    let normalizer = settings.text.normalizer;
    let (path, tokenizer, words) = match (&settings.import.vocabulary, &settings.files.tokenizer) {
        (Some(path), None) if !path.as_os_str().is_empty() => {
            let path = folder.join(path);
            let text = refrain_data::read_text(&path)?;
            let lines = refrain_data::lines(&text);
            let mut words = Vec::from_iter(lines.map(|line| line.trim().to_owned()));
            while words.len() > rows && words.last().is_some_and(String::is_empty) {
                words.pop();
            }
            (path, Tokenizer::of_words(normalizer, words.clone()), words)
        }
        (None, Some(path)) => {
            let tokenizer = Tokenizer::read(normalizer, path)?;
            let ids = (1..tokenizer.rows() as u32).filter(|&id| !tokenizer.is_unknown(id));
            let words = Vec::from_iter(ids.map(|id| tokenizer.word(id).unwrap_or_default()));
            (path.clone(), tokenizer, words)
        }
        _ => {
            let keys = "either import.vocabulary or files.tokenizer";
            let cause = "must give the word of each row of the embedding";
            return Err(fault!(Settings, "{keys} {cause}"));
        }
    };
    ensure_settings!(
        words.len() == rows,
        "{}: it has {} words, but the embedding has {rows} rows",
        path.display(),
        words.len()
    );
    let mut seen = std::collections::HashSet::new();
    let is_known = |&row: &usize| settings.files.tokenizer.is_some() || seen.insert(&words[row]);
    let known = (0..rows).filter(is_known).collect();
    let is_unknown = |word: &String| UNKNOWN.contains(&&*word.to_lowercase());
    Ok((tokenizer, known, words.iter().position(is_unknown)))
}

/// Puts the run's own embeddings in place of those in `foreign` that have another shape, since nothing
/// says which word a row stands for.
pub(crate) fn keep_unfit_embeddings(
    foreign: &mut ForeignWeights,
    parameters: &refrain_tensor::Parameters,
    progress: &dyn Progress,
) -> Result<()> {
    for (name, own) in parameters.snapshot()? {
        let fits = |given: &Tensor| given.dims() == own.dims();
        if name.ends_with(Siamese::EMBEDDING) && !foreign.weights.get(&name).is_some_and(fits) {
            progress.warn(&format!(
                "{name} of `run.init` has another vocabulary, so it starts as in a new run"
            ));
            foreign.weights.insert(name, own);
        }
    }
    Ok(())
}
