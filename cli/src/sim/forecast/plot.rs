//! A forecast as an SVG: the recorded load against the capacity, and a pair of bars for each class and case.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::answer::{Answer, shown_range};
use crate::sim::output::plot::chart::{self, Area, HEADING_SIZE, Panel, TEXT_SIZE, shortened, write};
use crate::sim::output::report::Figures;

// Sizes, in pixels.
const NAME_WIDTH: i32 = 270;
const CASE_WIDTH: i32 = 185;
const BAR_WIDTH: i32 = 110;
const BAR_HEIGHT: i32 = 14;
const ROW_HEIGHT: i32 = 46;
const LOAD_HEIGHT: i32 = 190;
const LEGEND_WIDTH: i32 = 190;
const KEY_HEIGHT: i32 = 90;
const NAME_CHARS: usize = 26;

const OUTCOMES: [(&str, RGBColor); 3] = [
    ("succeeded", RGBColor(0, 114, 178)),
    ("refused", RGBColor(240, 190, 70)),
    ("timed out", RGBColor(200, 200, 200)),
];

/// `load` is the recorded load over `duration` seconds.
pub fn draw(answer: &Answer<'_>, load: &Panel, duration: f64) -> Result<String> {
    let rows = Vec::from_iter(answer.cases[0].runs[0].rows());
    let width = NAME_WIDTH + CASE_WIDTH * answer.cases.len() as i32;
    let height = LOAD_HEIGHT + KEY_HEIGHT + ROW_HEIGHT * rows.len() as i32;
    let Answer { log, assumed, .. } = answer;
    let service = format!("{} workers of {:.1} ms", assumed.workers, assumed.service_time_ms);
    let title = format!("{}: {} requests, on an assumed {service}", shortened(log.file, 60), log.requests);
    let title = if answer.misfits.is_empty() { title } else { title + ", which does not fit the log" };
    chart::page(&title, (width as u32, height as u32), |body| {
        let (top, bottom) = body.split_vertically(LOAD_HEIGHT);
        let (lines, legend) = top.split_horizontally(width - LEGEND_WIDTH);
        load.draw(&lines, duration, load.top())?;
        load.draw_legend(&legend)?;
        write(&bottom, "seconds of the log", TEXT_SIZE, HPos::Center, ((width - LEGEND_WIDTH) / 2, 6))?;

        write(&bottom, "The share of each class that", TEXT_SIZE, HPos::Left, (10, 40))?;
        for (place, (label, colour)) in (0..).zip(OUTCOMES) {
            let x = NAME_WIDTH + place * CASE_WIDTH;
            bottom.draw(&Rectangle::new([(x, 33), (x + BAR_HEIGHT, 33 + BAR_HEIGHT)], colour.filled()))?;
            write(&bottom, label, TEXT_SIZE, HPos::Left, (x + BAR_HEIGHT + 6, 40))?;
        }
        let top_of = |row: i32| KEY_HEIGHT + row * ROW_HEIGHT;
        (0..).zip(&rows).try_for_each(|(place, row)| draw_name(&bottom, row.0, row.1, top_of(place)))?;
        for (column, case) in (0..).zip(&answer.cases) {
            let x = NAME_WIDTH + column * CASE_WIDTH;
            write(&bottom, case.case, HEADING_SIZE, HPos::Left, (x, KEY_HEIGHT - 16))?;
            for (run, y) in case.runs.iter().zip([0, BAR_HEIGHT + 3]) {
                (0..)
                    .zip(run.rows())
                    .try_for_each(|(place, row)| draw_bar(&bottom, row.2, (x, top_of(place) + y)))?;
            }
        }
        Ok(())
    })
}

fn draw_name(area: &Area<'_>, class: &str, priority: &str, top: i32) -> Result<()> {
    let (upper, lower) = (top + BAR_HEIGHT / 2, top + 3 + 3 * BAR_HEIGHT / 2);
    write(area, &shortened(class, NAME_CHARS), TEXT_SIZE, HPos::Left, (10, upper))?;
    if !priority.is_empty() {
        write(area, &format!("({priority})"), TEXT_SIZE, HPos::Left, (10, lower))?;
    }
    write(area, "no limiter", TEXT_SIZE, HPos::Right, (NAME_WIDTH - 8, upper))?;
    write(area, "tidegate", TEXT_SIZE, HPos::Right, (NAME_WIDTH - 8, lower))
}

/// With the range of the share that succeeded beside it.
fn draw_bar(area: &Area<'_>, figures: &Figures, (x, y): (i32, i32)) -> Result<()> {
    if figures.offered == 0 {
        return Ok(());
    }
    let edge =
        |requests: u64| x + (f64::from(BAR_WIDTH) * requests as f64 / figures.offered as f64).round() as i32;
    let edges = [0, figures.succeeded, figures.succeeded + figures.rejected, figures.offered].map(edge);
    for (part, (_, colour)) in edges.windows(2).zip(OUTCOMES).filter(|(part, _)| part[0] < part[1]) {
        area.draw(&Rectangle::new([(part[0], y), (part[1], y + BAR_HEIGHT)], colour.filled()))?;
    }
    write(area, &shown_range(figures), TEXT_SIZE, HPos::Left, (x + BAR_WIDTH + 4, y + BAR_HEIGHT / 2))
}
