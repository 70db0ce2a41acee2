//! What a plot shows of one run, as lines of points.

use plotters::style::RGBColor;

use super::chart::{COLOURS, DARK, LIGHT, Line, Panel, shortened};
use crate::sim::scenario::values::{millis, seconds};
use crate::sim::series::{GroupPoint, Point};
use crate::sim::setup::Setup;
use crate::sim::tally::Outcome;

/// Of a name in the legend.
const LABEL_CHARS: usize = 14;

pub const PANELS: usize = 4;

/// A label and the groups behind it: each class alone, or each priority when there are too many to tell apart.
fn bands(setup: &Setup<'_>) -> Vec<(String, Vec<usize>)> {
    let groups = &setup.groups;
    let indices: Vec<usize> = (0..groups.len()).collect();
    if groups.len() <= COLOURS.len() {
        let label = |index: usize| {
            format!("{} ({})", shortened(groups[index].name, LABEL_CHARS), groups[index].priority())
        };
        return indices.into_iter().map(|index| (label(index), vec![index])).collect();
    }
    let priorities = indices.chunk_by(|&a, &b| groups[a].rank() == groups[b].rank());
    priorities.map(|members| (groups[members[0]].priority().to_owned(), members.to_vec())).collect()
}

pub fn of_run(setup: &Setup<'_>, points: &[Point]) -> [Panel; PANELS] {
    let line = |label: &str, colour: RGBColor, value: &dyn Fn(&Point) -> Option<f64>| Line {
        label: label.to_owned(),
        colour,
        points: points.iter().map(|point| (seconds(point.end), value(point))).collect(),
    };
    // The sum of `part` over each band, divided by that of `whole`.
    let ratios =
        |part: &dyn Fn(&Point, &GroupPoint) -> f64, whole: Option<fn(&GroupPoint) -> u64>| -> Vec<Line> {
            let of_band = |((label, groups), colour): ((String, Vec<usize>), RGBColor)| {
                line(&label, colour, &|point| {
                    let members = || groups.iter().map(|&group| &point.groups[group]);
                    let whole = whole.map_or(1, |whole| members().map(whole).sum());
                    (whole > 0).then(|| members().map(|group| part(point, group)).sum::<f64>() / whole as f64)
                })
            };
            bands(setup).into_iter().zip(COLOURS).map(of_band).collect()
        };
    let share = |title: &'static str, outcome: Outcome| Panel {
        title,
        lines: ratios(&|_, group| 100.0 * group.ended.of(outcome) as f64, Some(|group| group.ended.total())),
        least_top: 100.0,
    };

    // A request counts with its cost, so that the lines can be held against the capacity.
    let load = |point: &Point, group: &GroupPoint| group.offered_cost / seconds(point.length);
    let mut offered = ratios(&load, None);
    if offered.len() > 1 {
        offered.push(line("all", LIGHT, &|point| {
            Some(point.groups.iter().map(|group| load(point, group)).sum())
        }));
    }
    offered.push(line("capacity", DARK, &|point| Some(point.capacity)));
    let latency = vec![
        line("p50", LIGHT, &|point| point.p50.map(millis)),
        line("p99", DARK, &|point| point.p99.map(millis)),
    ];
    [
        Panel { title: "offered / s", lines: offered, least_top: 1.0 },
        share("succeeded, %", Outcome::Succeeded),
        share("refused, %", Outcome::Rejected),
        Panel { title: "latency, ms", lines: latency, least_top: 0.1 },
    ]
}
