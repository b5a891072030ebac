//! Reads a log of traffic: a CSV with a column for each dim, and a row for each call or a `count`.

use std::collections::BTreeSet;

use anyhow::{Context, anyhow, bail, ensure};
use csv::{ReaderBuilder, StringRecord};
use foldhash::HashMap;
use gearsmith::Traffic;

use super::pad::Shape;

/// No more calls, and no shape with more elements, so that the arithmetic of padding stays exact.
pub const MOST: u64 = 1 << 40;

/// The calls of one entry.
pub struct Log {
    pub entry: Option<String>,
    pub dims: Vec<String>,
    /// Each distinct shape with its calls, in order.
    pub shapes: Vec<(Shape, u64)>,
    /// The calls whose shapes a monitor had no room for.
    pub others: u64,
    /// The columns that hold something other than sizes.
    pub passed_over: Vec<String>,
}

/// Where each thing is in a row.
struct Columns {
    entry: Option<usize>,
    count: Option<usize>,
    version: Option<usize>,
    dims: Vec<(usize, String)>,
    width: usize,
}

const NOT_WHOLE: &str = "which is no whole number from 0 to 2^40";

/// Stands for an empty cell.
const BLANK: u64 = u64::MAX;

/// `entry` and `dims` pick among the rows and the columns.
pub fn read(bytes: &[u8], entry: Option<&str>, dims: &[String]) -> anyhow::Result<Log> {
    ensure!(!bytes.starts_with(b"PK\x03\x04"), "it is a workbook or an archive; save it as CSV");
    let text = encoding_rs::UTF_8.decode(bytes).0;
    let layouts = [b'|', b'\t', b';', b','].into_iter().filter_map(|mark| Some((mark, header(&text, mark)?)));
    let widest = layouts.max_by_key(|(_, (_, names))| names.iter().filter(|name| !name.is_empty()).count());
    let (mark, (first, names)) = widest.context("it needs a row with the names of the dims, and then rows of sizes")?;
    let mut columns = Columns::new(&names, dims)?;
    let rows = reader(text.get(first as usize..).unwrap_or_default(), mark).into_records();
    let rows: Vec<StringRecord> = rows.take(100).map_while(Result::ok).collect();
    let passed_over = columns
        .dims
        .extract_if(.., |dim| dims.is_empty() && has_no_sizes(&rows, dim.0, mark))
        .map(|dim| dim.1)
        .collect();

    let (mut reader, mut row) = (reader(&text, mark), StringRecord::new());
    let (mut counts, mut entries, mut sizes, mut others) =
        (HashMap::<Shape, (u64, u64)>::default(), BTreeSet::new(), Shape::new(), 0);
    let mut total = 0;
    while reader.read_record(&mut row)? {
        let Some(start) = row.position().map(|at| at.byte()).filter(|&start| start >= first && !is_blank(&row)) else {
            continue;
        };
        let at = |cause| anyhow!("line {}: {cause}", line(&text, start));
        let (own, count) = (
            columns.entry.map_or("", |column| name(row.get(column).unwrap_or_default())),
            columns.read(&row, mark, &mut sizes).map_err(at)?,
        );
        if !own.is_empty() && !entries.contains(own) {
            entries.insert(own.to_owned());
        }
        if entry.is_some_and(|wanted| !own.is_empty() && own != wanted) {
            continue;
        }
        total += count;
        ensure!(total <= MOST, at(format!("the calls are over the limit of {MOST}")));
        match counts.get_mut(&sizes[..]) {
            Some(known) => known.0 += count,
            None if columns.entry.is_some() && own.is_empty() && sizes.iter().all(|&size| size == BLANK) => {
                others += count
            }
            None => _ = counts.insert(sizes.clone(), (count, start)),
        }
    }
    let listed = || entries.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    match entry {
        None if entries.len() > 1 => bail!("it has calls of {}; choose one with `--op`", listed()),
        Some(wanted) if !entries.is_empty() && !entries.contains(wanted) => {
            bail!("it has no calls of `{wanted}`, only of {}", listed())
        }
        _ => {}
    }

    // The dims of other entries are empty in every row.
    let is_used: Vec<bool> =
        (0..columns.dims.len()).map(|dim| counts.keys().any(|sizes| sizes[dim] != BLANK)).collect();
    let gaps = counts
        .iter()
        .filter_map(|(sizes, own)| Some((own.1, (0..sizes.len()).find(|&dim| is_used[dim] && sizes[dim] == BLANK)?)));
    if let Some((start, dim)) = gaps.min() {
        bail!("line {}: `{}` is empty", line(&text, start), columns.dims[dim].1);
    }
    let shapes = counts.into_iter().filter(|(_, own)| own.0 > 0).map(|(mut sizes, own)| {
        sizes.retain(|size| *size != BLANK);
        (sizes, own.0)
    });
    let mut shapes: Vec<_> = shapes.collect();
    shapes.sort_unstable();
    ensure!(!shapes.is_empty(), "it has no calls");
    let dims: Vec<String> =
        columns.dims.into_iter().zip(is_used).filter_map(|(dim, is_used)| is_used.then_some(dim.1)).collect();
    ensure!(!dims.is_empty(), "it has no column for a dim");
    Ok(Log { entry: entry.map(String::from).or(entries.pop_first()), dims, shapes, others, passed_over })
}

fn reader(text: &str, mark: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new().delimiter(mark).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

fn is_blank(row: &StringRecord) -> bool {
    row.iter().all(|cell| cell.trim().is_empty()) || row[0].starts_with("# ")
}

/// As a column of times or of remarks has none.
fn has_no_sizes(rows: &[StringRecord], column: usize, mark: u8) -> bool {
    let mut cells =
        rows.iter().filter_map(|row| row.get(column)).map(str::trim).filter(|cell| !cell.is_empty()).peekable();
    cells.peek().is_some() && cells.all(|cell| whole(cell, mark) == Err(NOT_WHOLE))
}

/// The byte at which the rows of numbers begin, and the last row before them. Anything above that is a title.
fn header(text: &str, mark: u8) -> Option<(u64, Vec<String>)> {
    let mut names = None;
    for row in reader(text, mark).records().take(100).map_while(Result::ok).filter(|row| !is_blank(row)) {
        let is_number = |cell: &str| {
            cell.contains(|c: char| c.is_ascii_digit())
                && !cell.contains(|c: char| c.is_alphabetic() && !"eE".contains(c))
        };
        if row.iter().any(|cell| is_number(cell) && cell.trim().starts_with(|c: char| !c.is_alphabetic()))
            && names.is_some()
        {
            return Some((row.position()?.byte(), names?));
        }
        names = (!row.iter().all(is_number)).then(|| row.iter().map(|cell| cell.trim().into()).collect());
    }
    names.map(|names| (u64::MAX, names))
}

/// The number of the line on which the row at a byte stands.
fn line(text: &str, start: u64) -> usize {
    let rest = text[start as usize..].trim_start_matches(['\r', '\n']);
    text[..text.len() - rest.len()].replace("\r\n", "\n").matches(['\r', '\n']).count() + 1
}

/// Without the mark that keeps a spreadsheet from taking it for a formula.
fn name(cell: &str) -> &str {
    cell.trim().strip_prefix('\'').unwrap_or(cell.trim())
}

impl Columns {
    fn new(names: &[String], wanted: &[String]) -> anyhow::Result<Self> {
        let find = |own: &str| names.iter().position(|name| name.eq_ignore_ascii_case(own));
        let [entry, count, .., version] = Traffic::COLUMNS.map(find);
        let count = count.or(find("calls")).or(find("counts"));
        let is_dim = |&column: &usize| {
            !names[column].is_empty()
                && Some(column) != count
                && !Traffic::COLUMNS.iter().any(|own| own.eq_ignore_ascii_case(&names[column]))
        };
        let mut dims: Vec<_> =
            (0..names.len()).filter(is_dim).map(|column| (column, name(&names[column]).to_owned())).collect();
        for (column, own) in names.iter().enumerate().filter(|(_, own)| !own.is_empty()) {
            ensure!(
                !own.contains('\u{FFFD}'),
                "the name of column {} is not in UTF-8; save it as CSV UTF-8",
                column + 1
            );
            ensure!(!names[..column].contains(own), "it has two columns `{own}`");
        }
        if !wanted.is_empty() {
            let pick = |own: &String| {
                dims.iter().find(|dim| dim.1 == *own).cloned().with_context(|| format!("it has no column `{own}`"))
            };
            dims = wanted.iter().map(pick).collect::<anyhow::Result<_>>()?;
        }
        Ok(Self { entry, count, version, dims, width: names.len() })
    }

    /// Puts a row's sizes in `sizes`, and returns its calls.
    fn read(&self, row: &StringRecord, mark: u8, sizes: &mut Shape) -> Result<u64, String> {
        let cell = |column: usize, name: &str| match row.get(column).unwrap_or_default().trim() {
            "" => Ok(BLANK),
            text => whole(text, mark).map_err(|cause| format!("`{name}` is `{text}`, {cause}")),
        };
        if let Some(extra) = row.iter().skip(self.width).find(|cell| !cell.trim().is_empty()) {
            return Err(format!("`{extra}` is in no column"));
        }
        let version = self.version.map(|column| cell(column, "log_version")).transpose()?;
        if let Some(version) = version.filter(|&version| version > Traffic::VERSION && version != BLANK) {
            return Err(format!(
                "this log is of version {version}, but this Gearsmith reads only version {}",
                Traffic::VERSION
            ));
        }
        sizes.clear();
        for (column, name) in &self.dims {
            sizes.push(cell(*column, name).map_err(|cause| cause + "; `--dims` names the columns that are dims")?);
        }
        match self.count.map_or(Ok(1), |column| cell(column, "count"))? {
            BLANK => Err("`count` is empty".into()),
            count => Ok(count),
        }
    }
}

/// A whole number as a spreadsheet shows it: `1024`, `1,024`, `1 024`, `1024.00`, `1.024,00` or `1.024E+03`.
fn whole(text: &str, mark: u8) -> Result<u64, &'static str> {
    if let Ok(number) = text.parse() {
        return Some(number).filter(|&number| number <= MOST).ok_or(NOT_WHOLE);
    }
    let groups: Vec<&str> = text.split(|c: char| ".,'’_".contains(c) || c.is_whitespace()).collect();
    let marks: Vec<char> = text.chars().filter(|&c| ".,'’_".contains(c) || c.is_whitespace()).collect();
    let (Some(&last), Some(tail)) = (marks.last(), groups.last()) else { return float(text).ok_or(NOT_WHOLE) };
    let may_group = tail.len() == 3
        && !tail.contains(['e', 'E'])
        && (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0');
    let is_grouped = match last {
        '.' | ',' if marks.len() > 1 => marks[0] == last,
        // A file with commas between its cells has a point before its fractions.
        ',' if may_group && mark == b',' => true,
        '.' | ',' if may_group => {
            return Err("where the mark may group thousands or begin a fraction; save it without separators");
        }
        '.' | ',' => false,
        _ => true,
    };
    let (digits, fraction) = if is_grouped { (&groups[..], "") } else { (&groups[..groups.len() - 1], *tail) };
    let is_regular = digits[1..].iter().all(|group| group.len() == 3);
    float(&format!("{}.{fraction}", digits.concat())).filter(|_| is_regular).ok_or(NOT_WHOLE)
}

fn float(text: &str) -> Option<u64> {
    text.parse::<f64>()
        .ok()
        .filter(|number| number.fract() == 0.0 && (0.0..=MOST as f64).contains(number))
        .map(|number| number as u64)
}
