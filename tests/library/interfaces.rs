//! What the library promises its callers: state, seeds, sums and errors.

use candle_core::{Device, Module, Result, Tensor, Var};
use refrain_models::{Acoustic, AcousticConfig};
use refrain_rnn::{Gru, Lstm, Recurrent, RecurrentConfig, State};
use refrain_tensor::*;

use crate::compare::*;

#[test]
fn streaming_a_step_at_a_time_equals_the_whole_sequence() -> Result<()> {
    for cell in CELLS {
        let stack = Recurrent::new(
            cell,
            RecurrentConfig::new(3, 9).layers(2),
            Parameters::seeded(1).builder(),
        )?;
        let (input, frozen) = (
            Var::from_tensor(&random(&[2, 6, 3], Seed::new(1)))?,
            stack.freeze()?,
        );
        let whole = stack.forward_padded(&input, &[6, 6], None, None)?.steps;
        let (mut state, mut frozen_state) = (None, None);
        for step in 0..6 {
            let (row, expected) = (input.get_on_dim(1, step)?, whole.get_on_dim(1, step)?);
            let output = stack.step(&row, state.as_ref())?;
            state = Some(output.last.carry()?);
            assert_close(&output.steps, &expected, "step");
            let streamed = frozen.step(&row, &mut frozen_state)?;
            assert_close(&streamed, &expected, "frozen step");
            assert!(!streamed.track_op());
        }
    }
    Ok(())
}

#[test]
fn a_sequence_has_the_same_bits_in_any_batch() -> Result<()> {
    let parameters = Parameters::seeded(1);
    let batch = random_batch(&[9, 40, 17, 3, 40, 25, 31], 300, 1);
    for is_training in [true, false] {
        let builder = if is_training {
            parameters.builder()
        } else {
            parameters.detached()
        };
        let config = RecurrentConfig::new(300, 37).layers(2).bidirectional(true);
        let (lstm, head) = (
            Lstm::new(config, builder.clone())?,
            Linear::new(74, 5, builder.pp("head"))?,
        );
        let run = |batch: &Packed| {
            lstm.forward(batch, None)?
                .steps
                .apply(&head)?
                .to_sequences()
        };
        // AMX takes some of training's products, by their size.
        let is_exact = |engine: &Engine| !(is_training && engine.isa().name().starts_with("amx"));
        for engine in engines(4).into_iter().filter(is_exact) {
            for (sequence, together) in batch
                .to_sequences()?
                .iter()
                .zip(engine.scope(|| run(&batch))?)
            {
                let alone = engine.scope(|| run(&Packed::from_sequences(&[sequence])?))?;
                assert_eq!(values(&alone[0]), values(&together));
            }
        }
    }
    Ok(())
}

#[test]
fn only_a_state_that_is_named_for_it_keeps_history() -> Result<()> {
    let (encoding, config) = (Parameters::seeded(1), RecurrentConfig::new(3, 4));
    let (encoder, decoder) = (
        Lstm::new(config, encoding.builder())?,
        Lstm::new(config, Parameters::seeded(2).builder())?,
    );
    let batch = random_batch(&[3, 2], 3, 1);
    let last = encoder.forward(&batch, None)?.last;
    let rebuilt = State::new(&last.h()?, last.c()?.as_ref())?;
    for (state, reaches) in [
        (last.carry()?, false),
        (rebuilt, false),
        (last.keep_history()?, true),
    ] {
        let gradients = decoder
            .forward(&batch, Some(&state))?
            .steps
            .rows()
            .sum_all()?
            .backward()?;
        assert_eq!(gradients.get(&encoding.vars()[0]).is_some(), reaches);
    }

    let source = Var::from_tensor(&random(&[1, 2, 4], Seed::new(1)))?;
    let (state, before) = (State::new(&source, None)?, values(&source));
    source.set(&source.zeros_like()?)?;
    assert_eq!(values(state.h()), before);
    Ok(())
}

#[test]
fn history_that_is_kept_across_an_update_is_an_error() -> Result<()> {
    let (parameters, batch) = (Parameters::seeded(1), random_batch(&[3, 2], 3, 1));
    let (gru, mut adam) = (
        Gru::new(RecurrentConfig::new(3, 3), parameters.builder())?,
        Adam::new(&parameters, AdamConfig::default()),
    );
    let first = gru.forward(&batch, None)?;
    adam.step(mse(&first.steps, &batch)?)?;
    let second = gru.forward(&batch, Some(&first.last.keep_history()?))?;
    let message = adam
        .step(mse(&second.steps, &batch)?)
        .unwrap_err()
        .to_string();
    assert!(
        message.contains("updated after its forward pass"),
        "{message}"
    );
    Ok(())
}

#[test]
fn an_output_may_feed_fused_and_plain_operations_and_go_backward_twice() -> Result<()> {
    let parameters = Parameters::seeded(1);
    let (layer, input) = (
        Linear::new(3, 2, parameters.builder())?,
        random(&[4, 3], Seed::new(1)),
    );
    let output = layer.forward(&input)?;
    let fused = mse(&output, &output.zeros_like()?)?;
    let mask = output.ones_like()?;
    let thrice = ((fused.sum() + mse(&output.zeros_like()?, &output)?.sum())?
        + (output.sqr()? * &mask)?.sum_all()?)?;
    let once = fused
        .backward()?
        .get(layer.weight())
        .unwrap()
        .values()
        .clone();
    for _ in 0..2 {
        let gradients = Loss::new(thrice.clone(), 1.0)?.backward()?;
        assert_close(
            gradients.get(layer.weight()).unwrap().values(),
            &(&once * 3.0)?,
            "gradient",
        );
        assert!(gradients.get(&mask).is_none());
    }
    Ok(())
}

#[test]
fn the_graph_does_not_grow_with_the_length_and_inference_has_none() -> Result<()> {
    let (parameters, config) = (
        Parameters::seeded(1),
        RecurrentConfig::new(3, 4).layers(2).bidirectional(true),
    );
    let nodes = |gru: &Gru, length| {
        Ok::<_, candle_core::Error>(
            gru.forward(&random_batch(&[length, 1], 3, 1), None)?
                .steps
                .rows()
                .sorted_nodes()
                .len(),
        )
    };
    let gru = Gru::new(config, parameters.builder())?;
    assert_eq!(nodes(&gru, 2)?, nodes(&gru, 500)?);
    assert_eq!(nodes(&Gru::new(config, parameters.detached())?, 500)?, 0);
    Ok(())
}

#[test]
fn initial_values_follow_from_seed_and_name() -> Result<()> {
    let weight = |seed, names: &[&str]| {
        let parameters = Parameters::seeded(seed);
        let layers: Vec<_> = names
            .iter()
            .map(|name| Linear::new(100, 50, parameters.builder().pp(name)).unwrap())
            .collect();
        values(layers.last().unwrap().weight())
    };
    assert_eq!(weight(1, &["a"]), weight(1, &["b", "a"]));
    assert!(weight(1, &["a"]) != weight(2, &["a"]) && weight(1, &["a"]) != weight(1, &["b"]));
    let (lowest, highest) = weight(1, &["a"])
        .iter()
        .fold((0f64, 0f64), |(low, high), &value| {
            (low.min(value), high.max(value))
        });
    assert!((-0.1..-0.099).contains(&lowest) && (0.099..0.1).contains(&highest));
    Ok(())
}

#[test]
fn dropout_keeps_the_mean_and_its_masks_are_independent() -> Result<()> {
    let ones = Tensor::full(1f32, 200_000, &Device::Cpu)?;
    let mask = |seed| values(&dropout(&ones, 0.2, Seed::new(seed)).unwrap());
    let (first, second) = (mask(1), mask(2));
    assert_eq!(first, mask(1));
    assert!(first.iter().all(|value| [0.0, 1.25].contains(value)));
    // The mean of a product is 1 only if the factors are independent.
    for other in [
        &values(&ones)[..],
        &second,
        &first[1..],
        &first[64..],
        &first[4096..],
    ] {
        let mean = first.iter().zip(other).map(|(a, b)| a * b).sum::<f64>() / other.len() as f64;
        assert!((mean - 1.0).abs() < 0.01, "{mean}");
    }
    Ok(())
}

#[test]
fn the_gradients_of_two_parts_add_up_to_those_of_the_whole() -> Result<()> {
    let parameters = Parameters::seeded(1);
    let (table, head) = (
        Embedding::new(50, 4, parameters.builder().pp("table"))?.sparse(),
        Linear::new(4, 9, parameters.builder())?,
    );
    let gradients = |ids: &[u32]| {
        let ids = Tensor::new(ids, &Device::Cpu)?;
        CrossEntropy::default()
            .of_linear(&head, &table.forward(&ids)?, &ids)?
            .backward()
    };
    let (whole, mut parts) = (gradients(&[7, 2, 7, 8, 2])?, gradients(&[7])?);
    parts.add(gradients(&[2, 7, 8, 2])?)?;
    assert!((parts.loss() - whole.loss()).abs() < 1e-6 && parts.weight() == 5.0);
    for var in parameters.vars() {
        assert_close(
            parts.get(&var).unwrap().values(),
            whole.get(&var).unwrap().values(),
            "gradient",
        );
    }
    assert!(
        matches!(parts.get(table.weight()), Some(Gradient::Rows { rows, .. }) if rows == &[2, 7, 8])
    );

    // Adam's first step moves each value by the learning rate, against its gradient.
    let before = table.weight().detach().force_contiguous()?;
    let expected = (&before
        - parts
            .get(table.weight())
            .unwrap()
            .to_dense(&before)?
            .sign()?
            * 0.5)?;
    Adam::new(&parameters, AdamConfig::default().learning_rate(0.5)).update(&parts)?;
    assert_close(table.weight(), &expected, "table");
    Ok(())
}

#[test]
fn mistakes_are_errors_that_say_what_is_wrong() -> Result<()> {
    fn says<T: std::fmt::Debug>(result: Result<T>, part: &str) {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(part), "{message}");
    }
    let (parameters, config) = (Parameters::seeded(1), RecurrentConfig::new(3, 4));
    let (lstm, batch) = (
        Lstm::new(config, parameters.builder())?,
        random_batch(&[2, 1], 3, 1),
    );
    let tensor = |dims: &[usize]| random(dims, Seed::new(1));
    let ids = Tensor::new(&[0u32, 1, 3], &Device::Cpu)?;

    says(
        Lstm::new(config.layers(0), parameters.builder()),
        "`layers` must be at least 1",
    );
    says(
        Lstm::new(config.dropout(1.0), parameters.builder()),
        "dropout is 1",
    );
    says(
        Gru::new(config, parameters.builder()),
        "weight_ih_l0 has shape [16, 3], expected [12, 3]",
    );
    says(
        lstm.forward(&random_batch(&[2], 5, 1), None),
        "rows of 3 features",
    );
    says(
        lstm.forward(&batch, Some(&State::new(&tensor(&[1, 3, 4]), None)?)),
        "is [1, 2, 4]",
    );
    says(
        lstm.forward(&batch, Some(&State::new(&tensor(&[1, 2, 4]), None)?)),
        "needs a cell vector",
    );
    says(
        Gru::new(config.bidirectional(true), parameters.builder().pp("gru"))?
            .step(&tensor(&[1, 3]), None),
        "whole sequences",
    );
    says(
        Packed::from_padded(&tensor(&[2, 3, 1]), &[4, 1]),
        "lengths [4, 1] do not fit",
    );
    says(
        Packed::from_sequences(&[tensor(&[2, 3]), tensor(&[2, 4])]),
        "sequence 1 has shape [2, 4]",
    );
    says(
        mse(&batch, &random_batch(&[1, 2], 3, 1)),
        "different lengths",
    );
    says(mse(&tensor(&[3, 1]), &tensor(&[3])), "shape [3, 1]");
    says(
        CrossEntropy::default().of_logits(batch.rows(), &ids),
        "row 2 has label 3",
    );
    says(CrossEntropy::default().of_logits(&batch, &ids), "pack both");
    says(
        Packed::new(ids.clone(), batch.packing().clone())?.to_padded(-100.0),
        "u32 cannot be padded with -100",
    );
    let step = |parameters: &Parameters, config| {
        Adam::new(parameters, config).step(Loss::new(
            lstm.forward(&batch, None)?.steps.rows().sum_all()?,
            1.0,
        )?)
    };
    says(
        step(&Parameters::seeded(1), AdamConfig::default()),
        "none of this optimiser's parameters",
    );
    says(
        step(&parameters, AdamConfig::default().clip(0.0)),
        "clip must be above 0",
    );
    says(
        step(&parameters, AdamConfig::default().betas([0.9, 1.0])),
        "below 1",
    );
    says(
        CrossEntropy::default().of_logits(batch.rows(), &tensor(&[3])),
        "must be integers",
    );
    says(ctc(&batch, &[[1], [0]], 0), "sequence 1 holds 0");
    says(
        Embedding::from_weight(tensor(&[3, 2]))?.forward(&ids),
        "id 3 is outside",
    );
    says(
        parameters.load(&[("extra".to_owned(), ids.clone())].into()),
        "extra is not in the model; bias_hh_l0 is missing",
    );
    says(
        Adam::new(&parameters, AdamConfig::default())
            .load_state(&[("x.step".to_owned(), ids)].into()),
        "x.step",
    );
    Ok(())
}

#[test]
fn members_learn_apart_and_predict_together() -> Result<()> {
    use refrain_models::{Siamese, SiameseConfig, SiameseKind};
    let (parameters, mut config) = (
        Parameters::seeded(1),
        SiameseConfig::of(SiameseKind::Aligned),
    );
    let alone = [parameters.builder(), parameters.builder().pp("members.1")]
        .map(|builder| Siamese::new(&config, 9, builder).unwrap());
    config.members = 2;
    let both = Siamese::new(&config, 9, parameters.builder())?;
    let (ids, labels) = (
        both.pack(&[&[1, 2], &[2, 3, 4], &[5], &[8, 5]])?,
        Tensor::new(&[0u32, 1], &Device::Cpu)?,
    );
    let mean = ((alone[0].logits(&ids, None)? + alone[1].logits(&ids, None)?)? / 2.0)?;
    assert_close(&both.logits(&ids, None)?, &mean, "logits");
    let mean = ((alone[0].loss(&ids, &labels, None)?.mean()?
        + alone[1].loss(&ids, &labels, None)?.mean()?)?
        / 2.0)?;
    assert_close(&both.loss(&ids, &labels, None)?.mean()?, &mean, "loss");
    Ok(())
}

#[test]
fn a_look_ahead_scores_each_frame_that_many_steps_later() -> Result<()> {
    let model = |look_ahead| {
        let mut config = AcousticConfig::default();
        config.hidden = 5;
        config.bidirectional = false;
        config.look_ahead = look_ahead;
        Acoustic::new(&config, 3, 4, Parameters::seeded(0).builder())
    };
    let frames = random(&[9, 3], Seed::new(0));
    let sequences = [frames.narrow(0, 2, 1)?, frames.narrow(0, 0, 0)?, frames];
    let late = model(2)?.logits(&Packed::from_sequences(&sequences)?, None)?;
    for (found, sequence) in late.to_sequences()?.iter().zip(&sequences) {
        let longer = Packed::from_sequences(&[sequence.pad_with_zeros(0, 0, 2)?])?;
        let all = model(0)?.logits(&longer, None)?.rows().to_vec2::<f32>()?;
        assert_eq!(found.to_vec2::<f32>()?, all[2..]);
    }
    assert!(model(usize::MAX).is_err());
    Ok(())
}
