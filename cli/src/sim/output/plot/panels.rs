//! What a plot shows: the panels of one run, as lines of points.

use plotters::style::RGBColor;
use tidegate::Priority;

use crate::sim::scenario::values::{millis, seconds};
use crate::sim::series::{GroupPoint, Point};
use crate::sim::setup::Setup;
use crate::sim::tally::Outcome;
use crate::terminal::printable;

/// From the Okabe-Ito palette, which readers with any colour vision can tell apart.
const CLASS_COLOURS: [RGBColor; 6] = [
    RGBColor(213, 94, 0),
    RGBColor(0, 114, 178),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];
const DARK: RGBColor = RGBColor(40, 40, 40);
const LIGHT: RGBColor = RGBColor(160, 160, 160);
/// Of a name in the legend.
const LABEL_CHARS: usize = 14;
/// The top of the engine's level.
const MAX_LEVEL: f64 = 10.0;

pub const PANELS: usize = 4;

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
    pub fn values(&self) -> impl Iterator<Item = f64> {
        self.lines.iter().flat_map(|line| &line.points).filter_map(|point| point.1)
    }
}

/// A label and the groups behind it: each class alone, or each priority when there are too many to tell apart.
fn bands(setup: &Setup<'_>) -> Vec<(String, Vec<usize>)> {
    let groups = || setup.groups.iter().enumerate();
    if setup.groups.len() <= CLASS_COLOURS.len() {
        let label = |name: &str| printable(name).chars().take(LABEL_CHARS).collect();
        return groups().map(|(index, group)| (label(group.name), vec![index])).collect();
    }
    let members =
        |priority| groups().filter(|(_, group)| group.priority == priority).map(|(index, _)| index).collect();
    Priority::ALL.map(|priority| (priority.to_string(), members(priority))).into()
}

pub fn of_run(setup: &Setup<'_>, points: &[Point]) -> [Panel; PANELS] {
    let line = |label: &str, colour: RGBColor, value: &dyn Fn(&Point) -> Option<f64>| Line {
        label: label.to_owned(),
        colour,
        points: points.iter().map(|point| (seconds(point.end), value(point))).collect(),
    };
    let rates = |count: fn(&GroupPoint) -> u64| {
        let bands = bands(setup).into_iter().zip(CLASS_COLOURS).filter(|((_, groups), _)| !groups.is_empty());
        let lines = bands.map(|((label, groups), colour)| {
            let total = |point: &Point| groups.iter().map(|&group| count(&point.groups[group])).sum();
            line(&label, colour, &|point| Some(point.per_second(total(point))))
        });
        lines.collect()
    };
    let latency = vec![
        line("p50", LIGHT, &|point| point.p50.map(millis)),
        line("p99", DARK, &|point| point.p99.map(millis)),
    ];
    let signal = vec![
        line("cuts in 10 ticks", LIGHT, &|point| point.cuts.map(|percent| percent / 10.0)),
        line("level", DARK, &|point| point.level),
    ];
    [
        Panel { title: "offered / s", lines: rates(|group| group.offered), least_top: 1.0 },
        Panel {
            title: "succeeded / s",
            lines: rates(|group| group.ended.of(Outcome::Succeeded)),
            least_top: 1.0,
        },
        Panel { title: "latency, ms", lines: latency, least_top: 0.1 },
        Panel { title: "signal", lines: signal, least_top: MAX_LEVEL },
    ]
}
