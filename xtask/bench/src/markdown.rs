//! Tables and targets, printed as Markdown that also reads well in a terminal.

use std::fmt::Display;

/// Prints the first column flush left and the others flush right.
pub fn table(header: &[&str], rows: &[Vec<String>]) {
    let header: Vec<String> = header.iter().map(|&title| title.to_owned()).collect();
    let width = |column: usize| rows.iter().chain([&header]).map(|row| row[column].chars().count()).fold(3, usize::max);
    let widths: Vec<usize> = (0..header.len()).map(width).collect();
    let rule = |(column, &width): (usize, &usize)| "-".repeat(width - 1) + if column == 0 { "-" } else { ":" };
    let rule = widths.iter().enumerate().map(rule).collect();

    println!();
    for row in [&header, &rule].into_iter().chain(rows) {
        print!("| {:<1$} |", row[0], widths[0]);
        row.iter().zip(&widths).skip(1).for_each(|(cell, &width)| print!(" {cell:>width$} |"));
        println!();
    }
    println!();
}

pub fn target(met: bool, goal: impl Display, measured: impl Display) {
    println!("- **{}**: {goal} ({measured})", if met { "Met" } else { "Missed" });
}

/// Three digits or more.
pub fn number(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}

pub fn ratio(value: f64) -> String {
    format!("{value:.2}×")
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

pub fn threads(count: usize) -> String {
    format!("{count} thread{}", if count == 1 { "" } else { "s" })
}
