//! Aligned tables of plain text.

use std::fmt::{self, Display};

use tactd::text::printable;
use unicode_width::UnicodeWidthStr;

/// A table with `N` columns. Its cells are kept free of control characters.
pub struct Table<const N: usize> {
    to_the_right: [bool; N],
    rows: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    /// A table with these headings. One that starts with `>` heads a column that is aligned to the right.
    pub fn new(headings: [&str; N]) -> Self {
        Self {
            to_the_right: headings.map(|heading| heading.starts_with('>')),
            rows: vec![headings.map(|heading| heading.trim_start_matches('>').to_owned())],
        }
    }

    /// Adds a row.
    pub fn row(&mut self, cells: [&dyn Display; N]) {
        self.rows.push(cells.map(|cell| printable(&cell.to_string()).into_owned()));
    }

    /// Whether it has only its headings.
    pub fn is_empty(&self) -> bool {
        self.rows.len() == 1
    }
}

/// Every line ends in a line feed. A column with nothing under its heading is left out.
impl<const N: usize> Display for Table<N> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns: Vec<(usize, usize)> = (0..N)
            .filter(|&column| self.is_empty() || self.rows.iter().skip(1).any(|row| !row[column].is_empty()))
            .map(|column| (column, self.rows.iter().map(|row| row[column].width()).max().unwrap_or(0)))
            .collect();
        for row in &self.rows {
            let mut line = String::new();
            for &(column, width) in &columns {
                let (cell, padding) = (row[column].as_str(), " ".repeat(width - row[column].width()));
                line.extend(if self.to_the_right[column] { [&padding, cell, "  "] } else { [cell, &padding, "  "] });
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_by_display_width_and_empty_ones_are_left_out() {
        let mut table = Table::new(["NAME", "NOTE", ">VALUE", "UNIT"]);
        table.row([&"温度", &"", &7, &"°C"]);
        table.row([&"a\tlong", &"", &1234.5, &""]);
        assert_eq!(table.to_string(), "NAME      VALUE  UNIT\n温度          7  °C\na\\tlong  1234.5\n");
    }
}
