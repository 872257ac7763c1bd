//! What a stack starts from, and what it ends in.

use candle_core::{Result, Tensor};
use refrain_tensor::Packed;
use refrain_tensor::fused::invalid;

/// The result of a recurrent stack.
#[derive(Debug)]
#[non_exhaustive]
pub struct Output<Steps = Packed> {
    /// The last layer's output at every step.
    pub steps: Steps,
    /// Every layer's state after each sequence's own last step.
    pub last: FinalState,
}

impl<Steps> Output<Steps> {
    /// That of a model which is made of stacks.
    pub fn new(steps: Steps, last: FinalState) -> Self {
        Self { steps, last }
    }
}

/// `h` and, for an LSTM, `c`.
#[derive(Clone, Debug)]
pub(crate) struct Vectors {
    pub h: Tensor,
    pub c: Option<Tensor>,
}

impl Vectors {
    /// From `h` and then any `c`, as [`all`](Self::all) lists them.
    pub fn of(all: &[Tensor]) -> Self {
        let (h, c) = (all[0].clone(), all.get(1).cloned());
        Self { h, c }
    }

    pub fn all(&self) -> impl Iterator<Item = &Tensor> + Clone {
        [&self.h].into_iter().chain(&self.c)
    }

    pub fn map(&self, change: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Self> {
        let (h, c) = (change(&self.h)?, self.c.as_ref().map(change).transpose()?);
        Ok(Self { h, c })
    }

    /// Joins `parts` along their first dimension.
    pub fn join(parts: &[Self]) -> Result<Self> {
        let h: Vec<_> = parts.iter().map(|part| &part.h).collect();
        let c: Vec<_> = parts.iter().flat_map(|part| &part.c).collect();
        let h = Tensor::cat(&h, 0)?;
        let c = (!c.is_empty()).then(|| Tensor::cat(&c, 0)).transpose()?;
        Ok(Self { h, c })
    }
}

/// The state that a stack starts from. Each vector is `[layers × directions, sequences, hidden]`,
/// with sequences in the caller's order.
///
/// It has no history unless it was made by a function with `history` in its name. In particular,
/// a final state is not accepted in its place:
///
/// ```compile_fail,E0308
/// # fn train(lstm: &refrain_rnn::Lstm, chunk: &refrain_rnn::Packed) -> candle_core::Result<()> {
/// let first = lstm.forward(chunk, None)?;
/// let second = lstm.forward(chunk, Some(&first.last))?;
/// # Ok(()) }
/// ```
///
/// Say which you mean:
///
/// ```
/// # fn train(lstm: &refrain_rnn::Lstm, chunk: &refrain_rnn::Packed) -> candle_core::Result<()> {
/// let first = lstm.forward(chunk, None)?;
/// let second = lstm.forward(chunk, Some(&first.last.carry()?))?;
/// let decoded = lstm.forward(chunk, Some(&first.last.keep_history()?))?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct State(pub(crate) Vectors);

impl State {
    /// A detached copy of `h` and, for an LSTM, `c`.
    pub fn new(h: &Tensor, c: Option<&Tensor>) -> Result<Self> {
        let copy = |vector: &Tensor| vector.detach().force_contiguous();
        Self::with_history(h, c)?.0.map(copy).map(Self)
    }

    /// A state through which gradients flow on into `h` and `c`: a learned initial state, or one
    /// computed from other inputs.
    pub fn with_history(h: &Tensor, c: Option<&Tensor>) -> Result<Self> {
        if h.rank() != 3 || c.is_some_and(|c| c.dims() != h.dims()) {
            return Err(invalid(format!(
                "a state's vectors are each [layers × directions, sequences, hidden], but h has shape {:?}{}",
                h.dims(),
                c.map_or_else(String::new, |c| format!(" and c has {:?}", c.dims()))
            )));
        }
        let (h, c) = (h.clone(), c.cloned());
        Ok(Self(Vectors { h, c }))
    }

    /// The states of `count` stacks of one size, whose final states were [joined](FinalState::join).
    pub fn split(&self, count: usize) -> Result<Vec<Self>> {
        let layers = self.0.h.dim(0)? / count.max(1);
        let part = |index| self.0.map(|all| all.narrow(0, index * layers, layers));
        (0..count).map(|index| part(index).map(Self)).collect()
    }

    /// The hidden vectors.
    pub fn h(&self) -> &Tensor {
        &self.0.h
    }

    /// An LSTM's cell vectors.
    pub fn c(&self) -> Option<&Tensor> {
        self.0.c.as_ref()
    }
}

/// The state that a stack ended in. It is differentiable, and holds on to its graph.
#[derive(Clone, Debug)]
pub struct FinalState {
    /// Each `[directions, sequences, hidden]`. They are only joined for whoever asks.
    pub(crate) layers: Vec<Vectors>,
}

impl FinalState {
    /// The layers of several stacks of one size as one state, such as those of an ensemble.
    pub fn join(states: impl IntoIterator<Item = Self>) -> Self {
        let layers = states.into_iter().flat_map(|own| own.layers).collect();
        Self { layers }
    }

    /// The hidden vectors, `[layers × directions, sequences, hidden]`.
    pub fn h(&self) -> Result<Tensor> {
        Ok(Vectors::join(&self.layers)?.h)
    }

    /// An LSTM's cell vectors, `[layers × directions, sequences, hidden]`.
    pub fn c(&self) -> Result<Option<Tensor>> {
        Ok(Vectors::join(&self.layers)?.c)
    }

    /// The state for the next chunk of the same sequences: a copy without history.
    pub fn carry(&self) -> Result<State> {
        let Vectors { h, c } = Vectors::join(&self.layers)?;
        State::new(&h, c.as_ref())
    }

    /// The state with its history, as a decoder takes it from its encoder. Do not pass it from
    /// one training step to the next: each backward pass would go through all earlier ones.
    pub fn keep_history(&self) -> Result<State> {
        Vectors::join(&self.layers).map(State)
    }
}
