//! A scenario's time series: a column of panels for each run, on shared scales.

use anyhow::Result;
use plotters::style::text_anchor::HPos;

use super::chart::{self, AXIS_WIDTH, Area, HEADING_SIZE, Panel, TEXT_SIZE};
use super::panels::{self, PANELS};
use crate::sim::scenario::values::seconds;
use crate::sim::setup::Setup;
use crate::sim::world::Run;

// Sizes, in pixels.
const MIN_WIDTH: u32 = 900;
const COLUMN_WIDTH: u32 = 380;
const LEGEND_WIDTH: u32 = 180;
const HEADING_HEIGHT: u32 = 24;
const FOOT_HEIGHT: u32 = 20;
const PANEL_HEIGHT: u32 = 150;

pub fn draw(name: &str, setup: &Setup<'_>, runs: &[Run]) -> Result<String> {
    let columns: Vec<[Panel; PANELS]> = runs.iter().map(|run| panels::of_run(setup, &run.points)).collect();
    let tops: [f64; PANELS] =
        std::array::from_fn(|row| columns.iter().map(|column| column[row].top()).fold(0.0, f64::max));
    let width = MIN_WIDTH.max(COLUMN_WIDTH * runs.len() as u32 + LEGEND_WIDTH);
    let height = HEADING_HEIGHT + PANEL_HEIGHT * PANELS as u32 + FOOT_HEIGHT;
    let description = &setup.scenario.description;
    chart::page(if description.is_empty() { name } else { description }, (width, height), |body| {
        let (charts, legends) = body.split_horizontally(width - LEGEND_WIDTH);
        for ((area, run), column) in charts.split_evenly((1, runs.len())).iter().zip(runs).zip(&columns) {
            let (heading, rows, foot) = split_column(area);
            centre(&heading, &heading_of(&run.limiter), HEADING_SIZE)?;
            centre(&foot, "seconds", TEXT_SIZE)?;
            for ((area, panel), top) in rows.iter().zip(column).zip(tops) {
                panel.draw(area, seconds(setup.duration), top)?;
            }
        }
        let mut panels = split_column(&legends).1.into_iter().zip(columns.iter().flatten());
        panels.try_for_each(|(area, panel)| panel.draw_legend(&area))
    })
}

fn heading_of(limiter: &str) -> String {
    match limiter {
        "none" => "no limiter".into(),
        "fixed" => "a fixed rate".into(),
        "counter" => "a tuned counter".into(),
        "default" => "tidegate".into(),
        variant => format!("tidegate, {}", chart::shortened(variant, 24)),
    }
}

/// The heading, the panels and the foot.
fn split_column<'a>(area: &Area<'a>) -> (Area<'a>, Vec<Area<'a>>, Area<'a>) {
    let (heading, rest) = area.split_vertically(HEADING_HEIGHT);
    let (panels, foot) = rest.split_vertically(PANEL_HEIGHT * PANELS as u32);
    (heading, panels.split_evenly((PANELS, 1)), foot)
}

/// Over the part of a column that is right of the axis.
fn centre(area: &Area<'_>, text: &str, size: u32) -> Result<()> {
    chart::write(area, text, size, HPos::Center, ((area.dim_in_pixel().0 + AXIS_WIDTH) as i32 / 2, 10))
}
