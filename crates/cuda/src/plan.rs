//! How a layer's blocks are laid out on a device.

use refrain_kernels::Cell;

use crate::Gpu;
use crate::compiler::Source;

const TEXT: &str = concat!(
    include_str!("../kernels/cells.cu"),
    include_str!("../kernels/recurrent.cu")
);

/// The widest layer whose weights fit in a block's registers, beside all else that an LSTM needs.
const REGISTER_WIDTH: usize = 96;
/// The threads of a block that takes its units in turns.
const THREADS: usize = 512;

/// Where a block has `weight_hh` while it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holding {
    /// In its threads' registers.
    Registers,
    /// In shared memory.
    Shared,
    /// Where it lies, and reads it through the cache at every step.
    Cache,
}

/// The launch of one kind and size of layer on one device.
pub struct Plan {
    pub(crate) gpu: &'static Gpu,
    pub(crate) cell: Cell,
    pub(crate) hidden: usize,
    pub(crate) block: Block,
}

pub(crate) struct Block {
    holding: Holding,
    pub sequences: usize,
    /// Its shared memory, in bytes.
    pub shared: usize,
    pub source: Source,
}

impl Block {
    /// The first that fits in so many bytes of shared memory. Where weights are read at every
    /// step, four sequences share that.
    fn new(cell: Cell, hidden: usize, most_shared: usize) -> Option<Self> {
        let (width, gates) = (hidden.next_multiple_of(16), cell.gates());
        let choices = [
            (Holding::Registers, 1),
            (Holding::Shared, 4),
            (Holding::Cache, 4),
            (Holding::Cache, 1),
        ];
        let block = |(holding, sequences)| {
            let held = width * usize::from(holding == Holding::Registers);
            let is_shared = usize::from(holding == Holding::Shared);
            let sizes = format!("SEQUENCES={sequences} WIDTH={held} IS_SHARED={is_shared}");
            let source = Source {
                text: TEXT,
                threads: if held > 0 { 4 * held } else { THREADS },
                macros: format!("CELL={cell:?} {sizes}"),
            };
            let values = width * (2 * sequences * (gates + 1) + is_shared * gates * width);
            Self {
                holding,
                sequences,
                shared: values * size_of::<f32>(),
                source,
            }
        };
        let first = usize::from(width > REGISTER_WIDTH);
        let mut blocks = choices.into_iter().skip(first).map(block);
        blocks.find(|block| block.shared <= most_shared)
    }
}

impl Plan {
    /// It is an error if even one sequence's state does not fit in shared memory.
    pub fn new(gpu: &'static Gpu, cell: Cell, hidden: usize) -> Result<Self, String> {
        let block = Block::new(cell, hidden, gpu.most_shared).filter(|_| hidden > 0);
        let block =
            block.ok_or_else(|| format!("{hidden} units do not fit in its shared memory"))?;
        Ok(Self {
            gpu,
            cell,
            hidden,
            block,
        })
    }

    /// Where the recurrent weights are held.
    pub fn holding(&self) -> Holding {
        self.block.holding
    }

    /// The values that forward keeps of each unit of a row, as `KEPT` in `cells.cu`.
    pub fn kept(&self) -> usize {
        match self.cell {
            Cell::Lstm => 6,
            Cell::Gru => 4,
            _ => 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::compiler::Compiler;

    const CELLS: [Cell; 4] = [Cell::RnnTanh, Cell::RnnRelu, Cell::Lstm, Cell::Gru];
    /// A compute capability, and the KiB of shared memory that a block may have.
    const CARDS: [(i32, usize); 3] = [(75, 64), (80, 163), (90, 227)];

    #[test]
    fn weights_are_held_as_near_as_they_fit() {
        let planned = |cell, hidden, kib: usize| {
            Block::new(cell, hidden, kib << 10).map(|own| (own.holding, own.sequences))
        };
        assert_eq!(planned(Cell::Lstm, 96, 64), Some((Holding::Registers, 1)));
        assert_eq!(planned(Cell::RnnTanh, 97, 64), Some((Holding::Shared, 4)));
        assert_eq!(planned(Cell::Lstm, 100, 227), Some((Holding::Shared, 4)));
        assert_eq!(planned(Cell::Lstm, 100, 64), Some((Holding::Cache, 4)));
        assert_eq!(planned(Cell::Lstm, 1632, 64), Some((Holding::Cache, 1)));
        assert_eq!(planned(Cell::Lstm, 1633, 64), None);
    }

    #[test]
    #[ignore = "needs NVRTC; .ci/cuda runs it"]
    fn every_kernel_fits_its_launch_without_spills() {
        let compiler = Compiler::load(13).unwrap();
        for (capability, kib) in CARDS {
            let blocks = CELLS.into_iter().flat_map(|cell| {
                (1..=4096).filter_map(move |hidden| Block::new(cell, hidden, kib << 10))
            });
            let mut sources = HashSet::<_>::from_iter(blocks.map(|block| block.source));
            sources.insert(Source::update());
            for source in sources {
                let (_, log) = compiler.compile(&source, capability).unwrap();
                let words = Vec::from_iter(log.split([' ', '\n']));
                let before = |next: &[&str]| {
                    let places = words.windows(next.len() + 1).filter(|own| {
                        own[1..]
                            .iter()
                            .zip(next)
                            .all(|(word, start)| word.starts_with(start))
                    });
                    Vec::from_iter(places.map(|own| own[0].parse::<usize>().unwrap()))
                };
                let (registers, what) = (
                    before(&["registers"]),
                    format!("sm_{capability} {}", source.macros),
                );
                println!("{what}: {registers:?} registers");
                let fit = |&count: &usize| count.next_multiple_of(8) * source.threads <= 1 << 16;
                assert!(
                    !registers.is_empty() && registers.iter().all(fit),
                    "{what}: {log}"
                );
                let local = [before(&["bytes", "spill"]), before(&["bytes", "stack"])].concat();
                assert!(local == vec![0; 3 * registers.len()], "{what}: {log}");
                // All of a block's shared memory is asked for at the launch.
                assert!(before(&["bytes", "smem"]).is_empty(), "{what}: {log}");
            }
        }
    }
}
