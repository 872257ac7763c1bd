//! The path that a GPU takes, on the CPU, and what builds without CUDA or MPI say.

use crate::same_runs::{assert_same, trainings};
use crate::scratch::{Scratch, exits};

#[test]
fn every_application_learns_the_same_through_the_plain_twins() {
    for (scratch, train) in trainings(0.2) {
        scratch.succeeds(&format!("{train} --out fused"));
        scratch.succeeds(&format!("{train} --out plain --device plain"));
        assert_same(&scratch, "plain", "fused", &train);
        // The twins add in another order, so equal bytes would mean that they had not run.
        assert!(scratch.read("plain/model.safetensors") != scratch.read("fused/model.safetensors"));
    }
}

#[test]
fn the_workloads_agree_with_the_kernels() {
    let scratch = Scratch::new("refrain-bench");
    let printed = scratch.succeeds("--check --device plain --scale-length 0.05 --scale-batch 0.15");
    assert_eq!(printed.out.lines().count(), 6);
    scratch.fails("--check", 1, &["name cuda or plain"]);
}

#[test]
fn a_device_that_is_not_there_is_refused_before_anything_is_written() {
    let scratch = Scratch::new("refrain-tagger");
    scratch.fails("train --device cuda:999 --out run", 1, &["CUDA"]);
    scratch.fails("train --device gpu --out run", 2, &["cpu, cuda"]);
    assert!(!scratch.path("run").exists());
}

#[test]
fn one_of_several_processes_trains_on_its_own_only_if_it_is_told_to() {
    let scratch = crate::tagger::with_nights();
    let mut train = scratch.command("train all.csv --epochs 1 --out run");
    train.env("OMPI_COMM_WORLD_SIZE", "4");
    if cfg!(not(feature = "mpi")) {
        assert!(
            exits(&mut train, 1)
                .err
                .contains("one of 4 processes, but the program was built without MPI")
        );
        assert!(!scratch.path("run").exists());
    }
    assert!(
        exits(train.env("REFRAIN_ALONE", "1"), 0)
            .out
            .contains("saved in run")
    );
}
