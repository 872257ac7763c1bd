//! Launching a layer's forward or backward pass.

use refrain_kernels::Packing;

use crate::Plan;
use crate::gpu::Launch;

/// The addresses of a pass's contiguous `f32` arrays on the device, or 0 for one that is left out.
///
/// | | Shape | Forward | Backward |
/// |---|---|---|---|
/// | 0 | | The [`table`] | The same |
/// | 1 to 6 | As in PyTorch | `weight_hh`, `bias_ih` and `bias_hh` of each direction | The same |
/// | 7 | `[rows, directions, gates, hidden]` | The products with the inputs | Gets their gradient |
/// | 8 | `[rows, directions, hidden]` | Gets the output | Its gradient, if any |
/// | 9, 10 | `[directions, sequences, hidden]` | Any initial `h` and `c` | Any gradients of the final ones |
/// | 11, 12 | The same | Get the final `h` and any `c` | Get the gradients of the initial ones |
/// | 13 | `[rows, directions, kept, hidden]` | Gets the tape, if it is given | The tape |
/// | 14 | `[directions, rows, hidden]` | With the tape, gets each row's previous `h` | That |
/// | 15 | `[directions, rows, gates, hidden]` | | Gets the gradient of the products with the state |
pub type Arrays = [u64; 16];

/// `Pass` in `recurrent.cu`.
#[repr(C)]
struct Pass(Arrays, [i32; 4]);

/// How the kernels find their rows: the first of each step, and then for each sequence, longest
/// first, its length and its place in the caller's order.
pub fn table(packing: &Packing) -> Vec<u32> {
    let starts = (0..packing.steps()).map(|step| packing.rows_at(step).start);
    let lengths = packing.order().iter().map(|&own| packing.lengths()[own]);
    let all = starts.chain(lengths).chain(packing.order().iter().copied());
    all.map(|value| value as u32).collect()
}

impl Plan {
    /// Queues a pass on `stream`, over a batch of so many sequences, steps and rows.
    ///
    /// # Safety
    /// The arrays must be this device's and have their shapes, with the table of that batch. They
    /// must stay until the stream has passed this launch, and none that is written may overlap another.
    pub unsafe fn launch(
        &self,
        is_backward: bool,
        [sequences, steps, rows]: [usize; 3],
        arrays: Arrays,
        stream: usize,
    ) -> Result<(), String> {
        if rows.max(sequences) > i32::MAX as usize / 2 {
            return Err(format!("a batch of {rows} rows is too large"));
        }
        let sizes = [self.hidden, sequences, steps, rows].map(|size| size as i32);
        let directions = 1 + usize::from(arrays[4] != 0);
        let launch = Launch {
            source: &self.block.source,
            name: if is_backward { c"backward" } else { c"forward" },
            blocks: [sequences.div_ceil(self.block.sequences), directions],
            shared: self.block.shared,
            stream,
        };
        // SAFETY: this is the kernels' argument, and the caller vouches for the arrays.
        unsafe { self.gpu.launch(launch, &Pass(arrays, sizes)) }
    }
}
