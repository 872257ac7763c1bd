//! `refrain-series`: regress, forecast and fill time series with recurrent networks.

#[global_allocator]
static ALLOCATOR: refrain_tensor::Recycler = refrain_tensor::Recycler::new();

fn main() -> std::process::ExitCode {
    refrain_cli::main::<refrain_series::Flags>(std::env::args_os().collect())
}
