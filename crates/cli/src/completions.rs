//! Shell completions.

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

/// The arguments of `completions`.
#[derive(Args, Clone, Copy, Debug)]
pub struct CompletionFlags {
    /// The shell to write a script for
    shell: Shell,
}

impl CompletionFlags {
    /// Prints the script for the program whose flags are `F`.
    pub fn print<F: CommandFactory>(self) -> Result<()> {
        let (mut command, mut script) = (F::command(), Vec::new());
        let name = command.get_name().to_owned();
        clap_complete::generate(self.shell, &mut command, name, &mut script);
        crate::print(String::from_utf8_lossy(&script).trim_end())
    }
}
