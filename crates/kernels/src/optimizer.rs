//! Optimizer updates in place, one pass each.

use crate::engine::{Engine, MEMORY_COST};
use crate::error::{Result, check_shape};
use crate::simd::{TINY, dispatch, slice};

/// Adam's second moment is a square, so it is kept down to about the square of [`TINY`].
const TINY_SQUARE: f32 = 100.0 * TINY * TINY;

/// The sum of the squares of `values`.
pub fn sum_of_squares(engine: &Engine, values: &[f32]) -> f64 {
    let sums = engine.map_shares(values.chunks(engine.share(values.len(), MEMORY_COST / 4)), |values| {
        let block = |block: &[f32]| match dispatch!(engine.isa(), simd => slice::sum_of_squares(simd, block)) {
            // An exploding gradient must still be clipped, and its squares can overflow `f32`.
            f32::INFINITY => block.iter().map(|&value| f64::from(value).powi(2)).sum(),
            sum => f64::from(sum),
        };
        values.chunks(slice::SUM_BLOCK).map(block).sum::<f64>()
    });
    sums.iter().sum()
}

/// One step of Adam or AdamW, as PyTorch defines it.
#[derive(Clone, Copy, Debug)]
pub struct AdamStep {
    /// What the gradient is multiplied by first: averaging and clipping.
    pub scale: f64,
    /// The learning rate.
    pub rate: f64,
    /// The decay rates of the two moments.
    pub betas: [f64; 2],
    /// What is added to the denominator.
    pub epsilon: f64,
    /// The multiple of the parameter that Adam adds to the gradient.
    pub coupled_decay: f64,
    /// The multiple of the parameter that AdamW takes from it, times the rate.
    pub decoupled_decay: f64,
    /// The number of this step, from 1.
    pub number: u64,
}

impl AdamStep {
    /// What the first moment and the root of the second are multiplied by.
    pub fn corrections(&self) -> [f64; 2] {
        let [first, second] = self.betas.map(|beta| 1.0 - beta.powf(self.number as f64));
        [1.0 / first, 1.0 / second.sqrt()]
    }

    /// Updates `parameter` and its two moments.
    pub fn apply(
        &self,
        engine: &Engine,
        parameter: &mut [f32],
        gradient: &[f32],
        [mean, square]: [&mut [f32]; 2],
    ) -> Result<()> {
        check_shape("gradient", gradient, &[parameter.len()])?;
        check_shape("first moment", mean, &[parameter.len()])?;
        check_shape("second moment", square, &[parameter.len()])?;
        let [first, second] = self.corrections();
        let (step, root_scale) = ((self.rate * first) as f32, second as f32);
        let betas = self.betas.map(|beta| beta as f32);
        let gains = self.betas.map(|beta| (1.0 - beta) as f32);
        let scale = self.scale as f32;
        let decay = self.coupled_decay as f32;
        let epsilon = self.epsilon as f32;
        let shrink = (1.0 - self.rate * self.decoupled_decay) as f32;

        let share = engine.share(parameter.len(), 2 * MEMORY_COST);
        let moments = mean.chunks_mut(share).zip(square.chunks_mut(share));
        let pairs = parameter.chunks_mut(share).zip(gradient.chunks(share));
        let shares = pairs.zip(moments);
        engine.map_shares(shares, |((parameter, gradient), (mean, square))| {
            dispatch!(engine.isa(), simd => slice::update(
                simd,
                [parameter, mean, square],
                [gradient],
                #[inline(always)]
                |[parameter, mean, square], [gradient]| {
                    let gradient = (gradient * scale + parameter * decay).flush();
                    let mean = (mean * betas[0] + gradient * gains[0]).flush();
                    let square = square * betas[1] + gradient * gains[1] * gradient;
                    let change = mean * step / (square.sqrt() * root_scale + epsilon);
                    [(parameter * shrink - change).flush(), mean, square.zero_where_small(square, TINY_SQUARE)]
                },
            ));
        });
        Ok(())
    }
}

/// One step of stochastic gradient descent with momentum, as PyTorch defines it.
#[derive(Clone, Copy, Debug)]
pub struct SgdStep {
    /// What the gradient is multiplied by first: averaging and clipping.
    pub scale: f64,
    /// The learning rate.
    pub rate: f64,
    /// The share of the velocity that is kept.
    pub momentum: f64,
    /// The multiple of the parameter that is added to the gradient.
    pub decay: f64,
}

impl SgdStep {
    /// Updates `parameter` and its velocity.
    pub fn apply(
        &self,
        engine: &Engine,
        parameter: &mut [f32],
        gradient: &[f32],
        velocity: &mut [f32],
    ) -> Result<()> {
        check_shape("gradient", gradient, &[parameter.len()])?;
        check_shape("velocity", velocity, &[parameter.len()])?;
        let [scale, rate, momentum, decay] =
            [self.scale, self.rate, self.momentum, self.decay].map(|value| value as f32);
        let share = engine.share(parameter.len(), MEMORY_COST);
        let pairs = parameter.chunks_mut(share).zip(gradient.chunks(share));
        let shares = pairs.zip(velocity.chunks_mut(share));
        engine.map_shares(shares, |((parameter, gradient), velocity)| {
            dispatch!(engine.isa(), simd => slice::update(
                simd,
                [parameter, velocity],
                [gradient],
                #[inline(always)]
                |[parameter, velocity], [gradient]| {
                    let velocity = (velocity * momentum + gradient * scale + parameter * decay).flush();
                    [(parameter - velocity * rate).flush(), velocity]
                },
            ));
        });
        Ok(())
    }
}
