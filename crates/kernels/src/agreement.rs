//! Every instruction set and thread count agrees with the portable path on one thread.
//!
//! The crates above hold the portable path to the plain twins and to PyTorch. These tests need
//! no candle, so they also run under an emulator, and they alone reach the `wide` geometry.

use std::sync::Arc;

use rand::Rng;

use crate::*;

/// bf16 keeps 8 bits, and rounding tips some inputs of a ReLU over zero.
const BF16_TOLERANCE: f32 = 0.25;

fn random(count: usize, seed: u64) -> Vec<f32> {
    let mut rng = Seed::new(seed).rng();
    (0..count).map(|_| rng.random_range(-0.3..0.3)).collect()
}

/// Returns whether tiles took any product.
fn agree(what: &str, run: impl Fn(&Engine) -> Vec<Vec<f32>>) -> bool {
    let engine = |isa, threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        Engine::new(isa)
            .with_pool(Arc::new(pool.unwrap()))
            .training(true)
    };
    let is_portable = |isa: &Isa| isa.name() == "portable";
    let portable = Isa::available().into_iter().find(is_portable).unwrap();
    let (expected, mut is_tiled) = (run(&engine(portable, 1)), false);
    let check = |found: &[Vec<f32>], tolerance: f32, what: String| {
        for (index, (found, expected)) in found.iter().zip(&expected).enumerate() {
            let bound = tolerance
                * expected
                    .iter()
                    .fold(0f32, |most, value| most.max(value.abs()));
            let close = (found.iter().zip(expected))
                .all(|(found, expected)| (found - expected).abs() <= bound);
            assert!(
                close && bound > 0.0 && found.len() == expected.len(),
                "{what}: result {index}"
            );
        }
    };
    for isa in Isa::testable() {
        for threads in [1, 3, 7, 16] {
            let (what, engine) = (
                format!("{what}, {isa:?}, {threads} threads"),
                engine(isa, threads),
            );
            let found = run(&engine);
            assert!(found == run(&engine), "{what}: two runs differ");
            check(&found, 1e-4, what.clone());
            if threads > 3 {
                continue;
            }
            let rounded = run(&engine.clone().with_precision(Precision::Bf16));
            assert!(
                isa.has_bf16() || rounded == found,
                "{what}: bf16 is not f32"
            );
            check(&rounded, BF16_TOLERANCE, format!("{what}, bf16"));
            is_tiled |= isa.name() == "amx-stand-in"
                && rounded != found
                && run(&engine.training(false)) != found;
        }
    }
    is_tiled
}

#[test]
fn recurrent_layers() {
    let ragged = &[30, 0, 41, 7, 41, 19, 25, 33, 2, 38, 29, 31, 12][..];
    for cell in [Cell::RnnTanh, Cell::RnnRelu, Cell::Lstm, Cell::Gru] {
        for (input, hidden, directions, lengths) in [
            (3, 5, 2, ragged),
            (13, 37, 1, ragged),
            (200, 64, 2, ragged),
            (7, 250, 1, ragged),
            (3, 190, 2, ragged),
            (50, 130, 1, &[3; 70]),
            (70, 250, 1, &[1]),
            (45, 99, 2, &[2, 0, 3]),
        ] {
            let packing = Packing::new(lengths);
            let size = cell.gates() * hidden;
            let values =
                [size * input, size * hidden, size, size].map(|count| random(count, count as u64));
            let values = values.map(|values| {
                values
                    .iter()
                    .map(|value| value / 3.0 + 0.002)
                    .collect::<Vec<_>>()
            });
            let weights = Weights {
                weight_ih: &values[0][..],
                weight_hh: &values[1][..],
                biases: Some([&values[2][..], &values[3][..]]),
            };
            let weights = &[weights; 2][..directions];
            let rows = random(packing.rows() * input, 1);
            let d_steps = random(packing.rows() * directions * hidden, 2);
            let state = random(directions * packing.sequences() * hidden, 3);
            let state = LayerState {
                h: Some(&state[..]),
                c: cell.has_memory().then_some(&state[..]),
            };
            let is_tiled = agree(&format!("{cell:?} {input} to {hidden}"), |engine| {
                let shape = LayerShape {
                    cell,
                    input,
                    hidden,
                };
                let layer = Layer::new(engine, shape, weights).unwrap();
                let packed = layer
                    .forward(engine, &packing, &rows, state)
                    .unwrap()
                    .0
                    .steps;
                assert!(layer.infer(engine, &packing, &rows, state).unwrap().steps == packed);
                let (output, tape) = Layer::once(
                    engine,
                    (shape, weights),
                    (&packing, &rows),
                    state,
                    [true; 2],
                )
                .unwrap();
                let tape = tape.unwrap();
                let wanted = Wanted {
                    input: true,
                    weights: true,
                };
                let gradients = tape
                    .backward(engine, weights, &rows, Some(&d_steps), state, wanted)
                    .unwrap();
                let (last, initial) = (output.last, gradients.initial);
                let mut all: Vec<_> = [
                    Some(packed),
                    Some(output.steps),
                    last.h,
                    last.c,
                    gradients.input,
                    initial.h,
                    initial.c,
                ]
                .into_iter()
                .flatten()
                .collect();
                for weights in gradients.weights {
                    all.extend(
                        [weights.weight_ih, weights.weight_hh]
                            .into_iter()
                            .chain(weights.biases.unwrap()),
                    );
                }
                all
            });
            assert!(
                is_tiled || hidden < 64 || packing.rows() < 200,
                "{cell:?} {input} to {hidden}"
            );
        }
    }
}

#[test]
fn linear_layers_and_losses() {
    for (inputs, classes) in [(3, 2), (64, 5), (37, 401), (131, 150)] {
        let packing = Packing::new(&[150, 3, 0, 260, 80]);
        let rows = packing.rows();
        let weight = random(classes * inputs, 1);
        let bias = random(classes, 2);
        let input = random(rows * inputs, 3);
        let linear = Linear::new(&weight, Some(&bias), inputs, classes).unwrap();
        let labels: Vec<i64> = (0..rows)
            .map(|row| (row * 7 % (classes + 1)) as i64 - 1)
            .collect();
        let labels = Labels::new(&labels, classes, Some(-1), None).unwrap();
        let target: Vec<u32> = (0..40)
            .map(|at| 1 + (at * at % (classes - 1)) as u32)
            .collect();
        let targets = [&target[..], &target[..1], &[], &target[5..], &[]];
        let is_tiled = agree(&format!("{inputs} to {classes}"), |engine| {
            let logits = linear.forward(engine, &input).unwrap();
            let entropy = cross_entropy(engine, &logits, &labels, true).unwrap();
            let d_logits = entropy.gradient.unwrap();
            let (d_weight, d_bias) = linear.weight_gradients(engine, &input, &d_logits).unwrap();
            let head = linear_cross_entropy(engine, linear, &input, &labels, true).unwrap();
            let fused = head.gradient.unwrap();
            let aligned = ctc(engine, &packing, (&logits, classes), &targets, 0, true).unwrap();
            let squared = squared_error(engine, &logits, &d_logits, None, true).unwrap();
            let sums = [
                entropy.sum,
                head.sum,
                squared.sum,
                aligned.losses.iter().flatten().sum(),
            ];
            let mut all = vec![
                linear.input_gradient(engine, &d_logits).unwrap(),
                logits,
                d_logits,
                d_weight,
                d_bias,
            ];
            all.extend([
                fused.input,
                fused.weight,
                fused.bias,
                aligned.gradient.unwrap(),
                squared.gradient.unwrap(),
            ]);
            all.extend(sums.map(|sum| vec![sum as f32]));
            all
        });
        assert_eq!(is_tiled, inputs > 100);
    }
}

#[test]
fn passes_over_memory() {
    let features = 37;
    let (values, gradient) = (random(9001 * features, 1), random(9001 * features, 2));
    let norm = LayerNorm::new(&values[..features], &gradient[..features], 1e-5).unwrap();
    let adam = AdamStep {
        scale: 0.5,
        rate: 0.1,
        betas: [0.9, 0.99],
        epsilon: 1e-3,
        coupled_decay: 0.1,
        decoupled_decay: 0.1,
        number: 2,
    };
    let sgd = SgdStep {
        scale: 0.5,
        rate: 0.1,
        momentum: 0.9,
        decay: 0.1,
    };
    agree("passes", |engine| {
        let (mut parameter, mut mean, mut square) =
            (values.clone(), gradient.clone(), vec![0.1; values.len()]);
        adam.apply(engine, &mut parameter, &gradient, [&mut mean, &mut square])
            .unwrap();
        sgd.apply(engine, &mut parameter, &gradient, &mut mean)
            .unwrap();
        let mut all = vec![
            parameter,
            mean,
            square,
            vec![sum_of_squares(engine, &values) as f32],
        ];
        all.extend([
            dropout(engine, &values, 0.3, Seed::new(1)).unwrap(),
            norm.forward(engine, &values).unwrap(),
        ]);
        all.extend(norm.backward(engine, &values, &gradient).unwrap());
        all
    });
}

#[test]
fn convolutions_whatever_their_budget() {
    let sizes = [(9, 16, 1), (9, 21, 5), (37, 70, 3), (70, 50, 3)];
    let values = sizes
        .map(|(inputs, outputs, width)| [random(inputs * outputs * width, 1), random(outputs, 2)]);
    let filter = |index: usize| Filter {
        weight: &values[index][0],
        bias: &values[index][1],
        width: sizes[index].2,
    };
    let (input, d_output) = (random(130 * 9 * 7, 3), random(130 * 50 * 7, 4));
    let is_tiled = agree("convolutions", |engine| {
        let stack = Convolutions::new(
            engine,
            [9, 7],
            &[vec![filter(0), filter(1)], vec![filter(2)], vec![filter(3)]],
        )
        .unwrap();
        let tile = 34 * 7 * (37 + 70 + 50) * size_of::<f32>();
        let [none, some, all] =
            [(0, 0), (2 * tile + 1, 2 * tile), (usize::MAX, 4 * tile)].map(|(budget, bytes)| {
                let (output, kept) = stack.forward(engine, &input, budget).unwrap();
                assert_eq!(kept.bytes(), bytes);
                let gradients = stack
                    .backward(
                        engine,
                        &input,
                        &kept,
                        &d_output,
                        Wanted {
                            input: true,
                            weights: true,
                        },
                    )
                    .unwrap();
                [output, gradients.input.unwrap()]
                    .into_iter()
                    .chain(gradients.filters.into_iter().flatten())
                    .collect::<Vec<_>>()
            });
        assert!(none == all && some == all);
        all
    });
    assert!(is_tiled);
}

#[test]
fn wide_layers_on_few_rows_and_picked_rows() {
    let weight = random(70 * 1003, 1);
    let input = random(47 * 1003, 2);
    let d_output = random(47 * 70, 3);
    let indices: Vec<u32> = (0..300)
        .map(|index| {
            if index % 9 == 0 {
                Picking::FILLER
            } else {
                index * 7 % 100
            }
        })
        .collect();
    let is_tiled = agree("wide", |engine| {
        let linear = Linear::new(&weight, None, 1003, 70).unwrap();
        let picking = Picking {
            indices: &indices,
            width: 1003,
        };
        let picked = picking.forward(engine, &[&weight, &input], 0.5).unwrap();
        vec![
            linear.forward(engine, &input).unwrap(),
            linear.input_gradient(engine, &d_output).unwrap(),
            linear
                .weight_gradients(engine, &input, &d_output)
                .unwrap()
                .0,
            picking.backward(engine, 3..140, &picked).unwrap(),
            picked,
        ]
    });
    assert!(is_tiled);
}
