//! Forecasts by a GRU over segments of a long look-back, after SegRNN (Lin et al. 2023).

use candle_core::{Device, Module, Result, Tensor, bail};
use candle_nn::VarBuilder;
use refrain_rnn::{Cell, Recurrent, RecurrentConfig};
use refrain_tensor::{Embedding, Linear, Packed, Packing, Seed, join, pick_rows, relu};

use crate::members::Members;
use crate::regressor::silent;
use crate::stack::{drop_out, run};
use crate::{Estimates, Regressor, RegressorConfig};

/// The units of the layer that finds the effect of the known inputs.
const EFFECT_UNITS: usize = 32;
/// A step's inputs are reduced to this many values, so that a segment of them stays small.
const REDUCED: usize = 8;

/// The sizes that a [`Forecaster`] takes from its data.
#[derive(Clone, Copy, Debug)]
pub struct ForecastShape {
    /// The series that are forecast.
    pub targets: usize,
    /// The steps that are read, which are whole segments.
    pub look_back: usize,
    /// The steps in a segment.
    pub segment: usize,
    /// The steps that are forecast.
    pub horizon: usize,
    /// The other values of a step.
    pub inputs: usize,
    /// The values of a step that are known in advance.
    pub known: usize,
    /// The values that sum up a target's past beyond the look-back.
    pub context: usize,
    /// Whether the size of each error is estimated too.
    pub has_scales: bool,
}

impl ForecastShape {
    /// The least deviation that a look-back is taken to have, in its target's unit.
    pub const LEAST_DEVIATION: f64 = 1e-2;
    /// What the inputs of the scale's layers are multiplied by. Faster ones learn the training errors.
    pub const SCALE_PACE: f64 = 0.25;

    /// The steps of the look-back and of the segments that cover the horizon.
    pub fn steps(&self) -> usize {
        self.look_back + self.horizon.next_multiple_of(self.segment)
    }

    /// What the linear path is multiplied by. Adam moves each weight alike, so that a long sum
    /// would otherwise jump about.
    pub fn skip_factor(&self) -> f64 {
        (75.0 / self.look_back as f64).min(1.0)
    }
}

/// What is known at some origins.
#[derive(Clone, Debug)]
pub struct LookBacks {
    /// `[origins, targets, look_back]`
    pub levels: Tensor,
    /// If any level is missing: for each, the step whose level stands for it.
    pub sources: Option<Tensor>,
    /// `[origins, targets, 1]`: how large a site's effects are.
    pub units: Tensor,
    /// `[origins, targets, context]`
    pub context: Tensor,
    /// `[origins × steps, inputs]`, with zeros for what is not yet known.
    pub inputs: Tensor,
    /// `[origins × steps, known]`
    pub known: Tensor,
}

#[derive(Clone, Debug)]
struct Member {
    effect: Option<[Linear; 2]>,
    inputs: Option<[Linear; 2]>,
    segments: Linear,
    positions: Embedding,
    targets: Embedding,
    rnn: Recurrent,
    head: Linear,
    skip: Linear,
    context: Linear,
    scale: Option<[Linear; 2]>,
}

/// Forecasts each target from its own past and the other inputs, with weights that all share.
///
/// The effect of the known inputs is taken from the look-back, and added to the forecast. What is
/// left is measured from its latest value, in units of its own deviation. A GRU reads it a segment
/// at a time, and runs on through the segments of the horizon without being fed its own forecasts.
/// A linear layer from the look-back to the horizon runs beside it. An untrained model repeats the
/// latest value.
#[derive(Clone, Debug)]
pub struct Forecaster {
    shape: ForecastShape,
    members: Members<Member>,
}

/// What the size of an error is told by, which the GRU has no reason to remember: the mean step in
/// each segment of the `past`, and the latest `inputs`. And the logarithm of the size that it starts
/// from: halfway between the mean step and the deviation. The step alone makes intervals too narrow
/// in a calm season, and the deviation alone suits no random walk.
fn roughness(shape: ForecastShape, past: &Tensor, inputs: &Tensor) -> Result<(Tensor, Tensor)> {
    let ((series, look_back), targets) = (past.dims2()?, shape.targets);
    let before = past.pad_with_same(1, 1, 0)?.narrow(1, 0, look_back)?;
    let moves = (past - before)?.abs()?;
    let sizes = moves.reshape((series, (), shape.segment))?;
    let roughness = (sizes.mean(2)? + ForecastShape::LEAST_DEVIATION)?;
    let usual = roughness.mean_keepdim(1)?.log()?;
    let mut read = roughness.log()?.broadcast_sub(&usual)?;
    if shape.inputs > 0 {
        let latest = (0..series).map(|own| own / targets * shape.steps() + look_back - 1);
        let inputs = pick_rows(&[inputs], latest, (series, shape.inputs))?;
        read = Tensor::cat(&[read, inputs], 1)?;
    }
    let factor = ForecastShape::SCALE_PACE * Regressor::scale_factor(read.dim(1)?);
    Ok(((read * factor)?, (usual / 2.0)?))
}

impl Member {
    fn new(config: &RegressorConfig, shape: ForecastShape, at: VarBuilder) -> Result<Self> {
        let (hidden, segment) = (config.hidden, shape.segment);
        let effect = || -> Result<_> {
            let first = Linear::new(shape.known, EFFECT_UNITS, at.pp("effect1"))?;
            // A bias would be taken away and added again.
            let size = (shape.targets, EFFECT_UNITS);
            let weight = at.get_with_hints(size, "effect2.weight", candle_nn::init::ZERO)?;
            Ok([first, Linear::from_weights(weight, None)?])
        };
        let inputs = || -> Result<_> {
            let reduced = shape.inputs.min(REDUCED);
            let first = Linear::new(shape.inputs, reduced, at.pp("inputs1"))?;
            Ok([first, silent(reduced * segment, hidden, at.pp("inputs2"))?])
        };
        let scale = || -> Result<_> {
            let read = shape.look_back / segment + shape.inputs;
            let roughness = silent(read, shape.horizon, at.pp("roughness"))?;
            Ok([silent(hidden, segment, at.pp("scale"))?, roughness])
        };
        let stack = RecurrentConfig::new(hidden, hidden)
            .layers(config.layers)
            .dropout(config.dropout as f32);
        Ok(Self {
            effect: (shape.known > 0).then(effect).transpose()?,
            inputs: (shape.inputs > 0).then(inputs).transpose()?,
            segments: Linear::new(segment, hidden, at.pp("segments"))?,
            positions: Embedding::new(shape.horizon.div_ceil(segment), hidden, at.pp("positions"))?,
            targets: Embedding::new(shape.targets, hidden, at.pp("targets"))?,
            rnn: Recurrent::new(Cell::Gru, stack, at.pp("gru"))?,
            head: silent(hidden, segment, at.pp("out"))?,
            context: Linear::new(shape.context + 1, hidden, at.pp("context"))?,
            skip: silent(shape.look_back, shape.horizon, at.pp("skip"))?,
            scale: shape.has_scales.then(scale).transpose()?,
        })
    }

    /// The GRU's outputs for the segments of the horizon, as `[segments × series, hidden]`, from
    /// `[series, look_back]` and `[series, context + 1]`.
    fn decode(
        &self,
        shape: ForecastShape,
        [past, context]: [&Tensor; 2],
        inputs: &Tensor,
        seed: Option<Seed>,
    ) -> Result<Tensor> {
        let (series, segment, targets) = (past.dim(0)?, shape.segment, shape.targets);
        let (read, all) = (shape.look_back / segment, shape.steps() / segment);
        // Packed rows are in order of time, and then of series.
        let each =
            |steps: usize| (0..steps).flat_map(|step| (0..series).map(move |own| (step, own)));
        let ids = |id: &dyn Fn((usize, usize)) -> usize| {
            Tensor::from_iter(each(all - read).map(|place| id(place) as u32), &Device::Cpu)
        };
        let places = each(read).map(|(step, own)| own * read + step);
        let segments = past.reshape(((), segment))?;
        let past = pick_rows(&[&segments], places, (read * series, segment))?;
        let future = (self.positions.forward(&ids(&|(step, _)| step)?)?
            + self.targets.forward(&ids(&|(_, own)| own % targets)?)?)?;
        let mut rows = Tensor::cat(&[self.segments.forward(&past)?, future], 0)?;
        let context = self.context.forward(context)?;
        rows = (&rows + pick_rows(&[&context], each(all).map(|own| own.1), rows.shape())?)?;
        if let Some([first, second]) = &self.inputs {
            let reduced = first.forward(inputs)?;
            let reduced = reduced.reshape((series / targets * all, ()))?;
            let shared = second.forward(&drop_out(&self.rnn, &reduced, seed, "inputs")?)?;
            let places = each(all).map(|(step, own)| own / targets * all + step);
            rows = (&rows + pick_rows(&[&shared], places, rows.shape())?)?;
        }
        let steps = Packed::new(relu(&rows)?, Packing::new(&vec![all; series]))?;
        let hidden = run(&self.rnn, &steps, None, seed)?.steps;
        let (first, count) = (read * series, (all - read) * series);
        let ahead = hidden.rows().narrow(0, first, count)?;
        drop_out(&self.rnn, &ahead, seed, "out")
    }

    fn forward(
        &self,
        shape: ForecastShape,
        given: &LookBacks,
        seed: Option<Seed>,
    ) -> Result<Estimates> {
        let (targets, look_back, horizon) = (shape.targets, shape.look_back, shape.horizon);
        let on = |tensor: &Tensor| tensor.to_device(self.head.weight().device());
        let (mut past, units, origins) =
            (on(&given.levels)?, on(&given.units)?, given.levels.dim(0)?);
        let mut later = None;
        if let Some([first, second]) = &self.effect {
            let effect = second.forward(&relu(&first.forward(&on(&given.known)?)?)?)?;
            let effect = effect.reshape((origins, (), targets))?.transpose(1, 2)?;
            let effect = effect.contiguous()?.broadcast_mul(&units)?;
            past = (past - effect.narrow(2, 0, look_back)?)?;
            later = Some(effect.narrow(2, look_back, horizon)?);
        }
        if let Some(sources) = &given.sources {
            past = past.contiguous()?.gather(&on(sources)?, 2)?;
        }
        let latest = past.narrow(2, look_back - 1, 1)?;
        let past = past.broadcast_sub(&latest)?;
        let mean = past.detach().mean_keepdim(2)?;
        let centred = past.detach().broadcast_sub(&mean)?;
        let least = (&units * ForecastShape::LEAST_DEVIATION)?.sqr()?;
        let deviation = (centred.sqr()?.mean_keepdim(2)? + least)?.sqrt()?;
        let past = past.broadcast_mul(&deviation.recip()?)?;
        let past = past.reshape(((), look_back))?;

        let (context, size) = (on(&given.context)?, (&deviation / units)?.log()?);
        let context = join(origins * targets, &[&context, &size])?;
        let hidden = self.decode(shape, [&past, &context], &on(&given.inputs)?, seed)?;
        let by_series = |rows: Tensor| {
            let segments = rows.reshape(((), origins * targets, shape.segment))?;
            let joined = segments.transpose(0, 1)?.reshape((origins, targets, ()))?;
            joined.narrow(2, 0, horizon)
        };
        let by_step = |all: Tensor| all.transpose(1, 2)?.reshape((origins, horizon * targets));
        let straight = (self.skip.forward(&past)? * shape.skip_factor())?;
        let change = by_series(self.head.forward(&hidden)?)?
            + straight.reshape((origins, targets, horizon))?;
        let mut values = change?.broadcast_mul(&deviation)?.broadcast_add(&latest)?;
        if let Some(effect) = later {
            values = (values + effect)?;
        }
        let scales = self.scale.as_ref().map(|[of_hidden, of_roughness]| {
            let (read, usual) = roughness(shape, &past.detach(), &on(&given.inputs)?)?;
            let own = of_roughness.forward(&read)?.broadcast_add(&usual)?;
            let own = own.reshape((origins, targets, horizon))?;
            let slowed = (hidden.detach() * ForecastShape::SCALE_PACE)?;
            let sum = (own + by_series(of_hidden.forward(&slowed)?)?)?;
            by_step(sum.broadcast_add(&deviation.log()?)?)
        });
        Ok(Estimates {
            values: by_step(values)?,
            log_scales: scales.transpose()?,
        })
    }
}

impl Forecaster {
    /// Its parameters are `segments.*`, `context.*`, `positions.*`, `targets.*`, `gru.*`, `out.*` and `skip.*`.
    /// Where the shape has a use for them, it adds `effect1.*`, `effect2.*`, `inputs1.*`,
    /// `inputs2.*`, `scale.*` and `roughness.*`.
    pub fn new(config: &RegressorConfig, shape: ForecastShape, at: VarBuilder) -> Result<Self> {
        if shape.look_back == 0 || !shape.look_back.is_multiple_of(shape.segment) {
            let (steps, segment) = (shape.look_back, shape.segment);
            bail!("a look-back of {steps} steps is not made of segments of {segment}");
        }
        let member = |builder: VarBuilder| Member::new(config, shape, builder);
        let members = Members::new(config.members, &at, member)?;
        Ok(Self { shape, members })
    }

    /// Each member's `[origins, horizon × targets]`, by step ahead and then by target. Pass a seed
    /// for the dropout when training.
    pub fn each(&self, given: &LookBacks, training: Option<Seed>) -> Result<Vec<Estimates>> {
        self.members.each(training, |member, seed| {
            member.forward(self.shape, given, seed)
        })
    }
}
