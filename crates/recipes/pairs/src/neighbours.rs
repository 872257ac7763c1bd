//! The nearest of many vectors, exactly or by a graph.

use candle_core::{Device, Module, Tensor};
use hnsw_rs::prelude::{Distance, Hnsw};
use rayon::prelude::*;
use refrain_recipes_core::Result;
use refrain_tensor::Linear;
use refrain_tensor::fused::read;
use refrain_train::Progress;

use crate::tokens::in_bytes;
use crate::words::highest;

/// The links of a point in the graph, and the candidates in building it and in a search.
const LINKS: usize = 16;
const CANDIDATES: [usize; 2] = [48, 48];

/// Compares a query with every vector.
pub(crate) struct Exact {
    /// For a query `q`, `v·q − |v|²/2` of each vector `v`: the nearest has the highest.
    nearness: Linear,
}

impl Exact {
    pub fn new(vectors: &Tensor) -> Result<Self> {
        let half = |vector: &[f32]| -vector.iter().map(|value| value * value).sum::<f32>() / 2.0;
        let (values, width) = (read(vectors)?, vectors.dim(1)?);
        let halves: Vec<f32> = values.par_chunks(width).map(half).collect();
        let halves = Tensor::new(halves, &Device::Cpu)?;
        let nearness = Linear::from_weights(vectors.clone(), Some(halves))?;
        Ok(Self { nearness })
    }

    /// For each row of `queries`, the `count` nearest, in order.
    pub fn nearest(&self, queries: &Tensor, count: usize) -> Result<Vec<Vec<usize>>> {
        let nearness = self.nearness.forward(queries)?;
        let of_row = |row: &[f32]| highest(row.iter().copied().enumerate(), count).collect();
        let (values, width) = (read(&nearness)?, nearness.dim(1)?);
        Ok(values.par_chunks(width).map(of_row).collect())
    }
}

struct Squares;

impl Distance<i8> for Squares {
    fn eval(&self, left: &[i8], right: &[i8]) -> f32 {
        let apart = |(&left, &right): (&i8, &i8)| i16::from(left).wrapping_sub(right.into());
        let apart = left.iter().zip(right).map(apart).map(i32::from);
        apart.fold(0i32, |sum, own| sum.wrapping_add(own.wrapping_mul(own))) as f32
    }
}

/// For each row of `vectors`, about its `count` nearest, itself included. A graph of small worlds
/// (HNSW) over a byte for each value finds candidates, and their true distances decide.
pub(crate) fn approximate(
    vectors: &Tensor,
    count: usize,
    progress: &dyn Progress,
) -> Result<Vec<Vec<usize>>> {
    let centred = vectors.broadcast_sub(&vectors.mean_keepdim(0)?)?;
    let (values, (rows, width)) = (read(&centred)?, vectors.dims2()?);
    let values = &values[..];
    let bytes = Vec::from_iter(in_bytes(values));
    let graph = Hnsw::new(LINKS, rows, 16, CANDIDATES[0], Squares);
    progress.begin("indexing", rows);
    // One thread builds it, so that it is the same every time.
    for (row, point) in bytes.chunks(width).enumerate() {
        graph.insert_slice((point, row));
        progress.advance(1, "");
    }
    progress.end();
    let of_row = |(point, own): (&[i8], &[f32])| {
        let found = graph.search(point, 2 * count, CANDIDATES[1].max(2 * count));
        let nearness = |row: usize| {
            let both = own.iter().zip(&values[row * width..]);
            (row, -both.map(|(a, b)| (a - b).powi(2)).sum::<f32>())
        };
        highest(found.iter().map(|own| nearness(own.d_id)), count).collect()
    };
    let points = bytes.par_chunks(width).zip(values.par_chunks(width));
    Ok(points.map(of_row).collect())
}

#[cfg(test)]
mod tests {
    use rand::Rng;
    use refrain_tensor::Seed;
    use refrain_train::Quiet;

    use super::*;

    #[test]
    fn the_graph_finds_nearly_all_of_the_nearest_and_the_same_each_time() {
        let mut rng = Seed::new(0).rng();
        let values = Vec::from_iter((0..1500 * 16).map(|_| rng.random_range(4.0..5f32)));
        let vectors = Tensor::from_vec(values, (1500, 16), &Device::Cpu).unwrap();
        let exact = Exact::new(&vectors).unwrap().nearest(&vectors, 10).unwrap();
        let [found, again] = [(); 2].map(|()| approximate(&vectors, 10, &Quiet).unwrap());
        let shared = exact
            .iter()
            .zip(&found)
            .flat_map(|(exact, found)| exact.iter().filter(|own| found.contains(own)));
        assert!(shared.count() > 14_500 && found == again);
    }
}
