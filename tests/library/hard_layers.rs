//! Inputs that trip other toolkits' recurrent layers.

use candle_core::{DType, Device, Module, Result, Tensor, Var};
use candle_nn::Optimizer as _;
use refrain_rnn::{Cell, Gru, Lstm, Recurrent, RecurrentConfig, Rnn, State};
use refrain_tensor::*;

use crate::compare::*;

fn stack(cell: Cell, config: RecurrentConfig) -> (Parameters, Recurrent) {
    let parameters = Parameters::seeded(3);
    let stack = Recurrent::new(cell, config, parameters.builder()).unwrap();
    (parameters, stack)
}

fn deep() -> RecurrentConfig {
    RecurrentConfig::new(3, 5).layers(2).bidirectional(true)
}

fn random_state(cell: Cell, sequences: usize) -> Result<State> {
    let [h, c] = [1, 2].map(|seed| random(&[4, sequences, 5], Seed::new(seed)));
    State::new(&h, cell.has_memory().then_some(&c))
}

#[test]
fn each_sequence_equals_its_solo_run_whatever_the_order_and_the_padding() -> Result<()> {
    for (cell, lengths) in CELLS
        .into_iter()
        .flat_map(|cell| [(cell, [6, 5, 3]), (cell, [2, 4, 3])])
    {
        let (parameters, stack) = stack(cell, deep());
        let (batch, initial) = (random_batch(&lengths, 3, 1), random_state(cell, 3)?);
        let together =
            stack.forward_padded(&batch.to_padded(f64::NAN)?, &lengths, Some(&initial), None)?;
        for (index, sequence) in batch.to_sequences()?.iter().enumerate() {
            let own = |all: &Tensor| all.narrow(1, index, 1).unwrap();
            let initial = State::new(&own(initial.h()), initial.c().map(own).as_ref())?;
            let solo = stack.forward(&Packed::from_sequences(&[sequence])?, Some(&initial))?;
            assert_close(
                &together.steps.get(index)?.narrow(0, 0, lengths[index])?,
                solo.steps.rows(),
                "steps",
            );
            for (together, solo) in vectors(&together.last)?.iter().zip(vectors(&solo.last)?) {
                assert_close(&own(together), &solo, "final state");
            }
        }
        let gradients = together.steps.sum_all()?.backward()?;
        assert!(
            parameters
                .vars()
                .iter()
                .all(|var| all_finite(gradients.get(var).unwrap()))
        );
    }
    Ok(())
}

#[test]
fn an_empty_sequence_has_no_rows_and_returns_its_initial_state() -> Result<()> {
    for (cell, lengths) in CELLS
        .into_iter()
        .flat_map(|cell| [(cell, &[0, 3, 2][..]), (cell, &[0, 0])])
    {
        let (parameters, stack) = stack(cell, deep());
        let initial = random_state(cell, lengths.len())?;
        let h = Var::from_tensor(initial.h())?;
        let output = stack.forward(
            &random_batch(lengths, 3, 1),
            Some(&State::with_history(&h, initial.c())?),
        )?;
        assert_eq!(output.steps.to_sequences()?[0].dims(), [0, 10]);
        for (last, initial) in vectors(&output.last)?
            .iter()
            .zip([initial.h()].into_iter().chain(initial.c()))
        {
            assert_eq!(
                values(&last.narrow(1, 0, 1)?),
                values(&initial.narrow(1, 0, 1)?)
            );
        }
        let gradients = (output.last.h()?.sum_all()?
            + output.steps.pool(Pooling::Mean)?.sum_all()?)?
        .backward()?;
        assert_eq!(
            values(&gradients.get(&h).unwrap().narrow(1, 0, 1)?),
            [1.0; 20]
        );
        assert!(
            parameters
                .vars()
                .iter()
                .all(|var| all_finite(gradients.get(var).unwrap()))
        );
    }
    Ok(())
}

#[test]
fn fading_states_and_idle_moments_never_become_subnormal() -> Result<()> {
    let subnormal = |tensor: &Tensor| {
        values(tensor)
            .iter()
            .any(|&value| (value as f32).is_subnormal())
    };
    for cell in CELLS {
        let (parameters, stack) = stack(cell, RecurrentConfig::new(3, 5).bias(false));
        for var in parameters.vars() {
            var.set(&Tensor::full(-0.1f32, var.shape(), &Device::Cpu)?)?;
        }
        let rising = Tensor::arange(0f32, 600.0, &Device::Cpu)?
            .unsqueeze(1)?
            .repeat((1, 3))?;
        let fading = Tensor::ones((1, 3), DType::F32, &Device::Cpu)?.pad_with_zeros(0, 0, 599)?;
        let input = Var::from_tensor(&Tensor::stack(&[rising, fading], 0)?)?;
        let output = stack.forward_padded(&input, &[600, 600], None, None)?;
        let gradients = Loss::new(output.last.h()?.sum_all()?, 1.0)?.backward()?;
        assert!(
            !subnormal(&output.steps) && !vectors(&output.last)?.iter().any(subnormal),
            "{cell:?}"
        );
        assert!(
            !parameters
                .vars()
                .iter()
                .chain([&input])
                .any(|var| subnormal(gradients.get(var).unwrap().values()))
        );
    }

    let parameters = Parameters::seeded(1);
    let layer = Linear::without_bias(3, 7, parameters.builder())?;
    let mut optimizers: [Optimizer; 2] = [
        Adam::new(&parameters, AdamConfig::default().betas([0.9, 0.95])).into(),
        Sgd::new(&parameters, SgdConfig::default().momentum(0.9)).into(),
    ];
    for optimizer in &mut optimizers {
        for step in 0..=2000 {
            let input = Tensor::full(f32::from(step == 0), (1, 3), &Device::Cpu)?;
            optimizer.step(Loss::new(layer.forward(&input)?.sum_all()?, 1.0)?)?;
            assert!(!optimizer.state()?.values().any(subnormal), "step {step}");
        }
    }
    Ok(())
}

#[test]
fn huge_inputs_stay_finite_and_nan_stays_nan_in_its_own_sequence() -> Result<()> {
    for (cell, engine) in CELLS
        .into_iter()
        .flat_map(|cell| engines(1).into_iter().map(move |engine| (cell, engine)))
    {
        let (parameters, stack) = stack(cell, RecurrentConfig::new(3, 5));
        let huge = random_batch(&[4, 3], 3, 1).apply(&|rows: &Tensor| rows.sign()? * 1e5)?;
        let output = engine.scope(|| stack.forward(&huge, None))?;
        let gradients = output.steps.rows().sum_all()?.backward()?;
        assert!(all_finite(output.steps.rows()));
        assert!(
            parameters
                .vars()
                .iter()
                .all(|var| all_finite(gradients.get(var).unwrap()))
        );

        let poisoned = Tensor::new(
            &[[[0.5, 0.5, 0.5], [0.5, f32::NAN, 0.5]], [[0.5; 3]; 2]],
            &Device::Cpu,
        )?;
        let steps = engine
            .scope(|| stack.forward_padded(&poisoned, &[2, 2], None, None))?
            .steps;
        let is_nan: Vec<bool> = values(&steps).iter().map(|value| value.is_nan()).collect();
        assert_eq!(
            is_nan,
            [[false; 5], [true; 5], [false; 5], [false; 5]].concat(),
            "{cell:?}"
        );
    }
    Ok(())
}

#[test]
fn transposed_and_narrowed_tensors_equal_their_copies() -> Result<()> {
    let ((parameters, stack), packing) = (stack(Cell::Lstm, deep()), Packing::new(&[4, 2]));
    let (head, norm) = (
        Linear::new(3, 4, parameters.builder().pp("head"))?,
        LayerNorm::new(3, parameters.builder().pp("norm"))?,
    );
    let source = Var::from_tensor(&random(&[72], Seed::new(1)))?;
    let views = [
        source.narrow(0, 5, 18)?.reshape((3, 6))?.t()?,
        source.reshape((24, 3))?.narrow(0, 7, 6)?,
        source.reshape((6, 12))?.narrow(1, 2, 3)?,
    ];
    let state = random(&[5, 3, 4], Seed::new(2))
        .transpose(0, 2)?
        .narrow(1, 1, 2)?;
    let labels = Tensor::new(
        &[[0u32, 9], [1, 9], [2, 9], [0, 9], [1, 9], [2, 9]],
        &Device::Cpu,
    )?
    .narrow(1, 0, 1)?
    .squeeze(1)?;
    let run = |rows: Tensor, state: Tensor| {
        let batch = Packed::new(rows.clone(), packing.clone())?;
        let terms = [
            stack
                .forward(&batch, Some(&State::with_history(&state, Some(&state))?))?
                .steps
                .rows()
                .t()?
                .sqr()?
                .sum_all()?,
            head.forward(&norm.forward(&rows)?)?.sum_all()?,
            (batch.to_padded(0.0)?.sqr()?.sum_all()? + batch.pool(Pooling::Max)?.sum_all()?)?,
            CrossEntropy::default()
                .of_linear(&head, &rows, &labels)?
                .mean()?,
            CrossEntropy::default().of_logits(&rows, &labels)?.mean()?,
            ctc(&batch, &[[1], [2]], 0)?.loss.mean()?,
            mse(&dropout(&rows, 0.5, Seed::new(1))?, &rows)?.mean()?,
        ];
        let terms = Tensor::stack(&terms, 0)?;
        Tensor::cat(
            &[&terms, terms.sum_all()?.backward()?.get(&source).unwrap()],
            0,
        )
    };
    for view in views {
        assert_close(
            &run(view.clone(), state.clone())?,
            &run(view.force_contiguous()?, state.force_contiguous()?)?,
            "view",
        );
    }
    Ok(())
}

#[test]
fn the_next_call_sees_what_candles_optimizer_changed_and_a_frozen_copy_does_not() -> Result<()> {
    let ((parameters, gru), batch) = (stack(Cell::Gru, deep()), random_batch(&[3, 2], 3, 1));
    let (frozen, detached) = (gru.freeze()?, Gru::new(deep(), parameters.detached())?);
    let before = gru.forward(&batch, None)?.steps;
    candle_nn::AdamW::new_lr(parameters.vars(), 0.1)?
        .backward_step(&before.rows().sqr()?.sum_all()?)?;

    let (fresh_parameters, fresh) = stack(Cell::Gru, deep());
    fresh_parameters.load(&parameters.snapshot()?)?;
    let after = values(gru.forward(&batch, None)?.steps.rows());
    assert_ne!(after, values(before.rows()));
    assert_eq!(after, values(fresh.forward(&batch, None)?.steps.rows()));
    assert_eq!(after, values(detached.forward(&batch, None)?.steps.rows()));
    assert_eq!(
        values(frozen.forward(&batch, None)?.steps.rows()),
        values(before.rows())
    );
    Ok(())
}

#[test]
fn every_parameter_of_a_model_with_every_layer_gets_a_gradient() -> Result<()> {
    let parameters = Parameters::seeded(1);
    let (builder, config) = (
        parameters.builder(),
        RecurrentConfig::new(8, 4)
            .layers(2)
            .bidirectional(true)
            .dropout(0.1),
    );
    let ids = Packed::from_padded(
        &Tensor::new(&[[1u32, 2, 3, 4], [5, 1, 0, 0]], &Device::Cpu)?,
        &[4, 2],
    )?;
    let mut steps = ids.apply(&Embedding::new(6, 8, builder.pp("table"))?.sparse())?;
    let stacks: [&Recurrent; 4] = [
        &*Rnn::new(config, builder.pp("tanh"))?,
        &*Rnn::relu(config, builder.pp("relu"))?,
        &*Lstm::new(config, builder.pp("lstm"))?,
        &*Gru::new(config, builder.pp("gru"))?,
    ];
    for stack in stacks {
        steps = stack.forward_train(&steps, None, Seed::new(1))?.steps;
    }
    let steps = steps
        .apply(&LayerNorm::new(8, builder.pp("norm"))?)?
        .apply(&candle_nn::linear(8, 8, builder.pp("theirs"))?)?;
    let pooled = Linear::new(8, 8, builder.pp("ours"))?.forward(&steps.pool(Pooling::Mean)?)?;
    let head = Linear::new(8, 3, builder.pp("head"))?;
    let loss = CrossEntropy::default().of_linear(
        &head,
        &pooled,
        &Tensor::new(&[0u32, 2], &Device::Cpu)?,
    )?;

    let (theirs, ours) = (loss.sum().backward()?, loss.backward()?);
    assert_eq!(parameters.named().len(), 1 + 4 * 16 + 4 * 2);
    for (name, var) in parameters.named() {
        let gradient = ours.get(&var).unwrap().to_dense(&var)?;
        assert!(
            values(&gradient).iter().any(|&value| value != 0.0),
            "{name}"
        );
        assert_close(&gradient, theirs.get(&var).unwrap(), &name);
    }
    Ok(())
}

/// The twin's graph would overflow the stack at this length, if it were not cut into chunks.
#[test]
fn the_plain_twin_takes_long_ragged_sequences_and_matches_the_kernel() -> Result<()> {
    let long = (Cell::Gru, RecurrentConfig::new(3, 5), [20_000, 33, 0]);
    for (cell, config, lengths) in CELLS
        .map(|cell| (cell, deep(), [17, 70, 32]))
        .into_iter()
        .chain([long])
    {
        let [fused, plain] = [DType::F32, DType::F64].map(|dtype| -> Result<Vec<Tensor>> {
            let parameters = Parameters::seeded(3);
            let stack = Recurrent::new(cell, config, parameters.builder_on(dtype, &Device::Cpu))?;
            let batch = random_batch(&lengths, 3, 1);
            let input = Var::from_tensor(&batch.rows().to_dtype(dtype)?)?;
            let output = stack.forward(
                &Packed::new(input.as_tensor().clone(), batch.packing().clone())?,
                None,
            )?;
            let gradients = (output.steps.rows().sqr()?.sum_all()?
                + output.last.h()?.sum_all()?)?
            .backward()?;
            let wanted = parameters.vars().into_iter().chain([input]);
            Ok(wanted
                .map(|var| gradients.get(&var).unwrap().clone())
                .chain([output.steps.rows().clone()])
                .collect())
        });
        fused?
            .iter()
            .zip(plain?)
            .for_each(|(fused, plain)| assert_close(fused, &plain, &format!("{cell:?}")));
    }
    Ok(())
}
