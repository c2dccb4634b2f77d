//! Text in CSV files.

use tactd::text::printable;

/// `text` as one cell, which no spreadsheet takes for a formula.
pub fn cell(text: &str) -> String {
    let text = printable(text);
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    if text.contains([',', ';', '"']) {
        format!("\"{guard}{}\"", text.replace('"', "\"\""))
    } else {
        format!("{guard}{text}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_never_a_formula_nor_more_than_one_cell() {
        assert_eq!(cell("pump.Status.Speed"), "pump.Status.Speed");
        assert_eq!(cell("=SUM(1,\"2\")"), "\"'=SUM(1,\"\"2\"\")\"");
        assert_eq!(cell(" @a"), "' @a");
        assert_eq!(cell("\t-1\r\n"), "\\t-1\\r\\n");
    }
}
