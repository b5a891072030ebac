//! The page of `gearsmith bench`. Places and sizes are in percent of their chart, from its top left.

use std::fmt;

use serde::Serialize;

#[derive(Serialize)]
pub struct Page {
    pub name: String,
    pub machine: String,
    pub legend: &'static str,
    /// Each is also a class with a colour.
    pub bounds: Vec<&'static str>,
    pub gear_columns: Vec<Column>,
    pub node_columns: Vec<Column>,
    pub roofline: Roofline,
    pub sections: Vec<Section>,
}

#[derive(Serialize)]
pub struct Column {
    pub title: &'static str,
    pub is_number: bool,
}

#[derive(Serialize)]
pub struct Row {
    pub cells: Vec<String>,
    pub bound: &'static str,
    /// The length of a node's bar.
    pub bar: f64,
}

/// A gear.
#[derive(Serialize)]
pub struct Section {
    pub title: String,
    pub summary: String,
    pub row: Row,
    pub pays: bool,
    /// Each in pieces, of which every other is code.
    pub suggestions: Vec<Vec<String>>,
    pub nodes: Vec<Row>,
    pub memory: Option<MemoryPlan>,
}

#[derive(Serialize)]
pub struct Roofline {
    pub across: Vec<Tick>,
    pub up: Vec<Tick>,
    pub roofs: Vec<Roof>,
    pub points: Vec<Point>,
}

#[derive(Serialize)]
pub struct Tick {
    pub at: f64,
    pub label: String,
}

#[derive(Serialize)]
pub struct Roof {
    pub from: [f64; 2],
    pub to: [f64; 2],
    pub label_at: [f64; 2],
    pub label: String,
}

#[derive(Serialize)]
pub struct Point {
    pub at: [f64; 2],
    pub bound: &'static str,
    pub title: String,
}

#[derive(Serialize)]
pub struct MemoryPlan {
    pub caption: String,
    pub blocks: Vec<Block>,
}

#[derive(Serialize)]
pub struct Block {
    pub at: [f64; 2],
    pub size: [f64; 2],
    pub title: String,
}

impl fmt::Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::render_with(include_str!("bench.html.tera"), self, true, f)
    }
}
