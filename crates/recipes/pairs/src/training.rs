//! From divided pairs to a trained model.

use refrain_models::Siamese;
use refrain_recipes_core::memory::check_batches;
use refrain_recipes_core::{Result, Start, Trainee, ensure_settings, teach};
use refrain_report::words::counted;
use refrain_tensor::Seed;
use refrain_train::{Keep, LoadSaved, Outcome, Progress, Run};

use crate::corpus::is_duplicate;
use crate::importing::keep_unfit_embeddings;
use crate::lexicon::Lexicon;
use crate::matcher::{BaselineRules, CHUNK, Description, Lengths, Matcher, encode};
use crate::negatives::Strangers;
use crate::task::{Example, PairTask};
use crate::{Corpus, Settings};

/// The pairs of one model, and its words.
pub(crate) struct Divided {
    corpus: Corpus,
    /// The training pairs after this many are those of a refit.
    own: usize,
    pub lexicon: Lexicon,
}

impl Divided {
    /// Holds out what validation needs. `copies` are the corpus's originals.
    pub fn new(
        corpus: Corpus,
        copies: &[usize],
        settings: &Settings,
        start: &Start<Description>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let is_refitted = corpus.valid.is_empty() && settings.train.refit > 0.0;
        let mut corpus = corpus.with_validation(copies, settings, progress)?;
        let own = corpus.train.len();
        if is_refitted {
            corpus.train.extend(corpus.valid.clone());
        }
        let lexicon = match start.earlier() {
            Some(earlier) => Lexicon {
                tokenizer: earlier.tokenizer.clone(),
                vectors: None,
            },
            None => Lexicon::fit(&corpus, settings)?,
        };
        Ok(Self {
            corpus,
            own,
            lexicon,
        })
    }
}

pub(crate) fn learn(
    divided: Divided,
    settings: &Settings,
    start: Start<Description>,
    run: Run,
    progress: &dyn Progress,
) -> Result<Outcome> {
    let (given, vectors) = (settings.model.embedding, divided.lexicon.vectors.as_ref());
    let width = vectors.map_or(given, |own| own.width());
    ensure_settings!(
        given == width,
        "model.embedding is {given}, but the vectors have {width} values; leave it out"
    );
    let task = prepare(divided, settings, start, &run, progress)?;
    let remedy = "lower `train.batch_size` or `model.max_tokens`";
    check_batches(&task, &settings.train, 1, 0, remedy)?;
    let judge = |_: LoadSaved| Ok((task.evidence()?, ()));
    Ok(teach(&task, &settings.train, run, progress, judge)?.0)
}

/// Without an earlier model, the embeddings start from the lexicon's vectors.
fn prepare(
    Divided {
        corpus,
        own,
        lexicon,
    }: Divided,
    settings: &Settings,
    mut start: Start<Description>,
    run: &Run,
    progress: &dyn Progress,
) -> Result<PairTask> {
    let baselines = BaselineRules::fit(&corpus.train);
    let (mut pairs, held) = (corpus.train, corpus.valid);
    let valid = encode(&lexicon.tokenizer, &held)?;
    let mut train = Vec::with_capacity(pairs.len());
    // The ids are copied into the memory that their texts have just left.
    for chunk in pairs.chunks_mut(CHUNK) {
        let encoded = encode(&lexicon.tokenizer, chunk)?;
        for (pair, questions) in chunk.iter_mut().zip(&encoded) {
            let (is_duplicate, id) = (is_duplicate(pair), std::mem::take(pair).id);
            train.push(Example {
                id,
                is_duplicate,
                questions: questions.clone(),
            });
        }
    }
    drop(pairs);
    let questions = train.iter().flat_map(|example| &example.questions);
    let mut lengths = Lengths::default();
    lexicon.report_coverage(questions.clone().flatten(), progress);
    lengths.add(questions.chain(valid.iter().flatten()), &settings.model);
    lengths.report(&settings.model, progress);
    let duplicates = train.iter().filter(|example| example.is_duplicate).count();
    let description = Description {
        tokenizer: lexicon.tokenizer.clone(),
        network: settings.model,
        columns: settings.text.columns.clone(),
        // True probabilities have the best mean of the two recalls there.
        threshold: (duplicates as f64 / train.len() as f64).min(0.5),
        search_threshold: None,
        imported: false,
        baselines,
    };

    let (embeddings, mut frozen) = (format!("*{}", Siamese::EMBEDDING), settings.train.clone());
    if !settings.text.train_vectors {
        frozen.freeze.push(embeddings.clone());
    }
    let trainee = Trainee::new(description, &frozen, run.path())?;
    let (description, parameters) = (&trainee.model.description, trainee.parameters);
    let seed = Seed::new(settings.train.seed).named("embedding");
    if start.earlier().is_none() {
        let mut all = parameters.snapshot()?;
        for (member, name) in (0..).zip(parameters.matching(&embeddings).into_iter().rev()) {
            let seed = if member == 0 { seed } else { seed.at(member) };
            all.insert(name, lexicon.table(settings.model.embedding, seed)?);
        }
        parameters.load(&all)?;
    }
    drop(lexicon);
    if let Start::Foreign(foreign) = &mut start {
        keep_unfit_embeddings(foreign, &parameters, progress)?;
    }
    start.load(&parameters)?;
    progress.note(&format!(
        "training on {} with an embedding of {} by {}, validating on {}",
        counted(own, "pair"),
        counted(description.tokenizer.rows(), "row"),
        settings.model.embedding,
        valid.len()
    ));

    let questions = train[..own].iter().flat_map(|example| &example.questions);
    let questions = Vec::from_iter(questions.map(Vec::as_slice));
    let labels = train[..own].iter().map(|example| example.is_duplicate);
    let most_alike = settings.negatives.most_alike;
    Ok(PairTask {
        strangers: Strangers::new(&questions, labels, most_alike, seed.named("strangers")),
        negatives: settings.negatives,
        fits_threshold: settings.train.keep == Keep::Best && settings.train.refit == 0.0,
        own,
        matcher: Matcher::new(trainee.model),
        parameters,
        model: trainee.network,
        train,
        valid: held,
        encoded: valid,
    })
}
