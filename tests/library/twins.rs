//! Each fused operation, on every instruction set, against its plain twin in `f64`.

use candle_core::{DType, Device, Module, Result, Tensor, Var};
use candle_nn::VarBuilder;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use rand::Rng;
use refrain_rnn::{Recurrent, RecurrentConfig, State};
use refrain_tensor::*;

use crate::compare::{CELLS, assert_close, engines, random, vectors};

/// Makes the same variables in either precision.
struct Source {
    dtype: DType,
    seed: Seed,
    parameters: Parameters,
    inputs: Vec<Var>,
}

impl Source {
    fn builder(&self) -> VarBuilder<'static> {
        self.parameters.builder_on(self.dtype, &Device::Cpu)
    }

    fn variable(&mut self, dims: &[usize]) -> Result<Tensor> {
        let variable = Var::from_tensor(
            &random(dims, self.seed.at(self.inputs.len() as u64)).to_dtype(self.dtype)?,
        )?;
        self.inputs.push(variable.clone());
        Ok(variable.into_inner())
    }

    fn batch(&mut self, lengths: &[usize], features: usize) -> Result<Packed> {
        let packing = Packing::new(lengths);
        Packed::new(self.variable(&[packing.rows(), features])?, packing)
    }
}

/// Compares the outputs of `operation`, and every gradient of a random projection of them.
fn twins(seed: u64, operation: impl Fn(&mut Source) -> Result<Vec<Tensor>>) {
    let run = |dtype| -> Result<Vec<Tensor>> {
        let mut source = Source {
            dtype,
            seed: Seed::new(seed),
            parameters: Parameters::seeded(seed),
            inputs: Vec::new(),
        };
        let mut results = operation(&mut source)?;
        let mut loss = Tensor::zeros((), dtype, &Device::Cpu)?;
        for (index, output) in (0..)
            .zip(&results)
            .filter(|(_, output)| output.elem_count() > 0)
        {
            let probe =
                random(output.dims(), source.seed.named("probe").at(index)).to_dtype(dtype)?;
            loss = (loss + (output * probe)?.sum_all()?)?;
        }
        let gradients = Loss::new(loss, 1.0)?.backward()?;
        for variable in source.inputs.iter().chain(&source.parameters.vars()) {
            results.push(
                gradients
                    .get(variable)
                    .map_or(variable.zeros_like(), |gradient| {
                        gradient.to_dense(variable)
                    })?,
            );
        }
        Ok(results)
    };
    let expected = run(DType::F64).unwrap();
    for engine in engines(1 + seed as usize % 4) {
        let found = engine.scope(|| run(DType::F32)).unwrap();
        assert_eq!(found.len(), expected.len());
        for (index, (found, expected)) in found.iter().zip(&expected).enumerate() {
            assert_close(
                found,
                expected,
                &format!("{:?}, result {index}", engine.isa()),
            );
        }
    }
}

/// Sizes on both sides of every vector width, and a few that span several panels.
fn size() -> impl Strategy<Value = usize> {
    prop_oneof![4 => 1..=19usize, 2 => 30..=50usize, 1 => select(&[64usize, 100, 131, 210][..])]
}

fn lengths(longest: usize) -> impl Strategy<Value = Vec<usize>> {
    vec(0..=longest, 1..=14)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 32,
        ..ProptestConfig::default()
    })]

    #[test]
    fn recurrent_stacks(
        cell in select(&CELLS[..]), input in size(), hidden in size(), layers in 1..=2usize, lengths in lengths(30),
        [bidirectional, bias, with_state, with_dropout]: [bool; 4], seed: u64,
    ) {
        twins(seed, |source| {
            let config = RecurrentConfig::new(input, hidden).layers(layers).bidirectional(bidirectional).bias(bias);
            let stack = Recurrent::new(cell, config.dropout(if with_dropout { 0.25 } else { 0.0 }), source.builder())?;
            let dims = [layers * config.directions(), lengths.len(), hidden];
            let (h, c) = (source.variable(&dims)?, source.variable(&dims)?);
            let state = State::with_history(&h, cell.has_memory().then_some(&c))?;
            let output = stack.forward_train(&source.batch(&lengths, input)?, with_state.then_some(&state), source.seed)?;
            Ok([vec![output.steps.rows().clone()], vectors(&output.last)?].concat())
        });
    }

    #[test]
    fn linear_layers(rows in 1..300usize, inputs in size(), outputs in size(), bias: bool, seed: u64) {
        twins(seed, |source| {
            let build = if bias { Linear::new } else { Linear::without_bias };
            Ok(vec![build(inputs, outputs, source.builder())?.forward(&source.variable(&[2, rows, inputs])?)?])
        });
    }

    #[test]
fn large_linear_layers_on_few_rows(rows in 1..140usize, inputs in 250..300usize, outputs in 263..300usize, bias: bool, seed: u64) {
    twins(seed, |source| {
        let build = if bias { Linear::new } else { Linear::without_bias };
        Ok(vec![build(inputs, outputs, source.builder())?.forward(&source.variable(&[rows, inputs])?)?])
    });
}

#[test]
fn columns_and_cosines(lengths in vec([0..9usize, 0..20], 1..9), features in size(), seed: u64) {
    twins(seed, |source| {
        let (a, b) = (source.variable(&[6, features])?, source.variable(&[6, features])?);
        let joined = join(3, &[&a, &source.variable(&[2, 3, 5])?.transpose(0, 1)?, &b.detach()])?;
        let cosines = source.batch(lengths.as_flattened(), features)?.best_cosine_in_partner()?;
        let picked = pick_rows(&[&a, &b.reshape((2, 3, features))?.transpose(0, 1)?], [11, 0, 7, 7, 5, 6], (3, 2 * features))?;
        Ok(vec![picked, relu(&joined)?, contrast(&a, &b)?, contrast(&a, &a)?, cosines.rows().clone()])
    });
}

#[test]
    fn convolutions(
        items in 0..40usize, inputs in 1..=19usize, positions in prop_oneof![9 => 1..=12usize, 1 => Just(250)],
        stages in vec(vec((1..=37usize, select(&[1usize, 3, 5, 9][..])), 1..=3), 1..=3), budget in 0..100_000usize, seed: u64,
    ) {
        twins(seed, |source| {
            let (mut channels, mut layers) = (inputs, Vec::new());
            for (stage, filters) in stages.iter().enumerate() {
                let layer = |(index, &(outputs, width))| Conv1d::new(channels, outputs, width, source.builder().pp(stage).pp::<usize>(index));
                layers.push(filters.iter().enumerate().map(layer).collect::<Result<_>>()?);
                channels = filters.iter().map(|filter| filter.0).sum();
            }
            let items = if positions > 12 { items % 3 } else { items };
            Ok(vec![ConvStack::new(layers)?.budget(budget).forward(&source.variable(&[items, inputs, positions])?)?])
        });
    }

    #[test]
    fn layer_norm_and_dropout(rows in 1..300usize, features in size(), probability in 0.0..0.9f32, seed: u64) {
        twins(seed, |source| {
            // Two features always normalise to ±1, so their gradient is nothing but rounding.
            let input = source.variable(&[rows, features + 2])?;
            let normalised = LayerNorm::new(features + 2, source.builder())?.forward(&input)?;
            Ok(vec![dropout(&normalised, probability, source.seed)?])
        });
    }

    #[test]
    fn embeddings(count in size(), features in size(), lookups in 1..40usize, sparse: bool, seed: u64) {
        let mut rng = Seed::new(seed).rng();
        let ids = Tensor::from_iter((0..2 * lookups).map(|_| rng.random_range(0..count as u32)), &Device::Cpu).unwrap();
        twins(seed, |source| {
            let table = Embedding::new(count, features, source.builder())?;
            let table = if sparse { table.sparse() } else { table };
            Ok(vec![table.forward(&ids.reshape((2, lookups))?)?, table.forward(&ids.narrow(0, 1, lookups)?)?])
        });
    }

    #[test]
    fn packing_padding_and_pooling(lengths in lengths(9), features in size(), seed: u64) {
        twins(seed, |source| {
            let sequences = lengths.iter().map(|&length| source.variable(&[length, features])).collect::<Result<Vec<_>>>()?;
            let joined = Packed::from_sequences(&sequences)?;
            let cut = Packed::from_padded(&source.variable(&[lengths.len(), 10, features])?, &lengths)?;
            let mut outputs = cut.to_sequences()?;
            outputs.push(joined.to_padded_steps(11, -2.0)?);
            for pooling in [Pooling::Sum, Pooling::Mean, Pooling::Max, Pooling::Last] {
                outputs.push(cut.pool(pooling)?);
            }
            Ok(outputs)
        });
    }

    #[test]
    fn cross_entropies(rows in 1..260usize, features in size(), classes in 2..240usize, [bias, weighted]: [bool; 2], seed: u64) {
        let mut rng = Seed::new(seed).rng();
        let label = |_| if rng.random_bool(0.2) { -1 } else { rng.random_range(0..classes as i64) };
        let labels = Tensor::from_iter((0..rows).map(label), &Device::Cpu).unwrap();
        let weights = (0..classes).map(|_| if weighted { rng.random() } else { 1.0 }).collect();
        let entropy = CrossEntropy::default().ignore(-1).class_weights(weights);
        twins(seed, |source| {
            let build = if bias { Linear::new } else { Linear::without_bias };
            let (head, input) = (build(features, classes, source.builder())?, (source.variable(&[rows, features])? * 8.0)?);
            let logits = (source.variable(&[rows, classes])? * 8.0)?;
            Ok(vec![entropy.of_linear(&head, &input, &labels)?.mean()?, entropy.of_logits(&logits, &labels)?.mean()?])
        });
    }

    #[test]
    fn ctc_losses(lengths in lengths(25), classes in 2..40u32, seed: u64) {
        let mut rng = Seed::new(seed).rng();
        let blank = rng.random_range(0..classes);
        let target = |frames: &usize| (0..rng.random_range(0..=frames / 2 + 1)).map(|_| (blank + rng.random_range(1..classes)) % classes).collect();
        let targets: Vec<Vec<u32>> = lengths.iter().map(target).collect();
        twins(seed, |source| {
            let result = ctc(&source.batch(&lengths, classes as usize)?.apply(&|rows: &Tensor| rows * 5.0)?, &targets, blank)?;
            let each = Tensor::from_iter(result.per_sequence.iter().map(|loss| loss.unwrap_or(-1.0)), &Device::Cpu)?;
            Ok(vec![result.loss.mean()?, each.to_dtype(source.dtype)?])
        });
    }

    #[test]
    fn squared_errors(rows in 1..900usize, features in size(), seed: u64) {
        let mask = random(&[rows, features], Seed::new(seed)).gt(-0.5).unwrap();
        twins(seed, |source| {
            let (predictions, targets) = (source.variable(&[rows, features])?, source.variable(&[rows, features])?);
            Ok(vec![mse(&predictions, &targets)?.mean()?, masked_mse(&predictions, &targets, &mask)?.mean()?])
        });
    }

    #[test]
    fn optimizers(rows in size(), features in size(), rule in 0..3, clip in 0.01..0.2, seed: u64) {
        twins(seed, |source| {
            let (layer, input) = (Linear::new(features, rows, source.builder())?, source.variable(&[5, features])?);
            let targets = source.variable(&[5, rows])?;
            // With the default epsilon, Adam turns the rounding of a gradient near zero into a full step.
            let adam = AdamConfig::default().learning_rate(0.05).epsilon(1e-4).weight_decay(0.1).clip(clip);
            let mut optimizer: Optimizer = match rule {
                0 => Adam::new(&source.parameters, adam).into(),
                1 => AdamW::new(&source.parameters, adam).into(),
                _ => Sgd::new(&source.parameters, SgdConfig::default().learning_rate(0.5).momentum(0.8).clip(clip)).into(),
            };
            for _ in 0..3 {
                optimizer.step(mse(&layer.forward(&input)?, &targets)?)?;
            }
            let state = optimizer.state()?.into_values().chain(source.parameters.snapshot()?.into_values());
            state.map(|tensor| tensor.to_dtype(source.dtype)).collect()
        });
    }
}

#[test]
fn convolutions_wide_enough_to_take_positions_in_pairs() {
    for (items, positions) in [(30, 10), (5, 13), (2, 250)] {
        twins(1, |source| {
            let filter = |name, inputs, outputs, width| {
                Conv1d::new(inputs, outputs, width, source.builder().pp(name))
            };
            let stages = vec![
                vec![filter("a", 67, 61, 3)?, filter("b", 67, 3, 5)?],
                vec![filter("c", 64, 5, 1)?, filter("d", 64, 72, 3)?],
            ];
            Ok(vec![
                ConvStack::new(stages)?.forward(&source.variable(&[items, 67, positions])?)?,
            ])
        });
    }
}
