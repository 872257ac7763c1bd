//! Every unit against the triple loop.

use rand::Rng;

use super::*;
use crate::{Isa, Seed};

fn random(count: usize, seed: u64, value: fn(f32) -> f32) -> Vec<f32> {
    let mut rng = Seed::new(seed).rng();
    Vec::from_iter((0..count).map(|_| value(rng.random_range(-4.0..4.0))))
}

/// Runs `check` on each unit of this CPU, with its name and the bits that it keeps of a factor.
fn each_unit(check: impl Fn(&str, i32, Products, &dyn Unit)) {
    for isa in Isa::testable() {
        let exact = Products::exact(isa.into());
        exact.on(false, |unit| check(isa.name(), 23, exact, unit));
        for (is_rounded, bits) in [(false, 16), (true, 8)] {
            if let Some(halves) = exact.with(isa.tiles, is_rounded).halves {
                halves.with_unit(|unit| check(isa.name(), bits, exact, unit));
            }
        }
    }
}

/// Small integers, whose products and sums are exact in any order, and in bf16.
#[test]
fn every_form_of_the_product_equals_the_triple_loop() {
    let small = (1..=17).flat_map(|rows| [1, 7, 16, 37, 48, 64, 83].map(|width| (rows, 5, width)));
    let large = [
        (30, 300, 50),
        (290, 131, 205),
        (200, 3, 256),
        (1, 300, 250),
        (2, 270, 256),
        (5, 64, 19),
        (7, 90, 777),
        (32, 32, 32),
        (49, 545, 273),
        (1090, 33, 17),
    ];
    for (rows, depth, columns) in small.chain(large) {
        let integers = |count, seed| random(count, seed, f32::round);
        let (left, right) = (integers(rows * depth, 1), integers(depth * columns, 2));
        let (bias, stride) = (integers(columns, 3), columns + 3);
        let before = integers(rows * stride, 4);
        let (mut left_turned, mut right_turned) = (left.clone(), right.clone());
        let (a, b) = (Matrix::dense(&left, depth), Matrix::dense(&right, columns));
        a.transpose_into(&mut left_turned, rows);
        b.transpose_into(&mut right_turned, depth);
        let turned = || Blocks::transpose_of(Matrix::dense(&right_turned, depth));

        for start in [Start::Zero, Start::Row(&bias), Start::Target] {
            let mut expected = before.clone();
            for (row, column) in (0..rows * columns).map(|at| (at / columns, at % columns)) {
                let terms = (0..depth).map(|k| left[row * depth + k] * right[k * columns + column]);
                expected[row * stride + column] = terms.sum::<f32>()
                    + match start {
                        Start::Zero => 0.0,
                        Start::Row(_) => bias[column],
                        Start::Target => before[row * stride + column],
                    };
            }
            each_unit(|name, bits, exact, unit| {
                let forms: [&dyn Fn(Target); 7] = [
                    &|target| unit.multiply(a, b, start, target),
                    &|target| {
                        unit.multiply(
                            Matrix::dense(&left_turned, rows).transposed(),
                            b,
                            start,
                            target,
                        )
                    },
                    &|target| unit.pack(&Blocks::of(b)).multiply(a, start, target),
                    &|target| unit.pack(&turned()).multiply(a, start, target),
                    &|target| unit.pack(&turned()).again(a, true, start, target),
                    &|target| {
                        exact
                            .prepare(turned(), [1, 1])
                            .again(a, true, start, target)
                    },
                    &|target| {
                        exact
                            .prepare(Blocks::of(b), [1, 1])
                            .multiply(a, start, target)
                    },
                ];
                for (index, form) in forms.into_iter().enumerate() {
                    let mut found = before.clone();
                    form((&mut found, stride));
                    assert!(
                        found == expected,
                        "{name}, {bits} bits, form {index}, {rows} x {depth} x {columns}"
                    );
                }
            });
        }
    }
}

#[test]
fn a_product_keeps_the_bits_of_its_unit_and_no_nan_is_lost() {
    let (mut left, right) = (random(40, 1, |value| value), random(50, 2, |value| value));
    left[17] = f32::from_bits(0x7f80_0001);
    each_unit(|name, bits, _, unit| {
        let mut found = vec![0.0; left.len() * right.len()];
        let (a, b) = (Matrix::dense(&left, 1), Matrix::dense(&right, right.len()));
        unit.multiply(a, b, Start::Zero, (&mut found, right.len()));
        let exact = left
            .iter()
            .flat_map(|&a| right.iter().map(move |&b| f64::from(a) * f64::from(b)));
        let errors = Vec::from_iter(
            exact
                .zip(found)
                .map(|(exact, found)| (f64::from(found) / exact - 1.0).abs()),
        );
        let worst = errors.iter().copied().fold(0.0, f64::max) * 2f64.powi(bits);
        assert!(
            (0.25..2.01).contains(&worst),
            "{name}, {bits} bits: {worst}"
        );
    });
    each_unit(|name, _, _, unit| {
        let mut found = [0.0; 40];
        unit.multiply(
            Matrix::dense(&left, 1),
            Matrix::dense(&[1.0], 1),
            Start::Zero,
            (&mut found, 1),
        );
        assert!(
            found
                .iter()
                .enumerate()
                .all(|(row, value)| value.is_nan() == (row == 17)),
            "{name}"
        );
    });
}
