//! Results as SVG.

pub mod chart;
pub mod panels;
pub mod series;
