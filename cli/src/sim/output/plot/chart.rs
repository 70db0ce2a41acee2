//! The parts that every plot is drawn from.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::sim::scenario::values::rounded;
use crate::terminal::printable;

// Sizes, in pixels.
pub const TITLE_HEIGHT: u32 = 40;
pub const AXIS_WIDTH: u32 = 62;
pub const TEXT_SIZE: u32 = 15;
pub const HEADING_SIZE: u32 = 19;
const LEGEND_ROW_HEIGHT: i32 = 18;

const FONT: &str = "sans-serif";
const GRID: RGBColor = RGBColor(228, 228, 228);
pub const DARK: RGBColor = RGBColor(40, 40, 40);
pub const LIGHT: RGBColor = RGBColor(160, 160, 160);
/// From the Okabe-Ito palette, which readers with any colour vision can tell apart.
pub const COLOURS: [RGBColor; 6] = [
    RGBColor(213, 94, 0),
    RGBColor(0, 114, 178),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];
/// Room above the highest value.
const HEADROOM: f64 = 1.05;

pub type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub struct Line {
    pub label: String,
    pub colour: RGBColor,
    /// Seconds and value. A gap has no value.
    pub points: Vec<(f64, Option<f64>)>,
}

pub struct Panel {
    pub title: &'static str,
    pub lines: Vec<Line>,
    /// The axis reaches this at least.
    pub least_top: f64,
}

impl Panel {
    pub fn top(&self) -> f64 {
        let values = self.lines.iter().flat_map(|line| &line.points).filter_map(|point| point.1);
        HEADROOM * values.fold(self.least_top, f64::max)
    }

    pub fn draw(&self, area: &Area<'_>, duration: f64, top: f64) -> Result<()> {
        let mut chart = ChartBuilder::on(area)
            .margin(6)
            .margin_right(14)
            .x_label_area_size(18)
            .y_label_area_size(AXIS_WIDTH)
            .build_cartesian_2d(0.0..duration, 0.0..top)?;
        let label = |value: &f64| match *value {
            value if value >= 1e6 => format!("{}M", rounded(value / 1e6)),
            value if value >= 1e4 => format!("{}k", rounded(value / 1e3)),
            value => rounded(value).to_string(),
        };
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(0)
            .light_line_style(TRANSPARENT)
            .bold_line_style(GRID)
            .set_all_tick_mark_size(3)
            .x_labels(8)
            .y_labels(5)
            .x_label_formatter(&label)
            .y_label_formatter(&label)
            .label_style((FONT, TEXT_SIZE))
            .y_desc(self.title)
            .draw()?;
        // Last to first, so that the most important class is on top.
        for line in self.lines.iter().rev() {
            for stretch in line.points.split(|point| point.1.is_none()).filter(|stretch| !stretch.is_empty())
            {
                let points = stretch.iter().filter_map(|&(time, value)| Some((time, value?)));
                let dot_size = u32::from(stretch.len() == 1);
                chart.draw_series(
                    LineSeries::new(points, line.colour.filled().stroke_width(2)).point_size(dot_size),
                )?;
            }
        }
        Ok(())
    }

    pub fn draw_legend(&self, area: &Area<'_>) -> Result<()> {
        for (row, line) in (1..).zip(&self.lines) {
            let y = row * LEGEND_ROW_HEIGHT;
            area.draw(&PathElement::new([(0, y), (16, y)], line.colour.stroke_width(3)))?;
            write(area, &line.label, TEXT_SIZE, HPos::Left, (22, y))?;
        }
        Ok(())
    }
}

/// An SVG with a title, and what `draw` puts below it.
pub fn page(title: &str, size: (u32, u32), draw: impl FnOnce(&Area<'_>) -> Result<()>) -> Result<String> {
    let mut svg = String::new();
    {
        let root = SVGBackend::with_string(&mut svg, (size.0, size.1 + TITLE_HEIGHT)).into_drawing_area();
        root.fill(&WHITE)?;
        write(&root, title, HEADING_SIZE, HPos::Left, (10, 18))?;
        draw(&root.split_vertically(TITLE_HEIGHT).1)?;
        root.present()?;
    }
    Ok(svg)
}

/// `at` is at half the text's height.
pub fn write(area: &Area<'_>, text: &str, size: u32, anchor: HPos, at: (i32, i32)) -> Result<()> {
    let style = (FONT, size).into_text_style(area).pos(Pos::new(anchor, VPos::Center));
    Ok(area.draw_text(&printable(text), &style, at)?)
}

/// At most `chars` of `name`.
pub fn shortened(name: &str, chars: usize) -> String {
    match name.chars().count() > chars {
        true => name.chars().take(chars - 1).chain(['…']).collect(),
        false => name.to_owned(),
    }
}
