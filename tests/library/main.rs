//! The tensor layer, the recurrent layers and the models: against PyTorch, against their plain
//! twins, and on inputs that trip other toolkits.

mod compare;
mod hard_layers;
mod hard_losses;
mod interfaces;
mod pytorch;
mod twins;
