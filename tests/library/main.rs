//! The tensor layer, the recurrent layers and the models: against PyTorch, against their plain
//! twins, and on inputs that trip other toolkits.

mod compare;
mod damaged_files;
mod hard_layers;
mod hard_losses;
mod interfaces;
mod parsers;
mod pytorch;
mod twins;
