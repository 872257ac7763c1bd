//! `refrain-pairs`: find duplicate questions with a Siamese LSTM on a CPU.

#[global_allocator]
static ALLOCATOR: refrain_tensor::Recycler = refrain_tensor::Recycler::new();

fn main() -> std::process::ExitCode {
    refrain_cli::main::<refrain_pairs::Flags>(std::env::args_os().collect())
}
