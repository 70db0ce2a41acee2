//! A table of labels and figures that adapts to the width of the terminal.

use comfy_table::{CellAlignment, presets};

pub struct Table {
    /// How many of the columns, from the left, are labels.
    labels: usize,
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(labels: &[&str], figures: &[&str]) -> Self {
        let header = labels.iter().chain(figures).map(|name| name.to_string()).collect();
        Self { labels: labels.len(), header, rows: Vec::new() }
    }

    pub fn add(&mut self, labels: &[&str], figures: impl IntoIterator<Item = String>) {
        self.rows.push(labels.iter().map(|label| label.to_string()).chain(figures).collect());
    }

    /// The first layout that fits: Markdown, the same without borders, or a small table for each group.
    pub fn render(&self, width: Option<usize>) -> String {
        let fits = |text: &String| width.is_none_or(|width| text.lines().all(|line| line.len() <= width));
        let mut markdown = self.grid(&self.header, &self.rows, 0);
        markdown.load_style(presets::ASCII_MARKDOWN);
        [markdown.to_string(), borderless(self.grid(&self.header, &self.rows, 0))]
            .into_iter()
            .find(fits)
            .unwrap_or_else(|| self.grouped())
    }

    /// All labels but the last become headings, and long column names are cut.
    fn grouped(&self) -> String {
        const NAME_CHARS: usize = 5;
        let shared = self.labels - 1;
        let header: Vec<String> =
            self.header.iter().map(|name| name.chars().take(NAME_CHARS).collect()).collect();
        let groups = self.rows.chunk_by(|a, b| a[..shared] == b[..shared]).map(|rows| {
            format!("{}\n{}", rows[0][..shared].join(", "), borderless(self.grid(&header, rows, shared)))
        });
        groups.collect::<Vec<String>>().join("\n\n")
    }

    fn grid(&self, header: &[String], rows: &[Vec<String>], first_column: usize) -> comfy_table::Table {
        let mut grid = comfy_table::Table::new();
        grid.set_header(&header[first_column..]).add_rows(rows.iter().map(|row| &row[first_column..]));
        for column in grid.column_iter_mut().skip(self.labels - first_column) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        grid
    }
}

fn borderless(mut grid: comfy_table::Table) -> String {
    grid.load_style(presets::NOTHING);
    for column in grid.column_iter_mut() {
        column.set_padding((0, 1));
    }
    grid.trim_fmt()
}
