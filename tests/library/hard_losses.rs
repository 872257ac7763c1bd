//! Inputs that trip other toolkits' losses.

use candle_core::{DType, Device, Module, Result, Tensor, Var};
use candle_nn::VarBuilder;
use refrain_tensor::*;

use crate::compare::*;

/// A head whose logits are its input.
fn identity(classes: usize) -> Result<Linear> {
    let weight = Tensor::eye(classes, DType::F32, &Device::Cpu)?;
    Linear::without_bias(
        classes,
        classes,
        VarBuilder::from_tensors([("weight".into(), weight)].into(), DType::F32, &Device::Cpu),
    )
}

/// Cross-entropy, its fused form and CTC, on two frames.
fn losses(logits: &Tensor, labels: [u32; 2]) -> Result<[Loss; 3]> {
    let (entropy, tensor) = (CrossEntropy::default(), Tensor::new(&labels, &Device::Cpu)?);
    let spelt = ctc(&Packed::from_sequences(&[logits])?, &[labels], 0)?;
    Ok([
        entropy.of_logits(logits, &tensor)?,
        entropy.of_linear(&identity(3)?, logits, &tensor)?,
        spelt.loss,
    ])
}

#[test]
fn huge_logits_give_exact_losses_and_nan_stays_nan() -> Result<()> {
    for engine in engines(1) {
        let logits = Var::new(&[[-1e4f32, 1e4, 0.0], [1e4, 0.0, -1e4]], &Device::Cpu)?;
        for loss in engine.scope(|| losses(&logits, [1, 2]))? {
            assert_eq!(loss.value()?, 1e4);
            let expected = Tensor::new(&[[0.0, 0.0, 0.0], [0.5, 0.0, -0.5]], &Device::Cpu)?;
            assert_close(
                loss.mean()?.backward()?.get(&logits).unwrap(),
                &expected,
                "gradient",
            );
        }
        logits.set(&Tensor::new(
            &[[0.0, 1.0, 2.0], [f32::NAN, 0.0, 1.0]],
            &Device::Cpu,
        )?)?;
        let squared = mse(logits.as_tensor(), &logits.ones_like()?)?;
        for loss in engine
            .scope(|| losses(&logits, [1, 2]))?
            .into_iter()
            .chain([squared])
        {
            assert!(
                loss.value()?.is_nan()
                    && !all_finite(loss.mean()?.backward()?.get(&logits).unwrap())
            );
        }
    }
    Ok(())
}

#[test]
fn ctc_skips_what_cannot_be_spelt_and_scores_an_empty_target() -> Result<()> {
    let batch = random_batch(&[2, 3, 4, 0, 0], 3, 1);
    let rows = Var::from_tensor(batch.rows())?;
    let logits = Packed::new(rows.as_tensor().clone(), batch.packing().clone())?;
    let result = ctc(&logits, &[&[1, 1][..], &[1, 1], &[], &[], &[2]], 0)?;
    assert_eq!((result.skipped(), result.loss.weight()), (vec![0, 4], 3.0));

    let log_probabilities = batch
        .apply(&|rows: &Tensor| candle_nn::ops::log_softmax(rows, 1))?
        .to_sequences()?;
    let path = |sequence: usize, classes: &[usize]| -> f64 {
        classes
            .iter()
            .enumerate()
            .map(|(frame, class)| -values(&log_probabilities[sequence])[frame * 3 + class])
            .sum()
    };
    let found = Tensor::from_iter(result.per_sequence.iter().flatten().copied(), &Device::Cpu)?;
    assert_close(
        &found,
        &Tensor::new(&[path(1, &[1, 0, 1]), path(2, &[0; 4]), 0.0], &Device::Cpu)?,
        "losses",
    );

    let gradient = result.loss.backward()?.get(&rows).unwrap().values().clone();
    assert_eq!(
        values(&Packed::new(gradient, batch.packing().clone())?.to_sequences()?[0]),
        [0.0; 6]
    );
    Ok(())
}

#[test]
fn ctc_keeps_its_precision_over_thousands_of_unlikely_labels() -> Result<()> {
    // A target as long as the input has one path, whose probability is about e^-90000.
    let frames = 3000;
    let logits =
        Var::from_tensor(&Tensor::new(&[[30f32, 0.0, 0.0]], &Device::Cpu)?.repeat((frames, 1))?)?;
    let target: Vec<u32> = (0..frames as u32).map(|frame| 1 + frame % 2).collect();
    let result = ctc(
        &Packed::new(logits.as_tensor().clone(), Packing::new(&[frames]))?,
        &[&target],
        0,
    )?;
    assert!((result.per_sequence[0].unwrap() - 90_000.0).abs() < 1e-3);
    let framewise = CrossEntropy::default()
        .of_logits(logits.as_tensor(), &Tensor::new(target, &Device::Cpu)?)?;
    let [found, expected] =
        [result.loss, framewise].map(|loss| loss.mean().unwrap().backward().unwrap());
    assert_close(
        found.get(&logits).unwrap(),
        expected.get(&logits).unwrap(),
        "gradient",
    );
    Ok(())
}

#[test]
fn what_is_masked_may_hold_nan_and_a_batch_without_targets_changes_nothing() -> Result<()> {
    let parameters = Parameters::seeded(1);
    let head = Linear::new(2, 1, parameters.builder())?;
    let (input, targets) = (
        random(&[3, 2], Seed::new(1)),
        Tensor::new(&[[1.0], [f32::NAN], [3.0]], &Device::Cpu)?,
    );
    let (mut adam, before) = (
        AdamW::new(&parameters, AdamConfig::default()),
        values(head.weight()),
    );

    let predictions = head.forward(&input)?;
    assert_eq!(
        adam.step(masked_mse(&predictions, &targets, &targets.zeros_like()?)?)?,
        0.0
    );
    let ignored = Tensor::full(-100i64, 3, &Device::Cpu)?;
    assert_eq!(
        adam.step(CrossEntropy::default().of_linear(&head, &(&input * f64::NAN)?, &ignored)?)?,
        0.0
    );
    assert_eq!(values(head.weight()), before);

    let errors = values(&(&predictions - &targets)?.sqr()?);
    let loss = adam.step(masked_mse(&predictions, &targets, &targets.eq(&targets)?)?)?;
    assert!((f64::from(loss) - (errors[0] + errors[2]) / 2.0).abs() < 1e-5);
    assert!(all_finite(head.weight()) && values(head.weight()) != before);
    Ok(())
}
