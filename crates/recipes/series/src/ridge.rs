//! Ridge regression with up to a few thousand inputs, or rows.

use rayon::prelude::*;

/// For each output, a weight for each input.
type Weights = Vec<Vec<f64>>;

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Adds `factor` times each value of `row` to its sum.
fn add_scaled(sums: &mut [f64], row: &[f64], factor: f64) {
    for (sum, value) in sums.iter_mut().zip(row) {
        *sum += factor * value;
    }
}

/// Adds `sign` times the outer product of `row` to the lower triangle of `gram`.
fn add_product(gram: &mut [f64], row: &[f64], sign: f64) {
    for (index, sums) in gram.chunks_exact_mut(row.len()).enumerate() {
        add_scaled(&mut sums[..=index], row, sign * row[index]);
    }
}

/// Solves a positive definite system from its lower triangle, by Cholesky's factor.
fn solve(mut matrix: Vec<f64>, mut values: Vec<f64>) -> Vec<f64> {
    let size = values.len();
    for row in 0..size {
        for column in 0..=row {
            let [own, other] = [row, column].map(|index| &matrix[index * size..][..column]);
            let rest = matrix[row * size + column] - dot(own, other);
            matrix[row * size + column] = match column == row {
                true => rest.sqrt(),
                false => rest / matrix[column * size + column],
            };
        }
        values[row] =
            (values[row] - dot(&matrix[row * size..][..row], &values)) / matrix[row * size + row];
    }
    for row in (0..size).rev() {
        values[row] /= matrix[row * size + row];
        for column in 0..row {
            values[column] -= matrix[row * size + column] * values[row];
        }
    }
    values
}

/// The weights of each output. `rows` have a value for each of the `penalties`, and `targets` as
/// many rows of `outputs`, with NaN where one is not known. An output that cannot be fitted gets zeros.
pub(crate) fn fit(rows: &[f64], targets: &[f64], outputs: usize, penalties: &[f64]) -> Weights {
    let size = penalties.len();
    if rows.len() / size < size {
        return fit_wide(rows, targets, outputs, penalties);
    }
    let mut gram = vec![0.0; size * size];
    rows.chunks_exact(size)
        .for_each(|row| add_product(&mut gram, row, 1.0));
    (0..size).for_each(|index| gram[index * size + index] += penalties[index]);
    let of_output = |output: usize| {
        let (mut gram, mut products) = (gram.clone(), vec![0.0; size]);
        let targets = targets.iter().skip(output).step_by(outputs);
        for (row, &target) in rows.chunks_exact(size).zip(targets) {
            match target.is_nan() {
                true => add_product(&mut gram, row, -1.0),
                false => add_scaled(&mut products, row, target),
            }
        }
        Some(solve(gram, products))
            .filter(|weights| weights.iter().all(|weight| weight.is_finite()))
            .unwrap_or(vec![0.0; size])
    };
    (0..outputs).into_par_iter().map(of_output).collect()
}

/// The same from the products of the rows with each other, which are fewer than those of the columns.
fn fit_wide(rows: &[f64], targets: &[f64], outputs: usize, penalties: &[f64]) -> Weights {
    /// It stands for none, which this form cannot have.
    const LEAST_PENALTY: f64 = 1e-6;
    let size = penalties.len();
    let rows = Vec::from_iter(rows.chunks_exact(size));
    let shrink = |(value, penalty): (&f64, &f64)| value / penalty.max(LEAST_PENALTY);
    let shrunk = |row: &[f64]| Vec::from_iter(row.iter().zip(penalties).map(shrink));
    let with_earlier = |index: usize| {
        let own = shrunk(rows[index]);
        Vec::from_iter(rows[..=index].iter().map(|other| dot(&own, other)))
    };
    let products: Vec<_> = (0..rows.len()).into_par_iter().map(with_earlier).collect();
    let of_output = |output: usize| {
        let target = |row: usize| targets[row * outputs + output];
        let known = Vec::from_iter((0..rows.len()).filter(|&row| !target(row).is_nan()));
        let entry = |one: usize, other: usize| {
            products[one].get(other).unwrap_or(&0.0) + f64::from(one == other)
        };
        let row = |one: usize| known.iter().map(move |&other| entry(one, other));
        let matrix = known.iter().copied().flat_map(row);
        let wanted = known.iter().map(|&row| target(row)).collect();
        let (factors, mut sums) = (solve(matrix.collect(), wanted), vec![0.0; size]);
        if factors.iter().all(|factor| factor.is_finite()) {
            for (&row, factor) in known.iter().zip(factors) {
                add_scaled(&mut sums, rows[row], factor);
            }
        }
        shrunk(&sums)
    };
    (0..outputs).into_par_iter().map(of_output).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_give_the_same_weights() {
        let rows = Vec::from_iter((0..24).map(|place| {
            if place % 4 == 3 {
                1.0
            } else {
                f64::from(place * place).sin()
            }
        }));
        let (targets, penalties) = ([3.0, 1.0, f64::NAN, -2.0, 0.5, 4.0], [1.0, 2.0, 1.0, 0.0]);
        let [tall, wide] = [fit, fit_wide].map(|fit| fit(&rows, &targets, 1, &penalties).remove(0));
        assert!(
            tall[3].abs() > 0.1
                && tall
                    .iter()
                    .zip(&wide)
                    .all(|(one, other)| (one - other).abs() < 1e-5)
        );
    }

    #[test]
    fn a_known_system_is_solved() {
        let solution = solve(
            vec![4.0, 0.0, 0.0, 2.0, 5.0, 0.0, -2.0, 1.0, 6.0],
            vec![2.0, 15.0, 18.0],
        );
        assert!(
            solution
                .iter()
                .zip([1.0, 2.0, 3.0])
                .all(|(found, expected)| (found - expected).abs() < 1e-12),
            "{solution:?}"
        );
    }
}
