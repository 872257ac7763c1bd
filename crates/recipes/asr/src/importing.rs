//! Acoustic models from PyTorch.

use candle_core::Tensor;
use refrain_audio::{Normalization, Statistics};
use refrain_data::Scaler;
use refrain_recipes_core::{ForeignWeights, Result, ensure_settings};
use refrain_train::{Overrides, Progress};

use crate::front_end::FrontEnd;
use crate::recognizer::{Description, Output};
use crate::vocabulary::Vocabulary;
use crate::{LossKind, Settings, Units};

/// The frames of the longest utterance that a model is taken to have been trained on.
const LONGEST: usize = 2000;
/// How vocabularies of characters write the space between words.
const SPACES: [&str; 5] = [" ", "<space>", "<SPACE>", "|", "▁"];

pub(crate) fn sizes(foreign: &ForeignWeights) -> Overrides {
    let mut sizes = foreign.sizes();
    sizes.set("model", "cell", foreign.cell());
    sizes.set("model", "bidirectional", Some(foreign.is_bidirectional()));
    let channels = foreign.size("conv1.weight", 0).unwrap_or(0);
    sizes.set("model", "channels", Some(channels as i64));
    sizes
}

pub(crate) fn plain_settings() -> Settings {
    let mut settings = Settings::default();
    settings.input.stack = 1;
    settings
}

pub(crate) fn describe(
    settings: &Settings,
    foreign: &mut ForeignWeights,
    progress: &dyn Progress,
) -> Result<Description> {
    let mut checked = settings.clone();
    (checked.output, checked.files) = Default::default();
    checked.validate()?;
    let Settings { import, input, .. } = settings;
    let mut features = settings.features.clone();
    let raw_width = if input.takes_audio || settings.model.channels > 0 {
        features.raw_width()
    } else {
        let step_width = foreign.needed("rnn.weight_ih_l0", 1)?;
        step_width.div_ceil(input.stack * (features.deltas + 1))
    };
    let mut statistics = None;
    if !(import.mean.is_empty() && import.deviation.is_empty()) {
        ensure_settings!(
            [Normalization::None, Normalization::Corpus].contains(&features.normalization),
            "import.mean and import.deviation go with features.normalization = \"corpus\""
        );
        let scalers = import.input_scalers(&vec![1; raw_width * (features.deltas + 1)])?;
        let [mean, deviation] = [Scaler::mean, Scaler::deviation]
            .map(|part| scalers.iter().map(|scaler| part(scaler) as f32).collect());
        statistics = Some(Statistics::given(mean, deviation)?);
        features.normalization = Normalization::Corpus;
    }
    ensure_settings!(
        statistics.is_some() || features.normalization != Normalization::Corpus,
        "features.normalization is \"corpus\", so import.mean and import.deviation are needed"
    );

    let classes = foreign.needed("fc1.weight", 0)?;
    let output = if import.labels.is_empty() || settings.output.loss == LossKind::Frame {
        progress.note(&format!("taking the {classes} outputs as frame labels with equal priors; import.labels names those of a CTC model"));
        let counts = vec![1; classes];
        Output::Labels { counts }
    } else {
        Output::Text(sort_symbols(settings, foreign, classes)?)
    };
    let front_end = FrontEnd {
        features,
        takes_audio: input.takes_audio,
        archives: true,
        raw_width,
        statistics,
        encoder: None,
        stack: input.stack,
    };
    Ok(Description {
        front_end,
        network: settings.model,
        output,
        longest: LONGEST,
        odds: None,
    })
}

/// Puts the blank's outputs first, and then those of the symbols in ascending order.
fn sort_symbols(
    settings: &Settings,
    foreign: &mut ForeignWeights,
    classes: usize,
) -> Result<Vocabulary> {
    let units = settings.output.units;
    let blank = settings.import.blank;
    let labels = settings.import.checked_labels(classes)?;
    ensure_settings!(
        units != Units::Phones,
        "a CTC model of phones cannot be imported; train from its weights with `run.init`"
    );
    ensure_settings!(
        blank < classes,
        "import.blank is {blank}, but the outputs are 0 to {}",
        classes - 1
    );
    let is_used = |space: &&str| units == Units::Chars && labels.iter().any(|own| own == space);
    let space = SPACES.into_iter().find(is_used);
    let symbol = |label: &String| match space {
        Some(space) if label == space => " ".into(),
        _ => label.clone(),
    };
    let mut symbols = Vec::from_iter(labels.iter().map(symbol).zip(0..));
    symbols.retain(|&(_, row)| row as usize != blank);
    symbols.sort_unstable();
    ensure_settings!(
        symbols.first().is_some_and(|(first, _)| !first.is_empty()),
        "import.labels needs a symbol for each output but the blank, which is number {blank}"
    );
    let mut rows = vec![blank as u32];
    rows.extend(symbols.iter().map(|&(_, row)| row));
    for (name, tensor) in &mut foreign.weights {
        if name.starts_with("fc1.") && tensor.dims().first() == Some(&classes) {
            *tensor = tensor.index_select(&Tensor::new(&rows[..], tensor.device())?, 0)?;
        }
    }
    Ok(Vocabulary {
        units,
        symbols: symbols.into_iter().map(|(symbol, _)| symbol).collect(),
        lexicon: Default::default(),
        spelling: None,
    })
}
