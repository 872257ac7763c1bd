//! Ensembles: networks of one kind that train side by side, and predict together.

use candle_core::{Result, Tensor, bail};
use candle_nn::VarBuilder;
use refrain_rnn::{FinalState, State};
use refrain_tensor::fused::try_map;
use refrain_tensor::{Loss, Seed};

/// The most members of a model.
pub const MOST_MEMBERS: usize = 16;

/// At least one. The first has the plain names, and the others' begin with `members.1.` and so on.
#[derive(Clone, Debug)]
pub(crate) struct Members<T>(Vec<T>);

impl<T> Members<T> {
    pub fn new(
        count: usize,
        builder: &VarBuilder,
        make: impl Fn(VarBuilder) -> Result<T>,
    ) -> Result<Self> {
        if !(1..=MOST_MEMBERS).contains(&count) {
            bail!("model.members is {count}, but must be from 1 to {MOST_MEMBERS}");
        }
        let member = |index| match index {
            0 => make(builder.clone()),
            _ => make(builder.pp("members").pp(index)),
        };
        try_map(0..count, member).map(Self)
    }

    pub fn first(&self) -> &T {
        &self.0[0]
    }

    /// What `run` makes of each member, with that member's own seed.
    pub fn each<R>(
        &self,
        training: Option<Seed>,
        mut run: impl FnMut(&T, Option<Seed>) -> Result<R>,
    ) -> Result<Vec<R>> {
        try_map((0..).zip(&self.0), |(index, member)| {
            let seed = training.map(|seed| if index == 0 { seed } else { seed.at(index) });
            run(member, seed)
        })
    }

    /// The same from a state. That has the layers of one member after those of another.
    pub fn each_from<R>(
        &self,
        initial: Option<&State>,
        training: Option<Seed>,
        run: impl Fn(&T, Option<&State>, Option<Seed>) -> Result<(R, FinalState)>,
    ) -> Result<(Vec<R>, FinalState)> {
        let states = initial.map(|all| all.split(self.0.len())).transpose()?;
        let mut states = states.iter().flatten();
        let outputs = self.each(training, |member, seed| run(member, states.next(), seed))?;
        let (each, states): (_, Vec<_>) = outputs.into_iter().unzip();
        Ok((each, FinalState::join(states)))
    }
}

/// The mean of the members' outputs.
pub fn mean_output(outputs: &[Tensor]) -> Result<Tensor> {
    match outputs {
        [] => bail!("there are no outputs to average"),
        [only] => Ok(only.clone()),
        [first, others @ ..] => {
            let sum = others.iter().try_fold(first.clone(), |sum, own| sum + own);
            sum? / outputs.len() as f64
        }
    }
}

/// The mean of the members' losses on one batch. Each is scored on its own, since members that
/// learn to make up for each other gain nothing from being several.
pub fn mean_loss(losses: &[Loss]) -> Result<Loss> {
    let sums = Vec::from_iter(losses.iter().map(|loss| loss.sum().clone()));
    Loss::new(mean_output(&sums)?, losses[0].weight())
}
