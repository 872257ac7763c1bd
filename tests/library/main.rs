//! The tensor layer, the recurrent layers and the models: against PyTorch, against their plain
//! twins, and on inputs that trip other toolkits.

mod compare;
mod damaged_files;
mod fifth_application;
mod hard_layers;
mod hard_losses;
mod in_memory;
mod interfaces;
mod parsers;
mod pytorch;
mod twins;
