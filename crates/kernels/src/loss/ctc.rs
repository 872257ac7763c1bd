//! Connectionist temporal classification on packed logits.

use super::cross_entropy::Normaliser;
use super::wide::Wide;
use crate::engine::Engine;
use crate::error::{Error, Result, check_shape, require};
use crate::simd::{TINY, dispatch};
use crate::{Isa, Packing};

/// What one state of one frame costs, in floating-point operations.
const STATE_COST: usize = 400;

/// The result of [`ctc`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ctc {
    /// Each sequence's negative log-likelihood, or `None` if it has too few frames for its target.
    pub losses: Vec<Option<f64>>,
    /// `[rows, classes]`: the gradient of the sum of the losses, each divided by the length of
    /// its target or by 1 if that is empty.
    pub gradient: Option<Vec<f32>>,
}

/// The fewest frames that can spell `target`: one a label, and a blank between equal neighbours.
pub fn ctc_min_frames(target: &[u32]) -> usize {
    target.len() + target.windows(2).filter(|pair| pair[0] == pair[1]).count()
}

/// Checks that each sequence has a target, made of classes other than the blank.
pub fn check_ctc_targets(
    packing: &Packing,
    classes: usize,
    targets: &[&[u32]],
    blank: u32,
) -> Result<()> {
    let what = "CTC targets, one for each sequence";
    check_shape(what, targets, &[packing.sequences()])?;
    let message = format_args!("the blank is class {blank}, but there are {classes} classes");
    require((blank as usize) < classes, message)?;
    let is_unfit = |&&label: &&u32| label == blank || label as usize >= classes;
    for (sequence, target) in targets.iter().enumerate() {
        if let Some(label) = target.iter().find(is_unfit) {
            return Err(Error::Invalid(format!(
                "the CTC target of sequence {sequence} holds {label}; labels are below {classes} and not the blank, {blank}"
            )));
        }
    }
    Ok(())
}

/// The CTC loss of `logits`, which are `[rows, classes]`, with the softmax included.
/// `targets` has one entry for each sequence, in the caller's order.
pub fn ctc(
    engine: &Engine,
    packing: &Packing,
    (logits, classes): (&[f32], usize),
    targets: &[&[u32]],
    blank: u32,
    with_gradient: bool,
) -> Result<Ctc> {
    check_shape("logits", logits, &[packing.rows(), classes])?;
    check_ctc_targets(packing, classes, targets, blank)?;

    let mut gradient = with_gradient.then(|| vec![0.0; logits.len()]);
    let rows = gradient
        .iter_mut()
        .flat_map(|all| all.chunks_exact_mut(classes));
    let mut d_rows = Vec::from_iter(rows.map(Some));
    let pairs = packing.lengths().iter().zip(targets);
    let work = pairs.map(|(frames, target)| frames * (2 * target.len() + 1 + classes / 8));
    let threads = engine.threads_for(work.sum::<usize>() * STATE_COST);
    let mut shares: Vec<Vec<_>> = (0..threads).map(|_| Vec::new()).collect();
    for (rank, &index) in packing.order().iter().enumerate() {
        let of_logits = |row: usize| &logits[row * classes..][..classes];
        let of_gradient = |row: usize| d_rows.get_mut(row)?.take();
        let sequence = Sequence {
            logits: packing.rows_of(index).map(of_logits).collect(),
            d_logits: packing.rows_of(index).filter_map(of_gradient).collect(),
            target: targets[index],
            blank,
        };
        // Dealing the sequences back and forth, longest first, evens out the threads.
        let seat = rank % (2 * threads);
        shares[seat.min(2 * threads - 1 - seat)].push((index, sequence));
    }
    let results = engine.map_shares(shares, |share| {
        let mut lattice = Lattice::default();
        let run = |(index, sequence): (usize, Sequence)| {
            (index, sequence.run(engine.isa(), &mut lattice))
        };
        share.into_iter().map(run).collect::<Vec<_>>()
    });
    let mut losses = vec![None; targets.len()];
    for (index, loss) in results.into_iter().flatten() {
        losses[index] = loss;
    }
    Ok(Ctc { losses, gradient })
}

struct Sequence<'a> {
    logits: Vec<&'a [f32]>,
    /// Empty if no gradient is wanted.
    d_logits: Vec<&'a mut [f32]>,
    target: &'a [u32],
    blank: u32,
}

/// Working memory that a thread's sequences share.
#[derive(Default)]
struct Lattice {
    /// `[frames, symbols]`: the probability of each class that the target uses.
    emissions: Vec<Wide>,
    /// `[frames, states]`: the probability of reaching each state, before its emission.
    arrivals: Vec<Wide>,
}

/// A position in the target with a blank before, between and after its labels.
#[derive(Clone, Copy)]
struct State {
    /// An index into the classes that the target uses.
    symbol: usize,
    /// Whether a path may come here from two states before, past a blank.
    skips: bool,
}

fn states(labels: impl Iterator<Item = usize>, blank: usize) -> Vec<State> {
    let mut states = vec![State {
        symbol: blank,
        skips: false,
    }];
    for symbol in labels {
        let skips = states.len() > 1 && states[states.len() - 2].symbol != symbol;
        states.extend([State { symbol, skips }, states[0]]);
    }
    states
}

/// The paths through the states so far. The two entries in front stand for no state.
struct Paths(Vec<Wide>);

impl Paths {
    fn new(states: usize) -> Self {
        let mut paths = vec![Wide::ZERO; states + 2];
        paths[2] = Wide::ONE;
        Self(paths)
    }

    /// Takes one frame. `visit` sees each state with the paths through it, before and after
    /// the frame's emission.
    #[inline(always)]
    fn advance(
        &mut self,
        states: &[State],
        emissions: &[Wide],
        mut visit: impl FnMut(usize, Wide, Wide),
    ) {
        for (index, state) in states.iter().enumerate().rev() {
            let skipping = if state.skips {
                self.0[index]
            } else {
                Wide::ZERO
            };
            let arrival = Wide::sum([self.0[index + 2], self.0[index + 1], skipping]);
            self.0[index + 2] = arrival * emissions[state.symbol];
            visit(index, arrival, self.0[index + 2]);
        }
    }

    /// The paths that have spelt the whole target.
    fn finished(&self) -> Wide {
        let last = self.0.len() - 1;
        Wide::sum([self.0[last], self.0[last - 1], Wide::ZERO])
    }
}

impl Sequence<'_> {
    fn run(mut self, isa: Isa, lattice: &mut Lattice) -> Option<f64> {
        let (emissions, arrivals) = (&mut lattice.emissions, &mut lattice.arrivals);
        if self.logits.len() < ctc_min_frames(self.target) {
            return None;
        }
        let mut used: Vec<u32> = self.target.iter().copied().chain([self.blank]).collect();
        used.sort_unstable();
        used.dedup();
        let symbol = |class: &u32| used.partition_point(|other| other < class);
        let scale = 1.0 / self.target.len().max(1) as f32;

        emissions.clear();
        for (frame, logits) in self.logits.iter().enumerate() {
            let normaliser = dispatch!(isa, simd => {
                let normaliser = Normaliser::of(simd, logits);
                if let Some(d_logits) = self.d_logits.get_mut(frame) {
                    normaliser.softmax(simd, logits, scale, d_logits);
                }
                normaliser
            });
            if !normaliser.is_finite() {
                return Some(self.undefined(f64::NAN));
            }
            let log_total = normaliser.log_total();
            emissions.extend(
                used.iter()
                    .map(|&class| Wide::exp(f64::from(logits[class as usize]) - log_total)),
            );
        }

        let forward = states(self.target.iter().map(symbol), symbol(&self.blank));
        let count = forward.len();
        arrivals.resize(self.d_logits.len() * count, Wide::ZERO);
        let mut paths = Paths::new(count);
        for (frame, emissions) in emissions.chunks_exact(used.len()).enumerate() {
            match arrivals.get_mut(frame * count..(frame + 1) * count) {
                Some(arrivals) => paths.advance(&forward, emissions, |state, arrival, _| {
                    arrivals[state] = arrival
                }),
                None => paths.advance(&forward, emissions, |_, _, _| ()),
            }
        }
        let likelihood = paths.finished();
        if likelihood.is_zero() {
            return Some(self.undefined(f64::INFINITY));
        }

        // Backward is the same walk over the reversed target and frames.
        let backward = states(self.target.iter().rev().map(symbol), symbol(&self.blank));
        let mut paths = Paths::new(count);
        let mut occupancy = vec![0.0; used.len()];
        for (frame, d_logits) in self.d_logits.iter_mut().enumerate().rev() {
            let arrivals = &arrivals[frame * count..][..count];
            paths.advance(
                &backward,
                &emissions[frame * used.len()..],
                |state, _, onward| {
                    occupancy[backward[state].symbol] +=
                        (arrivals[count - 1 - state] * onward).share_of(likelihood);
                },
            );
            for (&class, occupancy) in used.iter().zip(&mut occupancy) {
                let value = f64::from(d_logits[class as usize])
                    - std::mem::take(occupancy) * f64::from(scale);
                d_logits[class as usize] = if value.abs() < TINY.into() {
                    0.0
                } else {
                    value as f32
                };
            }
        }
        Some(-likelihood.ln())
    }

    /// A loss that is not finite has no gradient.
    fn undefined(&mut self, loss: f64) -> f64 {
        self.d_logits.iter_mut().for_each(|row| row.fill(f32::NAN));
        loss
    }
}
