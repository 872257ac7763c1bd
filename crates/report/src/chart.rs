//! Curves and points over one axis.

use std::error::Error;
use std::ops::Range;

use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;

use crate::words::number;

/// Small enough that the text stays legible when a phone scales it down.
const SIZE: (u32, u32) = (380, 230);
/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];
const GRID: RGBColor = RGBColor(228, 231, 235);
const INK: RGBColor = RGBColor(82, 96, 109);
/// A line of more points than this has no dots on them.
const MOST_DOTS: usize = 50;
/// How many labels as long as a date fit along the axis.
const LONG_LABELS: usize = 3;
/// Positive values that span this ratio get a logarithmic axis, if the chart allows one.
const WIDE_RATIO: f64 = 30.0;
/// Larger values are left out like infinite ones, so that an axis's span is finite.
const LARGEST: f64 = 1e100;

/// The colour of the line or level at `index`, for a style.
pub(crate) fn colour(index: usize) -> String {
    let RGBColor(red, green, blue) = COLOURS[index % COLOURS.len()];
    format!("rgb({red},{green},{blue})")
}

/// Named lines over a shared axis. Points that are not finite are left out.
#[derive(Clone, Debug)]
pub struct Chart {
    axis: String,
    lines: Vec<Line>,
    may_be_logarithmic: bool,
    includes_zero: bool,
    labels: Option<fn(f64) -> String>,
}

#[derive(Clone, Debug)]
struct Line {
    name: String,
    points: Vec<(f64, f64)>,
    mark: Mark,
}

#[derive(Clone, Copy, Debug)]
enum Mark {
    Line,
    Dots,
    Area,
}

impl Chart {
    /// A chart whose horizontal axis counts `axis`.
    pub fn new(axis: &str) -> Self {
        Self {
            axis: axis.to_owned(),
            lines: Vec::new(),
            may_be_logarithmic: false,
            includes_zero: true,
            labels: None,
        }
    }

    /// Adds a line through `(x, y)` points.
    #[must_use]
    pub fn line(self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.add(name, points, Mark::Line)
    }

    /// Adds `(x, y)` points without a line through them.
    #[must_use]
    pub fn dots(self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.add(name, points, Mark::Dots)
    }

    /// Shades what lies between a lower and an upper value at each `x`.
    #[must_use]
    pub fn band(self, name: &str, ranges: &[(f64, [f64; 2])]) -> Self {
        let edge = |end: usize| ranges.iter().map(move |(x, ends)| (*x, ends[end]));
        self.add(name, edge(0).chain(edge(1).rev()), Mark::Area)
    }

    fn add(mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>, mark: Mark) -> Self {
        let is_shown = |(x, y): &(f64, f64)| x.abs() < LARGEST && y.abs() < LARGEST;
        let (name, points) = (name.into(), points.into_iter().filter(is_shown).collect());
        self.lines.push(Line { name, points, mark });
        self
    }

    /// Fits the vertical axis to the values, whether or not that takes in zero.
    #[must_use]
    pub fn tight(mut self) -> Self {
        self.includes_zero = false;
        self
    }

    /// Writes the horizontal axis's values with `label`, as for dates.
    #[must_use]
    pub fn labelled(mut self, label: fn(f64) -> String) -> Self {
        self.labels = Some(label);
        self
    }

    /// Uses a logarithmic vertical axis if the values are positive and far apart, as a loss's
    /// often are. Otherwise the axis includes zero.
    #[must_use]
    pub fn logarithmic_if_wide(mut self) -> Self {
        self.may_be_logarithmic = true;
        self
    }

    fn points(&self) -> impl Iterator<Item = &(f64, f64)> + Clone {
        self.lines.iter().flat_map(|line| &line.points)
    }

    fn extent(&self, coordinate: impl Fn(&(f64, f64)) -> f64) -> Option<Range<f64>> {
        let values = self.points().map(&coordinate);
        Some(values.clone().reduce(f64::min)?..values.reduce(f64::max)?)
    }

    pub(crate) fn markup(&self) -> Markup {
        let (Some(x), Some(y)) = (self.extent(|point| point.0), self.extent(|point| point.1))
        else {
            return html! { p.note { "Nothing to show yet." } };
        };
        let logarithmic =
            self.may_be_logarithmic && y.start > 1.0 / LARGEST && y.end > WIDE_RATIO * y.start;
        let mut svg = String::new();
        if let Err(error) = self.draw(&mut svg, x, y, logarithmic) {
            return html! { p.note { "This chart could not be drawn: " (error) } };
        }
        html! {
            (PreEscaped(svg))
            p.legend {
                @for (index, Line { name, .. }) in self.lines.iter().enumerate() {
                    @if !name.is_empty() {
                        span { i style={ "background:" (colour(index)) } {} (name) }
                    }
                }
                @if logarithmic { span { "log scale" } }
            }
        }
    }

    fn draw(
        &self,
        svg: &mut String,
        x: Range<f64>,
        y: Range<f64>,
        logarithmic: bool,
    ) -> Result<(), Box<dyn Error>> {
        let scaled = |value: f64| if logarithmic { value.log10() } else { value };
        let unscaled = |at: f64| if logarithmic { 10f64.powf(at) } else { at };
        let y = match logarithmic {
            true => scaled(y.start).floor()..scaled(y.end).ceil(),
            false if self.includes_zero => y.start.min(0.0) * 1.05..y.end.max(0.0) * 1.05,
            false => y.start - 0.05 * (y.end - y.start)..y.end + 0.05 * (y.end - y.start),
        };
        // An axis of no length has no ticks to find.
        let [x, y] = [x, y].map(|range| {
            let least = 1e-9 * range.start.abs().max(1.0 / LARGEST);
            match range.end - range.start > least {
                true => range,
                false => range.start..range.start + (1e3 * least).max(1.0),
            }
        });
        let whole = self.points().all(|point| point.0.fract() == 0.0);
        let ticks = |range: &Range<f64>, whole: bool| match whole {
            true => (range.end - range.start + 1.0).min(6.0) as usize,
            false => 6,
        };
        let x_ticks = self.labels.map_or(ticks(&x, whole), |_| LONG_LABELS);
        let y_ticks = ticks(&y, logarithmic);

        let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin_top(8)
            .margin_right(if self.labels.is_some() { 44 } else { 22 })
            .x_label_area_size(40)
            .y_label_area_size(66)
            .build_cartesian_2d(x, y)?;
        let font = ("sans-serif", 16).into_font().color(&INK);
        chart
            .configure_mesh()
            .x_labels(x_ticks)
            .y_labels(y_ticks)
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(GRID)
            .label_style(font)
            .x_desc(&self.axis)
            .x_label_formatter(&|&value| self.labels.unwrap_or(number)(value))
            .y_label_formatter(&|&value| number(unscaled(value)))
            .draw()?;
        for (line, colour) in self.lines.iter().zip(COLOURS.iter().cycle()) {
            let points = line.points.iter().map(|&(x, y)| (x, scaled(y)));
            match line.mark {
                Mark::Line => {
                    let dot = if points.len() <= MOST_DOTS { 2 } else { 0 };
                    let series = LineSeries::new(points, colour.filled().stroke_width(2));
                    chart.draw_series(series.point_size(dot))?
                }
                Mark::Dots => {
                    let style = colour.mix(0.45).filled();
                    chart.draw_series(points.map(|at| Circle::new(at, 2, style)))?
                }
                Mark::Area => {
                    chart.draw_series([Polygon::new(Vec::from_iter(points), colour.mix(0.25))])?
                }
            };
        }
        Ok(area.present()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_values_can_be_drawn() {
        let values = [
            0.0,
            -1.0,
            5e-324,
            1e-30,
            1.0,
            1.0 + 1e-15,
            1e20,
            1e99,
            f64::MAX,
            f64::NAN,
        ];
        for (a, b) in values.into_iter().flat_map(|a| values.map(|b| (a, b))) {
            let chart = Chart::new("x")
                .line("y", [(a, a), (b, b)])
                .logarithmic_if_wide();
            let drawn = chart.markup().into_string().contains("<polyline");
            assert_eq!(drawn, a < LARGEST || b < LARGEST, "{a} and {b}");
        }
    }
}
