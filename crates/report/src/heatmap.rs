//! A matrix over time as a picture, such as a spectrogram.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use maud::{Markup, html};

/// Longer matrices are thinned to this many columns.
const MOST_COLUMNS: usize = 1200;
/// Five colours of the viridis scale, from low to high.
const SCALE: [[f32; 3]; 5] = [
    [68., 1., 84.],
    [59., 82., 139.],
    [33., 145., 140.],
    [94., 201., 98.],
    [253., 231., 37.],
];

/// A picture with time from left to right and a frame's first value at the bottom.
#[derive(Clone, Debug)]
pub struct Heatmap {
    png: Option<Vec<u8>>,
    marks: Vec<(f64, String)>,
    extent: String,
}

impl Heatmap {
    /// `values` is row-major `[frames, width]`. `extent` labels the right edge, as in `1.5 s`.
    pub fn new(values: &[f32], width: usize, extent: &str) -> Self {
        Self {
            png: encode(values, width),
            marks: Vec::new(),
            extent: extent.to_owned(),
        }
    }

    /// Writes `text` above the picture, at the share `at` of its length.
    #[must_use]
    pub fn mark(mut self, at: f64, text: &str) -> Self {
        self.marks.push((at.clamp(0.0, 1.0), text.to_owned()));
        self
    }

    pub(crate) fn markup(&self, title: &str) -> Markup {
        let Some(png) = &self.png else {
            return html! { p.note { "It has no frames." } };
        };
        html! {
            .marks {
                @for (at, text) in &self.marks {
                    // Text near the right edge runs to the left of its mark.
                    @let (side, from) = if *at < 0.85 { ("left", *at) } else { ("right", 1.0 - at) };
                    span class=(side) style=(format!("{side}:{:.1}%", 100.0 * from)) { (text) }
                }
            }
            img.heatmap alt=(title) src={ "data:image/png;base64," (STANDARD.encode(png)) };
            p.extent { span { "0" } span { (self.extent) } }
        }
    }
}

fn encode(values: &[f32], width: usize) -> Option<Vec<u8>> {
    let frames = values.len().checked_div(width).filter(|&own| own > 0)?;
    let stride = frames.div_ceil(MOST_COLUMNS);
    let columns: Vec<&[f32]> = values.chunks_exact(width).step_by(stride).collect();
    let finite = values.iter().copied().filter(|value| value.is_finite());
    let (low, high) = (finite.clone().reduce(f32::min)?, finite.reduce(f32::max)?);
    let level = |value: f32| (255.0 * (value - low) / (high - low)) as u8;
    let row = |row: usize| columns.iter().map(move |column| level(column[row]));
    let pixels: Vec<u8> = (0..width).rev().flat_map(row).collect();
    let palette = (0..256).flat_map(|level| {
        let (stop, share) = (level / 64, (level % 64) as f32 / 64.0);
        [0, 1, 2].map(|channel| {
            (SCALE[stop][channel] * (1.0 - share) + SCALE[stop + 1][channel] * share) as u8
        })
    });

    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, columns.len() as u32, width as u32);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(palette.collect::<Vec<u8>>());
    let mut writer = encoder.write_header().ok()?;
    writer.write_image_data(&pixels).ok()?;
    writer.finish().ok()?;
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_runs_to_the_right_and_the_first_value_is_at_the_bottom() {
        let png = encode(&[0.0, 1.0, 2.0, 3.0, f32::NAN, 5.0], 2).unwrap();
        let mut reader = png::Decoder::new(std::io::Cursor::new(png))
            .read_info()
            .unwrap();
        let mut pixels = [0; 6];
        assert_eq!(reader.next_frame(&mut pixels).unwrap().width, 3);
        assert_eq!(pixels, [51, 153, 255, 0, 102, 0]);
        assert_eq!((encode(&[], 2), encode(&[1.0], 0)), (None, None));
    }
}
