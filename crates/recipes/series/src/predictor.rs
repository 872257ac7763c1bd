//! A trained model at work.

use std::ops::Range;
use std::path::{Path, PathBuf};

use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;
use refrain_dataset::{Dataset, Layout};
use refrain_models::{Regressor, RegressorConfig, RegressorKind};
use refrain_recipes_core::{Model, Result, ensure_model};
use refrain_tensor::{Packed, Packing};
use refrain_train::Progress;
use serde::{Deserialize, Serialize};

use crate::baselines::BaselineRules;
use crate::encoder::Encoder;
use crate::source::Source;
use crate::{Data, Transform};

/// This application's name in its models and checkpoints.
pub const APPLICATION: &str = "series";
/// The sites of one forward pass.
pub(crate) const SITES: usize = 32;
/// Its steps, unless the user sets them.
const WINDOW: usize = 512;

/// What a model file holds beside the weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Description {
    pub layout: Layout,
    pub transform: Transform,
    pub encoder: Encoder,
    pub network: RegressorConfig,
    pub baselines: BaselineRules,
    /// Whether it came from PyTorch, and so has seen no data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub imported: bool,
}

impl refrain_recipes_core::Description for Description {
    const APPLICATION: &str = APPLICATION;
    type Network = Regressor;

    fn build(&self, builder: VarBuilder) -> Result<Regressor> {
        let (layout, encoder, rules) = (&self.layout, &self.encoder, &self.baselines);
        let (forecast, outputs) = (encoder.forecast.as_ref(), encoder.outputs());
        let horizon = forecast.map_or(0, |forecast| forecast.horizon);
        ensure_model!(
            layout.is_sound()
                && encoder.fits(layout)
                && rules.history.iter().all(|history| history.fits(horizon))
                && (rules.means.len(), rules.ridge.len()) == (layout.targets.len(), outputs),
            "its columns, scalers and baselines do not fit each other"
        );
        let (_, shape) = self.step();
        Ok(Regressor::new(&self.network, shape, outputs, builder)?)
    }
}

impl Description {
    /// For each value of a step as the network takes it, its place in an encoded row. And the
    /// step's shape.
    pub fn step(&self) -> (Vec<usize>, [usize; 2]) {
        let (places, layers): (Vec<usize>, _) = match self.network.kind {
            RegressorKind::CnnGru => (self.encoder.spread(&self.layout), self.layout.layers()),
            _ => ((0..self.width()).collect(), 1),
        };
        let channels = places.len() / layers;
        (places, [channels, layers])
    }

    /// The values in an encoded row.
    pub fn width(&self) -> usize {
        self.encoder.width(&self.layout)
    }

    /// The network's input, from each sequence's encoded rows.
    pub fn pack(&self, sequences: &[Vec<f32>]) -> Result<Packed> {
        let (places, [channels, layers]) = self.step();
        let width = self.width();
        let lengths = Vec::from_iter(sequences.iter().map(|rows| rows.len() / width));
        let packing = Packing::new(&lengths);
        let mut values = vec![0.0; packing.rows() * places.len()];
        for (sequence, rows) in sequences.iter().enumerate() {
            for (index, row) in packing.rows_of(sequence).zip(rows.chunks_exact(width)) {
                for (value, &place) in values[index * places.len()..].iter_mut().zip(&places) {
                    *value = row[place];
                }
            }
        }
        let rows = Tensor::from_vec(values, (packing.rows(), channels, layers), &Device::Cpu)?;
        Ok(Packed::new(rows, packing)?)
    }
}

/// What the model made of one step.
pub(crate) struct Seen<'a> {
    /// The index of its sequence.
    pub sequence: usize,
    pub step: usize,
    pub encoded: &'a [f32],
    /// The predictions, still scaled.
    pub outputs: &'a [f64],
}

/// A trained model, ready to predict. A prediction depends on its row and the earlier rows of its
/// site alone.
#[derive(Clone, Debug)]
pub struct Predictor {
    pub(crate) description: Description,
    model: Regressor,
    /// Its file.
    path: PathBuf,
    window: usize,
}

impl Predictor {
    pub(crate) fn new(model: Model<Description>) -> Self {
        Self {
            description: model.description,
            model: model.network,
            path: model.path,
            window: WINDOW,
        }
    }

    /// Opens a run folder or its model file.
    pub fn open(run: &Path) -> Result<Self> {
        Model::open(run).map(Self::new)
    }

    /// Takes this many steps at once, and carries the state on. That changes the memory needed,
    /// and not the result. 0 counts as 1.
    #[must_use]
    pub fn window(self, steps: usize) -> Self {
        let window = steps.max(1);
        Self { window, ..self }
    }

    pub(crate) fn read(
        &self,
        data: &Data,
        with_targets: bool,
        progress: &dyn Progress,
    ) -> Result<Dataset> {
        let (layout, encoder) = (&self.description.layout, &self.description.encoder);
        let mut source = Source::open(data, layout.names())?;
        source.join_attributes(layout.site.clone())?;
        let is_read = with_targets || encoder.forecast.is_some();
        let dataset = source.read(layout.clone(), is_read, !with_targets, progress)?;
        encoder.check(&dataset, progress)?;
        Ok(dataset)
    }

    /// Runs some sites, each up to its end.
    pub(crate) fn run_sites(
        &self,
        dataset: &Dataset,
        sites: &[(usize, usize)],
        visit: impl FnMut(usize, Seen),
    ) -> Result<()> {
        let spans = Vec::from_iter(sites.iter().map(|&(site, end)| (site, 0..end)));
        self.run_spans(dataset, &spans, visit)
    }

    /// Runs some steps of some sites, each from a zero state.
    pub(crate) fn run_spans(
        &self,
        dataset: &Dataset,
        spans: &[(usize, Range<usize>)],
        mut visit: impl FnMut(usize, Seen),
    ) -> Result<()> {
        let lengths = Vec::from_iter(spans.iter().map(|(_, steps)| steps.len()));
        let encode = |sequence: usize, steps: Range<usize>| {
            let (site, first) = (spans[sequence].0, spans[sequence].1.start);
            let encoder = &self.description.encoder;
            encoder.encode(dataset, site, first + steps.start..first + steps.end)
        };
        self.run(&lengths, encode, |mut seen| {
            let (site, steps) = &spans[seen.sequence];
            seen.step += steps.start;
            visit(*site, seen);
        })
    }

    /// Runs sequences whose rows come from `encode`. Each one's steps are visited in order.
    pub(crate) fn run(
        &self,
        lengths: &[usize],
        encode: impl Fn(usize, Range<usize>) -> Result<Vec<f32>> + Sync,
        mut visit: impl FnMut(Seen),
    ) -> Result<()> {
        let (layout, encoder) = (&self.description.layout, &self.description.encoder);
        let width = self.description.width();
        let count = encoder.outputs();
        let bases = encoder.bases(layout);
        let mut outputs = vec![0.0; count];
        let places = Vec::from_iter(bases.into_iter().zip(encoder.units(layout)));
        let starts = (0..)
            .step_by(SITES)
            .zip(lengths.chunks(SITES))
            .flat_map(|(first, group)| {
                let longest = group.iter().copied().max().unwrap_or(0);
                (0..longest)
                    .step_by(self.window)
                    .map(move |start| (first, group, start))
            });
        let loading = starts.map(|(first, group, start)| -> Result<_> {
            let end = start.saturating_add(self.window);
            let own = |(sequence, &length)| encode(sequence, start.min(length)..end.min(length));
            let windows: Vec<_> = (first..).zip(group).map(own).collect::<Result<_>>()?;
            Ok((first, start, self.description.pack(&windows)?, windows))
        });
        refrain_data::prefetch(0, loading, |loaded| {
            let mut state = None;
            for window in loaded {
                let (first, start, inputs, windows) = window?;
                state = state.filter(|_| start > 0);
                let output = self.model.forward(&inputs, state.as_ref(), None)?;
                state = Some(output.last.carry()?);
                let values = output.steps.rows().flatten_all()?.to_vec1::<f32>()?;
                ensure_model!(
                    values.iter().all(|value| value.is_finite()),
                    "{}: the model is damaged: its predictions are not numbers",
                    self.path.display()
                );
                for (index, window) in windows.iter().enumerate() {
                    let rows = output.steps.packing().rows_of(index);
                    for (step, (encoded, row)) in
                        (start..).zip(window.chunks_exact(width).zip(rows))
                    {
                        let own = values[row * count..].iter().zip(places.iter().cycle());
                        for (output, (&value, (base, unit))) in outputs.iter_mut().zip(own) {
                            *output = f64::from(value)
                                * unit.map_or(1.0, |unit| f64::from(encoded[unit]))
                                + base.map_or(0.0, |base| f64::from(encoded[base]));
                        }
                        visit(Seen {
                            sequence: first + index,
                            step,
                            encoded,
                            outputs: &outputs,
                        });
                    }
                }
            }
            Ok(())
        })
    }
}
