//! The recurrent kernels on dying gates and wrong shapes.

use super::*;
use crate::Isa;

#[test]
fn dying_gates_leave_no_subnormal_on_the_tape_or_in_a_gradient() {
    let (input, hidden, steps) = (3, 5, 400);
    let packing = Packing::new(&[steps; 3]);
    // One sequence closes the gates slowly, one at once, and one lets its state fade.
    let value = |step: usize| [step as f32, 1e4, f32::from(step == 0)];
    let rows: Vec<f32> = (0..steps)
        .flat_map(value)
        .flat_map(|value| [value; 3])
        .collect();
    for isa in Isa::available() {
        for cell in [Cell::RnnTanh, Cell::RnnRelu, Cell::Lstm, Cell::Gru] {
            let engine = Engine::new(isa);
            let values = vec![-0.1; cell.gates() * hidden * hidden];
            let weight_ih = &values[..cell.gates() * hidden * input];
            let weights = [Weights {
                weight_ih,
                weight_hh: &values[..],
                biases: None,
            }; 2];
            let layer = Layer::new(
                &engine,
                LayerShape {
                    cell,
                    input,
                    hidden,
                },
                &weights,
            )
            .unwrap();
            let (output, tape) = layer
                .forward(&engine, &packing, &rows, LayerState::default())
                .unwrap();
            let ones = vec![1.0; 2 * 3 * hidden];
            let d_last = LayerState {
                h: Some(&ones[..]),
                c: cell.has_memory().then_some(&ones[..]),
            };
            let wanted = Wanted {
                input: true,
                weights: true,
            };
            let gradients = tape
                .backward(&engine, &weights, &rows, None, d_last, wanted)
                .unwrap();

            let states = [output.last, gradients.initial]
                .into_iter()
                .flat_map(|state| [state.h, state.c]);
            let weights = gradients
                .weights
                .into_iter()
                .flat_map(|weights| [weights.weight_ih, weights.weight_hh]);
            let results = states
                .chain([Some(output.steps), gradients.input])
                .flatten()
                .chain(weights);
            let tapes = tape.records.iter().map(|record| record.tapes[0].to_vec());
            for (index, values) in results.chain(tapes).enumerate() {
                assert!(
                    !values.iter().any(|value| value.is_subnormal()),
                    "{isa:?}, {cell:?}, array {index}"
                );
            }
        }
    }
}

#[test]
fn wrong_shapes_are_errors() {
    let engine = Engine::current().unwrap();
    let shape = LayerShape {
        cell: Cell::Gru,
        input: 2,
        hidden: 1,
    };
    let weights = Weights {
        weight_ih: &[0.0; 6][..],
        weight_hh: &[0.0; 3][..],
        biases: None,
    };
    assert!(Layer::new(&engine, shape, &[]).is_err());
    assert!(Layer::new(&engine, LayerShape { hidden: 2, ..shape }, &[weights]).is_err());
    let layer = Layer::new(&engine, shape, &[weights]).unwrap();
    let packing = Packing::new(&[2]);
    let error = layer
        .infer(&engine, &packing, &[0.0; 3], LayerState::default())
        .unwrap_err();
    assert_eq!(error.to_string(), "input: found 3 values, expected 4");
    let with_memory = LayerState {
        h: None,
        c: Some(&[0.0][..]),
    };
    assert!(
        layer
            .infer(&engine, &packing, &[0.0; 4], with_memory)
            .is_err()
    );
}
