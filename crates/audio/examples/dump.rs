//! scratch
use refrain_audio::*;
use std::io::Write;
fn main() {
    let a: Vec<String> = std::env::args().collect();
    let mut u = Utterance::from_path(&a[1]);
    u.channel = a[2].parse().ok();
    match u.read() {
        Ok(x) => std::io::stdout()
            .write_all(
                &x.samples()
                    .iter()
                    .flat_map(|s| s.to_le_bytes())
                    .collect::<Vec<_>>(),
            )
            .unwrap(),
        Err(e) => {
            eprintln!("{e}");
            std::process::exit(1)
        }
    }
}
