//! The time that each layer takes, forward and backward.

use std::cell::RefCell;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::time::Instant;

use candle_core::{Tensor, TensorId};

use crate::Parameters;
use crate::parameters::layer_name;

/// The time spent in one layer, or in all operations of a kind that has no parameters.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct LayerTime {
    /// The layer, named after its parameters: `rnn.l0` or `fc1`. Empty if it has none.
    pub layer: String,
    /// The kind of operation: `recurrent`, `linear`, `ctc` and so on.
    pub operation: &'static str,
    /// Seconds in forward passes. A loss computes its gradient there too.
    pub forward: f64,
    /// Seconds in backward passes.
    pub backward: f64,
}

/// Adds up the time of Refrain's operations, by layer. candle's own operations are not seen,
/// unless a [`span`] encloses them.
///
/// ```
/// use candle_core::{Device, Module, Tensor};
/// use refrain_tensor::{Linear, Parameters, Profile, mse};
///
/// let parameters = Parameters::seeded(7);
/// let head = Linear::new(1, 1, parameters.builder().pp("head"))?;
/// let x = Tensor::new(&[[1f32]], &Device::Cpu)?;
/// let mut profile = Profile::new(&parameters);
/// profile.record(|| mse(&head.forward(&x)?, &x)?.backward())?;
/// let names: Vec<_> = profile.layers().iter().map(|time| (&*time.layer, time.operation)).collect();
/// assert_eq!(names, [("head", "linear"), ("", "mse")]);
/// # Ok::<(), candle_core::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Profile {
    layer_of: HashMap<TensorId, String>,
    times: Vec<LayerTime>,
    /// Whether a span is open. Those inside it are part of it.
    busy: bool,
}

thread_local! {
    static ACTIVE: RefCell<Option<Profile>> = const { RefCell::new(None) };
}

impl Profile {
    /// An empty profile of a model that is built from `parameters`.
    pub fn new(parameters: &Parameters) -> Self {
        let ids = parameters.ids().into_iter();
        Self {
            layer_of: ids.map(|(id, name)| (id, layer_name(&name))).collect(),
            ..Self::default()
        }
    }

    /// Runs `body`, and adds the operations that it calls on this thread.
    pub fn record<R>(&mut self, body: impl FnOnce() -> R) -> R {
        struct Lent<'a>(&'a mut Profile, Option<Profile>);

        impl Drop for Lent<'_> {
            fn drop(&mut self) {
                *self.0 = ACTIVE.replace(self.1.take()).unwrap_or_default();
            }
        }

        let outer = ACTIVE.replace(Some(std::mem::take(self)));
        let _lent = Lent(self, outer);
        body()
    }

    /// The layers in the order of their first call.
    pub fn layers(&self) -> &[LayerTime] {
        &self.times
    }
}

/// What an operation's time is counted under: its kind and its first parameter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Label(&'static str, Option<TensorId>);

impl Label {
    pub fn new(operation: &'static str, operands: &[&Tensor]) -> Self {
        let mut ids = operands.iter().map(|operand| operand.id());
        let parameter = ACTIVE.with_borrow(|profile| {
            let known = &profile.as_ref()?.layer_of;
            ids.find(|id| known.contains_key(id))
        });
        Self(operation, parameter)
    }

    pub fn start(self, backward: bool) -> Span {
        let occupy = |profile: &mut Profile| !std::mem::replace(&mut profile.busy, true);
        let outermost = ACTIVE.with_borrow_mut(|profile| profile.as_mut().is_some_and(occupy));
        Span {
            label: self,
            backward,
            start: outermost.then(Instant::now),
            thread: PhantomData,
        }
    }
}

/// Counts the time until it is dropped towards the [`Profile`] that is recording, if one is.
#[derive(Debug)]
#[must_use]
pub struct Span {
    label: Label,
    backward: bool,
    start: Option<Instant>,
    /// It must end on the thread where it began.
    thread: PhantomData<*const ()>,
}

/// Starts timing the forward pass of `operation`. Its first operand that is a parameter names
/// the layer.
pub fn span(operation: &'static str, operands: &[&Tensor]) -> Span {
    Label::new(operation, operands).start(false)
}

impl Drop for Span {
    fn drop(&mut self) {
        let (Some(start), Label(operation, parameter)) = (self.start, self.label) else {
            return;
        };
        let seconds = start.elapsed().as_secs_f64();
        ACTIVE.with_borrow_mut(|profile| {
            let Some(profile) = profile else { return };
            profile.busy = false;
            let layer = parameter.and_then(|id| profile.layer_of.get(&id));
            let (layer, times) = (layer.map_or("", String::as_str), &mut profile.times);
            let known = |time: &LayerTime| time.operation == operation && time.layer == layer;
            let index = times.iter().position(known).unwrap_or_else(|| {
                times.push(LayerTime {
                    layer: layer.to_owned(),
                    operation,
                    ..LayerTime::default()
                });
                times.len() - 1
            });
            match self.backward {
                true => times[index].backward += seconds,
                false => times[index].forward += seconds,
            }
        });
    }
}
