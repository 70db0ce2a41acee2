//! Tables of labels and figures, as text.

use comfy_table::{CellAlignment, Row, Table, presets};

/// The first `labels` columns are aligned left, and the figures right.
pub fn grid(header: impl Into<Row>, rows: impl IntoIterator<Item: Into<Row>>, labels: usize) -> Table {
    let mut grid = Table::new();
    grid.set_header(header).add_rows(rows);
    grid.column_iter_mut().skip(labels).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    grid
}

pub fn borderless(mut grid: Table, gap: u16) -> String {
    grid.load_style(presets::NOTHING);
    grid.column_iter_mut().for_each(|column| _ = column.set_padding((0, gap)));
    grid.trim_fmt()
}

/// `width` is the terminal's, if there is one.
pub fn fits(text: &str, width: Option<usize>) -> bool {
    width.is_none_or(|width| text.lines().all(|line| console::measure_text_width(line) <= width))
}

pub fn number(value: Option<f64>, unit: &str) -> String {
    value.map_or("-".into(), |value| format!("{value:.1}{unit}"))
}
