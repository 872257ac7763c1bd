//! Fused operations and plain twins against PyTorch. `fixtures/make_pytorch.py` makes the cases.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use candle_core::{DType, Device, Module, Result, Tensor, Var};
use candle_nn::VarBuilder;
use refrain_models::{
    Acoustic, AcousticConfig, CellKind, Per, Regressor, RegressorConfig, Siamese, SiameseConfig,
    SiameseKind, Tagger, TaggerConfig,
};
use refrain_rnn::{Recurrent, RecurrentConfig, State};
use refrain_tensor::*;

use crate::compare::{CELLS, assert_close, engines, vectors};

const LENGTHS: [usize; 5] = [2, 6, 1, 6, 4];

static FIXTURES: LazyLock<HashMap<String, Tensor>> = LazyLock::new(|| {
    candle_core::safetensors::load_buffer(
        include_bytes!("../fixtures/pytorch.safetensors"),
        &Device::Cpu,
    )
    .unwrap()
});

/// One case's tensors. Those that have a `d_NAME` are variables.
struct Case {
    label: String,
    dtype: DType,
    tensors: HashMap<String, Tensor>,
}

impl Case {
    fn builder(&self) -> VarBuilder<'static> {
        VarBuilder::from_tensors(self.tensors.clone(), self.dtype, &Device::Cpu)
    }

    fn check(&self, name: &str, found: &Tensor) {
        assert_close(
            found,
            &self.tensors[name],
            &format!("{}: {name}", self.label),
        );
    }

    fn check_gradients(&self, loss: &Tensor) -> Result<()> {
        let gradients = loss.backward()?;
        let variables: Vec<_> = self
            .tensors
            .iter()
            .filter(|(_, tensor)| tensor.is_variable())
            .collect();
        assert!(!variables.is_empty());
        for (name, variable) in variables {
            self.check(&format!("d_{name}"), gradients.get(variable).unwrap());
        }
        Ok(())
    }

    fn load(&self, parameters: &Parameters) -> Result<()> {
        let initial = parameters
            .named()
            .into_iter()
            .map(|(name, _)| (name.clone(), self.tensors[&name].clone()));
        parameters.load(&initial.collect::<BTreeMap<_, _>>())
    }

    fn check_trained(&self, losses: Vec<f32>, parameters: &Parameters) -> Result<()> {
        self.check("losses", &Tensor::new(losses, &Device::Cpu)?);
        for (name, trained) in parameters.named() {
            self.check(&format!("trained_{name}"), &trained);
        }
        Ok(())
    }

    fn check_loss(&self, loss: Loss) -> Result<()> {
        self.check("loss", &loss.mean()?);
        self.check_gradients(&loss.mean()?)
    }
}

/// Runs `test` fused on every instruction set, and in `f64` through the plain twins.
fn on_every_path(name: &str, test: impl Fn(&Case) -> Result<()>) {
    let fused = engines(2).into_iter().map(|engine| (engine, DType::F32));
    for (engine, dtype) in fused.chain([(Engine::current().unwrap(), DType::F64)]) {
        let own = FIXTURES
            .iter()
            .filter_map(|(key, tensor)| Some((key.strip_prefix(&format!("{name}/"))?, tensor)));
        let tensors = own.map(|(key, tensor)| {
            let mut tensor = if tensor.dtype().is_float() {
                tensor.to_dtype(dtype).unwrap()
            } else {
                tensor.clone()
            };
            if FIXTURES.contains_key(&format!("{name}/d_{key}")) {
                tensor = Var::from_tensor(&tensor).unwrap().into_inner();
            }
            (key.to_owned(), tensor)
        });
        let case = Case {
            label: format!("{name}, {:?}, {dtype:?}", engine.isa()),
            dtype,
            tensors: tensors.collect(),
        };
        engine.scope(|| test(&case)).unwrap();
    }
}

#[test]
fn each_cell_direction_and_depth() {
    for (cell, name) in CELLS.into_iter().zip(["tanh", "relu", "lstm", "gru"]) {
        for (directions, layers) in [(1, 1), (1, 2), (1, 3), (2, 1), (2, 2), (2, 3)] {
            on_every_path(&format!("{name}-{directions}-{layers}"), |case| {
                let config = RecurrentConfig::new(3, 4)
                    .layers(layers)
                    .bidirectional(directions == 2)
                    .bias(layers < 3);
                let initial =
                    State::with_history(&case.tensors["initial_h"], case.tensors.get("initial_c"))?;
                let output = Recurrent::new(cell, config, case.builder())?.forward_padded(
                    &case.tensors["input"],
                    &LENGTHS,
                    Some(&initial),
                    None,
                )?;
                let mut terms = Vec::new();
                for (name, found) in ["steps", "h", "c"]
                    .into_iter()
                    .zip([vec![output.steps], vectors(&output.last)?].concat())
                {
                    case.check(name, &found);
                    terms.push((found * &case.tensors[&format!("probe_{name}")])?.sum_all()?);
                }
                case.check_gradients(&Tensor::stack(&terms, 0)?.sum_all()?)
            });
        }
    }
}

#[test]
fn ctc_loss() {
    on_every_path("ctc", |case| {
        let logits = Packed::from_padded(&(&case.tensors["logits"] * 3.0)?, &[9, 3, 14, 5])?;
        let result = ctc(
            &logits,
            &[&[1, 3, 3, 0][..], &[4, 4], &[0, 1, 0, 1, 1, 4], &[]],
            2,
        )?;
        case.check(
            "each",
            &Tensor::from_iter(result.per_sequence.into_iter().flatten(), &Device::Cpu)?,
        );
        case.check_loss(result.loss)
    });
}

#[test]
fn cross_entropy_fused_with_its_linear_layer_or_not() {
    on_every_path("head", |case| {
        let (head, input, labels) = (
            Linear::new(6, 83, case.builder())?,
            &case.tensors["input"],
            &case.tensors["labels"],
        );
        let entropy = CrossEntropy::default()
            .class_weights(case.tensors["classes"].to_dtype(DType::F32)?.to_vec1()?);
        case.check_loss(entropy.of_linear(&head, input, labels)?)?;
        case.check_loss(entropy.of_logits(&head.forward(input)?, labels)?)
    });
}

#[test]
fn embedding_layer_norm_and_masked_error() {
    on_every_path("embedded-norm", |case| {
        let (table, norm) = (
            Embedding::new(9, 7, case.builder().pp("0"))?,
            LayerNorm::new(7, case.builder().pp("1"))?,
        );
        for table in [table.clone(), table.sparse()] {
            let output = norm.forward(&table.forward(&case.tensors["ids"])?)?;
            case.check_loss(masked_mse(
                &output,
                &case.tensors["targets"],
                &case.tensors["mask"],
            )?)?;
        }
        Ok(())
    });
}

/// Halfway, the state moves to a new optimiser.
fn ten_steps(
    name: &str,
    cell: CellKind,
    with_ctc: bool,
    optimizer: impl Fn(&Parameters) -> Optimizer,
) {
    on_every_path(name, |case| {
        let parameters = Parameters::seeded(0);
        let mut config = AcousticConfig::default();
        (config.cell, config.hidden, config.dropout) = (cell, 4, 0.0);
        let model = Acoustic::new(
            &config,
            3,
            5,
            parameters.builder_on(case.dtype, &Device::Cpu),
        )?;
        case.load(&parameters)?;

        let (mut stepper, mut losses) = (optimizer(&parameters), Vec::new());
        for step in 0..10 {
            if step == 5 {
                let state = stepper.state()?;
                stepper = optimizer(&parameters);
                stepper.load_state(&state)?;
            }
            let frames = Packed::from_padded(&case.tensors["inputs"].get(step)?, &LENGTHS)?;
            let labels = case.tensors["labels"].get(step)?.to_dtype(DType::U32)?;
            let loss = if with_ctc {
                let rows = labels.to_vec2::<u32>()?;
                let targets: Vec<_> = rows
                    .iter()
                    .zip(LENGTHS)
                    .map(|(row, length)| &row[..length / 2])
                    .collect();
                model.ctc_loss(&frames, &targets, None)?.loss
            } else {
                model.frame_loss(&frames, &Packed::from_padded(&labels, &LENGTHS)?, None)?
            };
            losses.push(stepper.step(loss)?);
        }
        case.check_trained(losses, &parameters)
    });
}

#[test]
fn ten_steps_of_each_optimizer() {
    let adam = AdamConfig::default().learning_rate(0.02);
    ten_steps("adam", CellKind::Rnn, false, |parameters| {
        Adam::new(parameters, adam.weight_decay(0.05)).into()
    });
    ten_steps("adamw", CellKind::Lstm, true, |parameters| {
        AdamW::new(parameters, adam.betas([0.8, 0.9]).clip(1.0)).into()
    });
    let sgd = SgdConfig::default()
        .learning_rate(0.3)
        .momentum(0.9)
        .weight_decay(0.01)
        .clip(0.25);
    ten_steps("sgd", CellKind::Gru, false, |parameters| {
        Sgd::new(parameters, sgd).into()
    });
}

#[test]
fn ten_steps_of_each_siamese_model() {
    for (name, kind) in [
        ("concat", SiameseKind::Concat),
        ("pooled", SiameseKind::Pooled),
        ("aligned", SiameseKind::Aligned),
    ] {
        on_every_path(name, |case| {
            let (parameters, mut config) = (Parameters::seeded(0), SiameseConfig::of(kind));
            (
                config.embedding,
                config.hidden,
                config.max_tokens,
                config.dropout,
            ) = (3, 2, 6, 0.0);
            if kind == SiameseKind::Concat {
                parameters.freeze(Siamese::EMBEDDING);
            }
            let model = Siamese::new(&config, 12, parameters.builder_on(case.dtype, &Device::Cpu))?;
            case.load(&parameters)?;
            let (mut adam, mut losses) = (
                Adam::new(
                    &parameters,
                    AdamConfig::default().learning_rate(0.002).epsilon(1e-5),
                ),
                Vec::new(),
            );
            for step in 0..10 {
                let ids = case.tensors["ids"]
                    .get(step)?
                    .to_dtype(DType::U32)?
                    .to_vec2::<u32>()?;
                let questions: Vec<&[u32]> = ids
                    .iter()
                    .zip([2, 6, 1, 6, 4, 3])
                    .map(|(ids, length)| &ids[..length])
                    .collect();
                let logits = model.logits(&model.pack(&questions)?, Some(Seed::new(0)))?;
                losses.push(
                    adam.step(
                        CrossEntropy::default()
                            .of_logits(&logits, &case.tensors["labels"].get(step)?)?,
                    )?,
                );
            }
            case.check_trained(losses, &parameters)
        });
    }
}

#[test]
fn ten_steps_of_the_cnn_gru_with_carried_state() {
    on_every_path("cnn-gru", |case| {
        let (parameters, mut config) = (Parameters::seeded(0), RegressorConfig::default());
        (config.hidden, config.dropout) = (6, 0.0);
        let model = Regressor::new(
            &config,
            [9, 10],
            1,
            parameters.builder_on(case.dtype, &Device::Cpu),
        )?;
        case.load(&parameters)?;
        let mut adam = Adam::new(&parameters, AdamConfig::default().epsilon(1e-5));
        let (mut state, mut losses) = (None, Vec::new());
        for step in 0..10 {
            let window = |name: &str| Packed::from_padded(&case.tensors[name].get(step)?, &LENGTHS);
            let output = model.forward(&window("inputs")?, state.as_ref(), Some(Seed::new(0)))?;
            losses.push(adam.step(mse(&output.steps, &window("targets")?)?)?);
            state = Some(output.last.carry()?);
        }
        case.check_trained(losses, &parameters)
    });
}

#[test]
fn ten_steps_of_the_tagger_with_weights_and_masked_labels() {
    for (name, per, lengths) in [
        ("per-step", Per::Step, LENGTHS),
        ("per-sequence", Per::Sequence, [1; 5]),
    ] {
        on_every_path(name, |case| {
            let (parameters, mut config) = (Parameters::seeded(0), TaggerConfig::default());
            (config.per, config.hidden, config.dropout) = (per, 4, 0.0);
            let model = Tagger::new(
                &config,
                3,
                3,
                parameters.builder_on(case.dtype, &Device::Cpu),
            )?;
            case.load(&parameters)?;
            let criterion = CrossEntropy::default()
                .ignore(-1)
                .class_weights(vec![1.0, 3.0, 0.5]);
            let (mut adam, mut losses) = (
                Adam::new(&parameters, AdamConfig::default().learning_rate(0.02)),
                Vec::new(),
            );
            for step in 0..10 {
                let input = Packed::from_padded(&case.tensors["inputs"].get(step)?, &LENGTHS)?;
                let labels = Packed::from_padded(&case.tensors["labels"].get(step)?, &lengths)?;
                losses.push(adam.step(model.loss(
                    &input,
                    &labels,
                    &criterion,
                    Some(Seed::new(0)),
                )?)?);
            }
            case.check_trained(losses, &parameters)
        });
    }
}
