//! `refrain-asr`: train and run recurrent speech recognisers on a CPU.

#[global_allocator]
static ALLOCATOR: refrain_tensor::Recycler = refrain_tensor::Recycler::new();

fn main() -> std::process::ExitCode {
    refrain_cli::main::<refrain_asr::Flags>(std::env::args_os().collect())
}
