//! `refrain-tagger`: label sequences, such as nights of sleep, with a packed BiGRU on a CPU.

#[global_allocator]
static ALLOCATOR: refrain_tensor::Recycler = refrain_tensor::Recycler::new();

fn main() -> std::process::ExitCode {
    refrain_cli::main::<refrain_tagger::Flags>(std::env::args_os().collect())
}
