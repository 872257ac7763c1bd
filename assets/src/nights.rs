//! A small simulation of sleep as a watch sees it. It has the right shapes, and is not calibrated.

use std::fmt::Write;
use std::ops::Range;

use crate::dice::Dice;

/// The simulated sleepers, who are named `s1`, `s2` and so on.
pub const SLEEPERS: usize = 20;
/// The length of a step.
pub const NIGHT_STEP_SECONDS: f64 = 30.0;

const NIGHTS_EACH: usize = 2;
const STEPS_AN_HOUR: f64 = 3600.0 / NIGHT_STEP_SECONDS;

#[derive(Clone, Copy)]
struct Stage {
    name: &'static str,
    /// The chance that the sleeper moves in a step.
    restlessness: f64,
    /// Beats a minute above the sleeper's own rate.
    pulse: f64,
    /// How uneven the breathing is.
    unevenness: f64,
}

const fn stage(name: &'static str, restlessness: f64, pulse: f64, unevenness: f64) -> Stage {
    Stage {
        name,
        restlessness,
        pulse,
        unevenness,
    }
}

const WAKE: Stage = stage("wake", 0.6, 10.0, 1.5);
const N1: Stage = stage("N1", 0.12, 4.0, 1.2);
const N2: Stage = stage("N2", 0.03, 0.0, 0.9);
const N3: Stage = stage("N3", 0.01, -2.5, 0.55);
const REM: Stage = stage("REM", 0.02, 5.0, 1.6);

/// A header, and two simulated nights of each of `sleepers`, counted from 0, as CSV. The columns
/// are `night`, `subject`, `time` in seconds, `activity`, `heart_rate`, `breathing` and `stage`.
///
/// A night has cycles in which deep sleep shortens and REM lengthens, with brief awakenings. The
/// signals follow the stage with a lag and with noise. Some nights have a gap, or unscored steps.
pub fn simulated_nights(sleepers: Range<usize>) -> String {
    let mut text = String::from("night,subject,time,activity,heart_rate,breathing,stage\n");
    sleepers.for_each(|sleeper| simulate(sleeper, &mut text).expect("a string takes any text"));
    text
}

fn hypnogram(dice: &mut Dice) -> Vec<Stage> {
    let mut stages = Vec::new();
    let length = (dice.between(5.5, 9.0) * STEPS_AN_HOUR) as usize;
    let mut stay = |stages: &mut Vec<Stage>, stage: Stage, minutes: f64| {
        for _ in 0..(minutes / 60.0 * STEPS_AN_HOUR * dice.between(0.5, 1.5)) as usize {
            if dice.happens(0.004) {
                stages.extend(vec![WAKE; dice.between(1.0, 9.0) as usize]);
                stages.extend([N1; 2]);
            }
            stages.push(stage);
        }
    };
    stay(&mut stages, WAKE, 18.0);
    let mut cycle = 0.0;
    while stages.len() < length {
        let (deep, dream) = (40.0 * 0.5f64.powf(cycle), 10.0 + 6.0 * cycle);
        for (stage, minutes) in [(N1, 4.0), (N2, 22.0), (N3, deep), (N2, 18.0), (REM, dream)] {
            stay(&mut stages, stage, minutes);
        }
        cycle += 1.0;
    }
    stages.truncate(length);
    stay(&mut stages, WAKE, 6.0);
    stages
}

fn simulate(sleeper: usize, text: &mut String) -> std::fmt::Result {
    let (mut dice, subject) = (Dice(1000 + sleeper as u64), sleeper + 1);
    let (resting, vigour) = (dice.between(52.0, 68.0), dice.between(15.0, 45.0));
    for night in 1..=NIGHTS_EACH {
        let stages = hypnogram(&mut dice);
        let [gap, unscored] = [0.3, 0.5].map(|chance| {
            let start = dice.between(60.0, 600.0) as usize;
            start..start + usize::from(dice.happens(chance)) * dice.between(4.0, 40.0) as usize
        });
        let (mut pulse, mut wander) = (WAKE.pulse, 0.0);
        let steps = stages.iter().enumerate();
        for (step, stage) in steps.filter(|(step, _)| !gap.contains(step)) {
            pulse += 0.3 * (stage.pulse - pulse);
            wander = 0.98 * wander + 0.4 * dice.noise();
            let moves = dice.happens(stage.restlessness);
            let activity = f64::from(moves) * vigour * dice.between(0.0, 1.0).powi(2);
            let time = step as f64 * NIGHT_STEP_SECONDS;
            let heart_rate = resting + pulse + wander + 0.15 * activity + 2.0 * dice.noise();
            let breathing = stage.unevenness * (0.45 * dice.noise()).exp();
            let is_scored = !unscored.contains(&step);
            let name = if is_scored { stage.name } else { "" };
            write!(text, "s{subject}-{night},s{subject},{time},")?;
            writeln!(text, "{activity:.1},{heart_rate:.0},{breathing:.2},{name}")?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn each_night_has_its_own_length_and_every_stage() {
        let (whole, mut nights) = (simulated_nights(0..SLEEPERS), BTreeMap::<_, Vec<_>>::new());
        for row in whole.lines().skip(1) {
            let cells: Vec<&str> = row.split(',').collect();
            nights.entry(cells[0]).or_default().push(cells[6]);
        }
        assert_eq!(nights.len(), SLEEPERS * NIGHTS_EACH);
        for stages in nights.values() {
            assert!((600..1200).contains(&stages.len()));
            assert!(
                [WAKE, N1, N2, N3, REM]
                    .iter()
                    .all(|stage| stages.contains(&stage.name))
            );
        }
        assert_ne!(nights["s1-1"].len(), nights["s1-2"].len());
        assert!(whole.contains(simulated_nights(3..4).split_once('\n').unwrap().1));
    }
}
