//! The register tile: a few rows times a panel of a few vectors.

use std::ops::Range;

use super::matrix::{Matrix, fits};
use super::unit::{Start, Target};
use crate::buffer::LINE;
use crate::simd::{MAX_LANES, Simd, Vector, prefetch};

const MAX_ROWS: usize = 8;
const MAX_VECTORS: usize = 4;
/// The steps of depth between two updates of the pointers.
const UNROLL: usize = 4;

/// The vectors across the widest panel: tiles are 6 × 4 with 32 registers, and 6 × 2 with 16.
/// 4 × 3 would take all 16, and the compiler then keeps one sum in memory.
const fn panel_vectors<S: Simd>() -> usize {
    if S::REGISTERS >= 32 { MAX_VECTORS } else { 2 }
}

/// The columns of the widest panel.
pub(super) const fn panel_width<S: Simd>() -> usize {
    panel_vectors::<S>() * S::LANES
}

/// Rows of a panel that are used at once. They stay in the L1 cache. This alone sets the order of
/// the additions, so a row's product has the same bits whatever rows stand beside it.
pub(super) const fn block_depth<S: Simd>() -> usize {
    if panel_width::<S>() <= LINE { 256 } else { 128 }
}

/// The columns of each panel, in whole vectors.
#[inline(always)]
pub(super) fn panel_ranges<S: Simd>(columns: usize) -> impl Iterator<Item = Range<usize>> {
    let (mut done, vectors) = (0, columns.div_ceil(S::LANES));
    std::iter::from_fn(move || {
        let first = done;
        done += next_share(vectors - done, const { panel_vectors::<S>() });
        (done > first).then_some(first * S::LANES..done * S::LANES)
    })
}

/// The rows that fit in the registers beside one row of the panel and one broadcast value.
const fn tile_rows<S: Simd>(vectors: usize) -> usize {
    let rows = (S::REGISTERS - vectors - 1) / vectors;
    if rows < MAX_ROWS { rows } else { MAX_ROWS }
}

/// How many of `left` items go next, at most `most`. The last two shares are evened out, since
/// a narrow tile waits on the latency of its few accumulators.
#[inline(always)]
fn next_share(left: usize, most: usize) -> usize {
    if left > most && left < 2 * most {
        left.div_ceil(2)
    } else {
        left.min(most)
    }
}

/// `target[.., ..columns] = start + left × panel`, where the panel is `columns` wide, rounded up
/// to whole vectors.
#[inline(always)]
pub(super) fn multiply_panel<S: Simd>(
    simd: S,
    left: Matrix,
    panel: Matrix,
    start: Start,
    target: Target,
    columns: usize,
) {
    if columns == panel.columns {
        whole_vectors(simd, left, panel, start, target);
    } else {
        ragged_edge(simd, left, panel, start, target, columns);
    }
}

/// The same for some of the widest panels, which are equally far apart in `panels`.
#[inline(always)]
pub(super) fn multiply_panels<S: Simd>(
    simd: S,
    left: &Matrix,
    panels: Run,
    start: Start,
    target: Target,
) {
    if const { panel_vectors::<S>() == MAX_VECTORS } {
        tiles::<S, MAX_VECTORS>(simd, left, &panels, start, target)
    } else {
        tiles::<S, 2>(simd, left, &panels, start, target)
    }
}

/// `count` panels that begin `gap` values apart, with rows that are `stride` apart.
pub(super) struct Run<'a> {
    pub values: &'a [f32],
    pub stride: usize,
    pub count: usize,
    pub gap: usize,
}

#[inline(always)]
fn whole_vectors<S: Simd>(simd: S, left: Matrix, panel: Matrix, start: Start, target: Target) {
    assert!(left.columns == panel.rows && panel.column_stride == 1);
    let vectors = panel.columns / S::LANES;
    let panel = Run {
        values: panel.values,
        stride: panel.row_stride,
        count: 1,
        gap: 0,
    };
    match vectors {
        1 => tiles::<S, 1>(simd, &left, &panel, start, target),
        2 => tiles::<S, 2>(simd, &left, &panel, start, target),
        3 if const { panel_vectors::<S>() >= 3 } => {
            tiles::<S, 3>(simd, &left, &panel, start, target)
        }
        4 if const { panel_vectors::<S>() >= 4 } => {
            tiles::<S, 4>(simd, &left, &panel, start, target)
        }
        vectors => unreachable!("a panel of {vectors} vectors"),
    }
}

/// Tiles store whole vectors, so a target that ends inside one goes through a copy.
#[inline(never)]
fn ragged_edge<S: Simd>(
    simd: S,
    left: Matrix,
    panel: Matrix,
    start: Start,
    (target, stride): Target,
    columns: usize,
) {
    const ROWS: usize = 24;
    let mut edge = [0.0; ROWS * MAX_VECTORS * MAX_LANES];
    for rows in crate::ranges::ranges(left.rows, ROWS) {
        let own = left.rows(rows.clone());
        whole_vectors(simd, own, panel, Start::Zero, (&mut edge, panel.columns));
        for (row, products) in rows.zip(edge.chunks_exact(panel.columns)) {
            let pairs = target[row * stride..][..columns].iter_mut().zip(products);
            match start {
                Start::Zero => pairs.for_each(|(value, product)| *value = *product),
                Start::Target => pairs.for_each(|(value, product)| *value += product),
                Start::Row(row) => {
                    (pairs.zip(row)).for_each(|((value, product), first)| *value = first + product)
                }
            }
        }
    }
}

/// Pointers to the corner of a tile in each operand, with their strides.
#[derive(Clone, Copy)]
struct Operands {
    depth: usize,
    left: *const f32,
    left_row_stride: usize,
    left_column_stride: usize,
    panel: *const f32,
    panel_stride: usize,
    panel_gap: usize,
    /// What the product is added to, or null for zero.
    addend: *const f32,
    addend_stride: usize,
    target: *mut f32,
    target_stride: usize,
}

impl Operands {
    #[inline(always)]
    fn pass_rows(&mut self, rows: usize) {
        self.left = self.left.wrapping_add(rows * self.left_row_stride);
        self.addend = self.addend.wrapping_add(rows * self.addend_stride);
        self.target = self.target.wrapping_add(rows * self.target_stride);
    }

    #[inline(always)]
    fn pass_panels(&mut self, panels: usize, width: usize) {
        self.panel = self.panel.wrapping_add(panels * self.panel_gap);
        self.target = self.target.wrapping_add(panels * width);
        if !self.addend.is_null() {
            self.addend = self.addend.wrapping_add(panels * width);
        }
    }
}

/// All tiles down some panels. Not inlined, so that each instruction set has one copy.
#[inline(never)]
fn tiles<S: Simd, const VECTORS: usize>(
    simd: S,
    left: &Matrix,
    panel: &Run,
    start: Start,
    target: Target,
) {
    if left.column_stride == 1 {
        tiles_of::<S, VECTORS, false>(simd, left, panel, start, target)
    } else {
        assert!(left.row_stride == 1 || left.rows <= 1);
        tiles_of::<S, VECTORS, true>(simd, left, panel, start, target)
    }
}

/// One of the left factor's strides is 1: its rows' if it is `TURNED`, and else its columns'.
/// Knowing which saves a quarter of the instructions in the tile.
#[inline(always)]
fn tiles_of<S: Simd, const VECTORS: usize, const TURNED: bool>(
    simd: S,
    left: &Matrix,
    panel: &Run,
    start: Start,
    (target, stride): Target,
) {
    let width = VECTORS * S::LANES;
    let last = &panel.values[(panel.count - 1) * panel.gap..];
    assert!(fits(last.len(), left.columns, width, panel.stride));
    assert!(fits(target.len(), left.rows, panel.count * width, stride));
    let target = target.as_mut_ptr();
    let (addend, addend_stride) = start.addend((target, stride), panel.count * width);
    let mut top = Operands {
        depth: left.columns,
        left: left.values.as_ptr(),
        left_row_stride: left.row_stride,
        left_column_stride: left.column_stride,
        panel: panel.values.as_ptr(),
        panel_stride: panel.stride,
        panel_gap: panel.gap,
        addend,
        addend_stride,
        target,
        target_stride: stride,
    };
    simd.run(
        #[inline(always)]
        || {
            let mut panels = panel.count;
            // One or two rows have too few sums for one panel, and take several at once.
            macro_rules! across {
                ($($rows:literal by $vectors:literal),*) => {$(
                    if const { !TURNED && VECTORS == panel_vectors::<S>() && $vectors > VECTORS } {
                        while left.rows == $rows && panels >= $vectors / VECTORS {
                            // SAFETY: as below, and there are that many panels left.
                            unsafe { tile::<S, $rows, $vectors, false>(simd, &top) };
                            top.pass_panels($vectors / VECTORS, width);
                            panels -= $vectors / VECTORS;
                        }
                    }
                )*};
            }
            across!(1 by 8, 1 by 4, 2 by 4);
            for _ in 0..panels {
                let (mut at, mut remaining) = (top, left.rows);
                while remaining > 0 {
                    let rows = next_share(remaining, const { tile_rows::<S>(VECTORS) });
                    macro_rules! by_rows {
                        ($($rows:literal)*) => {
                            match rows {
                                $($rows if const { $rows <= tile_rows::<S>(VECTORS) } => {
                                    // SAFETY: a `Matrix` holds all its elements, the shapes of the
                                    // panels, the target and the addend were checked above, and `at`
                                    // is `remaining` rows from their ends.
                                    unsafe { tile::<S, $rows, VECTORS, TURNED>(simd, &at) }
                                })*
                                _ => unreachable!(),
                            }
                        };
                    }
                    by_rows!(1 2 3 4 5 6 7 8);
                    at.pass_rows(rows);
                    remaining -= rows;
                }
                top.pass_panels(1, width);
            }
        },
    );
}

/// # Safety
/// `left` must hold `ROWS × depth` elements, the panels `depth` rows of `VECTORS` vectors, and
/// `target` and a non-null `addend` `ROWS` such rows, each at its stride.
#[inline(always)]
#[expect(
    clippy::needless_range_loop,
    reason = "constant bounds keep the sums in registers"
)]
unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize, const TURNED: bool>(
    simd: S,
    at: &Operands,
) {
    let mut sums = [[simd.splat(0.0); VECTORS]; ROWS];
    let (row_stride, column_stride) = if TURNED {
        (1, at.left_column_stride)
    } else {
        (at.left_row_stride, 1)
    };
    let mut left = [at.left; ROWS];
    for row in 0..ROWS {
        left[row] = at.left.wrapping_add(row * row_stride);
    }
    let mut panel = at.panel;
    for row in 0..ROWS {
        for line in (0..VECTORS * S::LANES).step_by(LINE) {
            prefetch(at.target.wrapping_add(row * at.target_stride + line));
        }
    }
    // SAFETY: every access is to one of the elements that the caller vouches for.
    unsafe {
        macro_rules! advance {
            ($steps:expr) => {
                for step in 0..$steps {
                    let mut factors = [simd.splat(0.0); VECTORS];
                    for vector in 0..VECTORS {
                        let (index, vector_in_panel) =
                            (vector / panel_vectors::<S>(), vector % panel_vectors::<S>());
                        factors[vector] = read(
                            simd,
                            panel.add(index * at.panel_gap + vector_in_panel * S::LANES),
                        );
                    }
                    for row in 0..ROWS {
                        let value = simd.splat(*left[row].add(step * column_stride));
                        for vector in 0..VECTORS {
                            sums[row][vector] = value.mul_add(factors[vector], sums[row][vector]);
                        }
                    }
                    panel = panel.wrapping_add(at.panel_stride);
                }
                for row in 0..ROWS {
                    left[row] = left[row].wrapping_add($steps * column_stride);
                }
            };
        }
        for _ in 0..at.depth / UNROLL {
            advance!(UNROLL);
        }
        for _ in 0..at.depth % UNROLL {
            advance!(1);
        }
        if !at.addend.is_null() {
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    let addend = at.addend.add(row * at.addend_stride + vector * S::LANES);
                    sums[row][vector] = sums[row][vector] + read(simd, addend);
                }
            }
        }
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                let target = at.target.add(row * at.target_stride + vector * S::LANES);
                target
                    .cast::<S::Raw>()
                    .write_unaligned(sums[row][vector].raw);
            }
        }
    }
}

/// # Safety
/// `from` must point at `LANES` values.
#[inline(always)]
unsafe fn read<S: Simd>(simd: S, from: *const f32) -> Vector<S> {
    // SAFETY: the caller vouches for the values, and any bits are a valid vector.
    simd.wrap(unsafe { from.cast::<S::Raw>().read_unaligned() })
}
