//! The options that scenarios and forecasts share.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::sim::scenario::values::{Nanos, parse_length};
use crate::sim::series;
use crate::terminal::shown;

#[derive(clap::Args)]
pub struct Form {
    /// Print the results as JSON.
    #[arg(long)]
    pub json: bool,
    /// Print the time series as CSV.
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    /// Draw the load, and each class's share that succeeded and that was refused.
    #[arg(long, value_name = "FILE.svg")]
    pub plot: Option<PathBuf>,
    /// The step of the time series, such as 500ms [default: 150 steps at most]
    #[arg(long, value_name = "TIME", value_parser = parse_length)]
    interval: Option<Nanos>,
    /// Use this seed, and not the scenario's.
    #[arg(long)]
    pub seed: Option<u64>,
}

impl Form {
    /// The step of the time series, if one is wanted.
    pub fn interval(&self, duration: Nanos) -> Option<Nanos> {
        (self.csv || self.plot.is_some()).then(|| self.interval.unwrap_or(series::default_interval(duration)))
    }

    /// Before the run, which may be long. The extension also keeps a slip from overwriting the input.
    pub fn check_plot_path(&self) -> Result<()> {
        let Some(path) = &self.plot else { return Ok(()) };
        let is_svg = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
        ensure!(is_svg, "--plot writes SVG, so its file must end in .svg, unlike {}", shown(path));
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        ensure!(folder.is_none_or(Path::is_dir), "cannot write {}: its folder does not exist", shown(path));
        Ok(())
    }

    pub fn save_plot(&self, svg: Option<String>) -> Result<()> {
        let Some((path, svg)) = self.plot.as_ref().zip(svg) else { return Ok(()) };
        std::fs::write(path, svg).with_context(|| format!("cannot write {}", shown(path)))
    }
}
