//! The time series as an SVG: a column of panels for each run, on shared scales.

mod panels;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use self::panels::{PANELS, Panel};
use super::rounded;
use crate::sim::scenario::values::seconds;
use crate::sim::setup::Setup;
use crate::sim::world::Run;
use crate::terminal::printable;

// Sizes, in pixels.
const MIN_WIDTH: u32 = 900;
const COLUMN_WIDTH: u32 = 380;
const LEGEND_WIDTH: u32 = 130;
const TITLE_HEIGHT: u32 = 36;
const HEADING_HEIGHT: u32 = 24;
const FOOT_HEIGHT: u32 = 20;
const PANEL_HEIGHT: u32 = 140;
const AXIS_WIDTH: u32 = 62;
const LEGEND_ROW_HEIGHT: i32 = 18;
const TEXT_SIZE: u32 = 15;
const HEADING_SIZE: u32 = 19;

const FONT: &str = "sans-serif";
const GRID: RGBColor = RGBColor(228, 228, 228);
/// Room above the highest value.
const HEADROOM: f64 = 1.05;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub fn draw(name: &str, setup: &Setup<'_>, runs: &[Run]) -> Result<String> {
    let columns: Vec<[Panel; PANELS]> = runs.iter().map(|run| panels::of_run(setup, &run.points)).collect();
    let tops: [f64; PANELS] = std::array::from_fn(|row| {
        let values = columns.iter().flat_map(|column| column[row].values().chain([column[row].least_top]));
        HEADROOM * values.fold(0.0, f64::max)
    });
    let width = MIN_WIDTH.max(COLUMN_WIDTH * runs.len() as u32 + LEGEND_WIDTH);
    let height = TITLE_HEIGHT + HEADING_HEIGHT + PANEL_HEIGHT * PANELS as u32 + FOOT_HEIGHT;

    let mut svg = String::new();
    let root = SVGBackend::with_string(&mut svg, (width, height)).into_drawing_area();
    root.fill(&WHITE)?;
    let (title, body) = root.split_vertically(TITLE_HEIGHT);
    let description = &setup.scenario.description;
    let text = if description.is_empty() { name } else { description };
    title.draw_text(&printable(text), &(FONT, HEADING_SIZE).into_text_style(&title), (10, 10))?;

    let (charts, legends) = body.split_horizontally(width - LEGEND_WIDTH);
    for ((area, run), column) in charts.split_evenly((1, runs.len())).iter().zip(runs).zip(&columns) {
        let (heading, rows, foot) = split_column(area);
        centre(&heading, &format!("limiter: {}", printable(&run.limiter)), HEADING_SIZE)?;
        centre(&foot, "seconds", TEXT_SIZE)?;
        for ((area, panel), top) in rows.iter().zip(column).zip(tops) {
            chart(area, panel, seconds(setup.duration), top)?;
        }
    }
    for (area, panel) in split_column(&legends).1.iter().zip(columns.iter().flatten()) {
        legend(area, panel)?;
    }
    root.present()?;
    drop((root, title, body, charts, legends));
    Ok(svg)
}

/// The heading, the panels and the foot.
fn split_column<'a>(area: &Area<'a>) -> (Area<'a>, Vec<Area<'a>>, Area<'a>) {
    let (heading, rest) = area.split_vertically(HEADING_HEIGHT);
    let (panels, foot) = rest.split_vertically(PANEL_HEIGHT * PANELS as u32);
    (heading, panels.split_evenly((PANELS, 1)), foot)
}

/// Over the part of a column that is right of the axis.
fn centre(area: &Area<'_>, text: &str, size: u32) -> Result<()> {
    let style = (FONT, size).into_text_style(area).pos(Pos::new(HPos::Center, VPos::Top));
    Ok(area.draw_text(text, &style, ((area.dim_in_pixel().0 + AXIS_WIDTH) as i32 / 2, 2))?)
}

fn chart(area: &Area<'_>, panel: &Panel, duration: f64, top: f64) -> Result<()> {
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
        .y_desc(panel.title)
        .draw()?;
    // Last to first, so that the most important class is on top.
    for line in panel.lines.iter().rev() {
        for stretch in line.points.split(|point| point.1.is_none()).filter(|stretch| !stretch.is_empty()) {
            let points = stretch.iter().filter_map(|&(time, value)| Some((time, value?)));
            let dot_size = u32::from(stretch.len() == 1);
            chart.draw_series(
                LineSeries::new(points, line.colour.filled().stroke_width(2)).point_size(dot_size),
            )?;
        }
    }
    if panel.values().next().is_none() {
        centre(&area.margin(PANEL_HEIGHT / 3, 0, 0, 0), "none", TEXT_SIZE)?;
    }
    Ok(())
}

fn legend(area: &Area<'_>, panel: &Panel) -> Result<()> {
    let style = (FONT, TEXT_SIZE).into_text_style(area).pos(Pos::new(HPos::Left, VPos::Center));
    for (row, line) in (1..).zip(&panel.lines) {
        let y = row * LEGEND_ROW_HEIGHT;
        area.draw(&PathElement::new([(0, y), (16, y)], line.colour.stroke_width(3)))?;
        area.draw_text(&line.label, &style, (22, y))?;
    }
    Ok(())
}
