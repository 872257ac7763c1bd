//! What every way of multiplying matrices offers. Each keeps its packed layout to itself.

use super::matrix::Matrix;

/// The rows of a result, and the distance between them.
pub(crate) type Target<'a> = (&'a mut [f32], usize);

pub(super) trait Unit {
    /// A copy of a right factor that many products share.
    fn pack(&self, right: &Blocks) -> Box<dyn Factor>;

    /// `target = start + left × right`. The left factor may be transposed.
    fn multiply(&self, left: Matrix, right: Matrix, start: Start, target: Target);
}

/// A right factor that is ready for products.
pub(crate) trait Factor: Send + Sync {
    /// `target = start + left × self`
    fn multiply(&self, left: Matrix, start: Start, target: Target);

    /// The same for one of many products of a few rows. If these take turns going `backwards`,
    /// each may begin with the weights that are still in cache.
    fn again(&self, left: Matrix, _backwards: bool, start: Start, target: Target) {
        self.multiply(left, start, target);
    }
}

/// What a product is added to.
#[derive(Clone, Copy)]
pub(crate) enum Start<'a> {
    Zero,
    /// The same row, such as a bias, for every row of the target.
    Row(&'a [f32]),
    /// What the target holds.
    Target,
}

impl Start<'_> {
    /// The start of the block at `column`, when `depth` rows of the right factor are done.
    #[inline(always)]
    pub fn at(self, column: usize, depth: usize) -> Self {
        match self {
            _ if depth > 0 => Self::Target,
            Self::Row(row) => Self::Row(&row[column..]),
            start => start,
        }
    }

    /// Puts it in so many rows and columns of the target.
    pub fn write(self, (target, stride): Target, [rows, columns]: [usize; 2]) {
        for row in target.chunks_mut(stride).take(rows) {
            match self {
                Self::Zero => row[..columns].fill(0.0),
                Self::Row(first) => row[..columns].copy_from_slice(&first[..columns]),
                Self::Target => break,
            }
        }
    }

    /// Its first value, or null for zero, and the distance between its rows of `columns` values.
    #[inline(always)]
    pub(super) fn addend(self, target: (*mut f32, usize), columns: usize) -> (*const f32, usize) {
        match self {
            Self::Zero => (std::ptr::null(), 0),
            Self::Row(row) => (row[..columns].as_ptr(), 0),
            Self::Target => (target.0.cast_const(), target.1),
        }
    }
}

/// A right factor made of matrices of one shape, each padded with zeros to `height` rows.
pub(crate) struct Blocks<'a> {
    pub(super) all: Vec<Matrix<'a>>,
    pub(super) height: usize,
    pub(super) is_turned: bool,
    pub(super) depth: usize,
    pub(super) columns: usize,
}

impl<'a> Blocks<'a> {
    /// The blocks below each other, with zeros up to `columns`, which adds no whole vector.
    pub fn stacked(all: Vec<Matrix<'a>>, height: usize, columns: usize) -> Self {
        Self {
            depth: all.len() * height,
            is_turned: false,
            all,
            height,
            columns,
        }
    }

    /// Their transposes beside each other. Each must begin on a whole vector.
    pub fn turned(all: Vec<Matrix<'a>>, height: usize) -> Self {
        Self {
            depth: all[0].columns,
            columns: all.len() * height,
            is_turned: true,
            all,
            height,
        }
    }

    /// One matrix as it is.
    pub fn of(matrix: Matrix<'a>) -> Self {
        Self::stacked(vec![matrix], matrix.rows, matrix.columns)
    }

    /// The transpose of one matrix.
    pub fn transpose_of(matrix: Matrix<'a>) -> Self {
        Self::turned(vec![matrix], matrix.rows)
    }

    /// A row of the blocks, counted on through all of them. Padding is empty.
    #[inline(always)]
    pub(super) fn row(&self, index: usize) -> &'a [f32] {
        let block = self.all.get(index / self.height);
        block.map_or(&[], |block| block.row_or_none(index % self.height))
    }
}
