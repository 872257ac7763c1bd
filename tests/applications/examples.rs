use crate::scratch::Scratch;

fn number_after(word: &str, line: &str) -> f64 {
    line.split_whitespace()
        .skip_while(|found| *found != word)
        .nth(1)
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
fn the_stateful_lstm_learns_in_its_own_loop() {
    let printed = Scratch::new("stateful_lstm").succeeds("");
    let losses: Vec<f64> = printed
        .out
        .lines()
        .map(|line| number_after("loss", line))
        .collect();
    assert!(losses[9] < losses[0] / 100.0, "{losses:?}");
}

#[test]
fn a_model_of_ones_own_learns_on_the_trainer() {
    let printed = Scratch::new("own_model").succeeds("--epochs 6 --profile");
    // Repeating the last value scores about 0.1.
    assert!(
        number_after("error", &printed.out) < 0.01,
        "{}",
        printed.out
    );
    for part in [
        "gru.l0 (recurrent)",
        "gru.l1 (recurrent)",
        "head (linear)",
        "values a second",
    ] {
        assert!(printed.err.contains(part), "{}", printed.err);
    }
}
