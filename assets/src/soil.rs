//! A small simulation of N2O from fertilised soil. It has the right shapes, and is not calibrated.

use std::f64::consts::TAU;
use std::fmt::Write;
use std::ops::Range;

use crate::dice::Dice;

/// The simulated sites, which are named 1, 2 and so on.
pub const SOIL_SITES: usize = 30;
/// What is simulated in each layer. The columns are `moisture_1`, `moisture_2` and so on.
pub const SOIL_FEATURES: [&str; 9] = [
    "moisture",
    "temperature",
    "ammonium",
    "nitrate",
    "oxygen",
    "carbon",
    "drainage",
    "density",
    "ph",
];

const LAYERS: usize = 10;
const MONTHS: [usize; 12] = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

#[derive(Clone, Copy)]
struct Layer {
    /// The share of the pores that water fills.
    moisture: f64,
    temperature: f64,
    ammonium: f64,
    nitrate: f64,
    oxygen: f64,
    carbon: f64,
    drainage: f64,
    density: f64,
    ph: f64,
}

impl Layer {
    fn features(&self) -> [f64; 9] {
        [
            self.moisture,
            self.temperature,
            self.ammonium,
            self.nitrate,
            self.oxygen,
            self.carbon,
            self.drainage,
            self.density,
            self.ph,
        ]
    }

    /// A day of nitrification in air and denitrification without it. Returns the N2O that they leak.
    fn react(&mut self) -> f64 {
        let warmth = 2f64.powf((self.temperature - 20.0) / 10.0);
        self.oxygen += 0.6 * (1.0 - self.moisture.powi(3) - self.oxygen);
        let nitrified = 0.08 * warmth * self.oxygen * self.ammonium;
        let denitrified = 0.25 * warmth * self.carbon * (1.0 - self.oxygen).powi(2) * self.nitrate
            / (1.0 + self.nitrate / 20.0);
        self.ammonium += 0.05 * warmth * self.carbon - nitrified;
        self.nitrate += nitrified - denitrified - 0.015 * warmth * self.nitrate;
        0.02 * nitrified + 0.1 * (8.0 - self.ph) * denitrified
    }
}

/// A header, and a year of simulated days for each of `sites`, counted from 0, as CSV. The columns
/// are `site`, `date`, each of [`SOIL_FEATURES`] in ten layers, and the flux `n2o`.
///
/// Rain fills the layers from the top, and carries nitrate down. Fertiliser comes twice a year.
/// The gas leaves over several days, so the flux has pulses after rain and fertiliser, with noise.
pub fn soil_n2o(sites: Range<usize>) -> String {
    let columns = |feature| (1..=LAYERS).map(move |layer| format!("{feature}_{layer},"));
    let names = String::from_iter(SOIL_FEATURES.iter().flat_map(columns));
    let mut text = format!("site,date,{names}n2o\n");
    sites.for_each(|site| simulate(site, &mut text).expect("a string takes any text"));
    text
}

fn simulate(site: usize, text: &mut String) -> std::fmt::Result {
    let mut dice = Dice(site as u64);
    let (climate, wetness) = (dice.between(7.0, 14.0), dice.between(0.2, 0.35));
    let (density, carbon) = (dice.between(1.1, 1.45), dice.between(0.7, 1.3));
    let (ph, dose) = (dice.between(5.6, 7.0), dice.between(30.0, 60.0));
    let fertilised =
        [dice.between(90.0, 130.0), dice.between(160.0, 230.0)].map(|day| day as usize);
    let mut layers: [Layer; LAYERS] = std::array::from_fn(|index| {
        let depth = index as f64;
        Layer {
            moisture: 0.55,
            temperature: climate - 6.0 + 0.5 * depth,
            ammonium: 1.0,
            nitrate: 3.0,
            oxygen: 0.8,
            carbon: carbon * (-depth / 4.0).exp(),
            drainage: 0.0,
            density: density + 0.02 * depth,
            ph: ph + 0.05 * depth,
        }
    });
    let (mut weather, mut trapped) = (0.0, 0.0);
    let months = (1..).zip(MONTHS);
    let dates = months.flat_map(|(month, days)| (1..=days).map(move |day| (month, day)));
    for (day, (month, day_of_month)) in dates.enumerate() {
        weather = 0.7 * weather + dice.between(-3.0, 3.0);
        let mut warmth_above = climate - 10.0 * (TAU * (day as f64 - 15.0) / 365.0).cos() + weather;
        let mut water = match dice.happens(wetness) {
            true => 0.6 * dice.between(0.0, 1.0).powi(3),
            false => 0.0,
        };
        let (mut leached, drying) = (0.0, 0.004 * warmth_above.max(0.0));
        layers[0].ammonium += if fertilised.contains(&day) { dose } else { 0.0 };
        for (index, layer) in layers.iter_mut().enumerate() {
            let (depth, held) = (index as f64, 0.55 + 0.4 * (layer.density - 1.1));
            layer.temperature += 0.5 * (warmth_above - layer.temperature);
            layer.moisture += water - drying * (-depth / 2.0).exp() * (layer.moisture - 0.15);
            let overflow = layer.moisture - 0.98;
            layer.drainage = (0.3 * (layer.moisture - held)).max(overflow).max(0.0);
            layer.moisture -= layer.drainage;
            layer.nitrate += leached;
            leached = layer.nitrate * (0.5 * layer.drainage).min(0.5);
            layer.nitrate -= leached;
            trapped += layer.react() * (-depth / 3.0).exp();
            (water, warmth_above) = (layer.drainage, layer.temperature);
        }
        let flux = trapped * (0.2 + 0.4 * layers[0].oxygen);
        trapped -= flux;

        write!(text, "{},2023-{month:02}-{day_of_month:02},", site + 1)?;
        for feature in 0..SOIL_FEATURES.len() {
            layers
                .iter()
                .try_for_each(|layer| write!(text, "{:.3},", layer.features()[feature]))?;
        }
        writeln!(text, "{:.2}", 100.0 * flux * dice.between(0.9, 1.1))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_site_has_a_year_of_its_own_with_pulses() {
        let whole = soil_n2o(0..SOIL_SITES);
        assert!(whole.lines().all(|line| line.split(',').count() == 93) && !whole.contains("NaN"));
        let rows: Vec<&str> = whole.lines().skip(1).collect();
        assert_eq!(rows.len(), SOIL_SITES * 365);
        assert!(
            soil_n2o(3..4)
                .lines()
                .skip(1)
                .eq(rows[3 * 365..4 * 365].iter().copied())
        );
        for year in rows.chunks(365) {
            let mut fluxes: Vec<f64> = year
                .iter()
                .map(|row| row.rsplit(',').next().unwrap().parse().unwrap())
                .collect();
            fluxes.sort_by(f64::total_cmp);
            assert!(fluxes[0] >= 0.0 && fluxes[364] > 3.0 * fluxes[182]);
        }
    }
}
