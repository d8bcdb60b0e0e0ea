//! Expands the `sweep` of a scenario or an estimator into its points.

use serde_json::{Map, Value};

use crate::files::number_text;

/// More points than this in one study is a mistake.
pub(super) const MAX_POINTS: usize = 20_000;

/// The columns of the results. A swept parameter becomes a column, so it cannot have one of these names.
const RESERVED_NAMES: [&str; 8] =
    ["study", "scenario", "n", "replicate", "estimator", "metric", "value", "status"];

/// A value for each swept parameter.
pub(super) type Point = Map<String, Value>;

/// One parameter of a grid, and the values that it takes.
struct Axis<'a> {
    name: &'a String,
    values: &'a [Value],
}

/// The points of `sweep`, which is a grid or a list of grids. A grid is a table of lists, and stands
/// for their Cartesian product. Without a sweep there is one point, which sets nothing.
pub(super) fn points(sweep: Option<&Value>) -> Result<Vec<Point>, String> {
    let grids = match sweep {
        None => return Ok(vec![Point::new()]),
        Some(Value::Array(grids)) if !grids.is_empty() => grids.as_slice(),
        Some(grid) => std::slice::from_ref(grid),
    };
    let grids: Vec<Vec<Axis<'_>>> = grids.iter().map(parse_grid).collect::<Result<_, _>>()?;
    let size = |axes: &Vec<Axis<'_>>| -> f64 {
        axes.iter().map(|axis| axis.values.len() as f64).product()
    };
    let count: f64 = grids.iter().map(size).sum();
    if count > MAX_POINTS as f64 {
        return Err(format!("the sweep has {count} points, and at most {MAX_POINTS} are allowed"));
    }
    Ok(grids.iter().flat_map(|axes| cartesian_product(axes)).collect())
}

/// The axes of `grid`. A single value stands for a list of one.
fn parse_grid(grid: &Value) -> Result<Vec<Axis<'_>>, String> {
    let grid = grid.as_object().ok_or(
        "a sweep must be a table of lists, such as { dim = [10, 20] }, or a list of such tables",
    )?;
    let mut axes = Vec::new();
    for (name, values) in grid {
        let values = values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice);
        if name == "n" {
            return Err("n is swept by `sizes`".to_owned());
        } else if RESERVED_NAMES.contains(&name.as_str()) {
            return Err(format!("`{name}` is a column of the results, and cannot be swept"));
        } else if values.is_empty() {
            return Err(format!("the sweep over `{name}` has no values"));
        }
        axes.push(Axis { name, values });
    }
    Ok(axes)
}

/// Every combination of the axes' values. The last axis varies fastest.
fn cartesian_product(axes: &[Axis<'_>]) -> Vec<Point> {
    let mut points = vec![Point::new()];
    for axis in axes {
        for prefix in std::mem::take(&mut points) {
            for value in axis.values {
                let mut point = prefix.clone();
                point.insert(axis.name.clone(), value.clone());
                points.push(point);
            }
        }
    }
    points
}

/// The (name, value) pairs of `point`, with each value as its [`canonical_text`].
pub(super) fn to_pairs(point: &Point) -> Vec<(String, String)> {
    point.iter().map(|(name, value)| (name.clone(), canonical_text(value))).collect()
}

/// A value as it is written in the results and hashed into seeds. `1`, `1.0` and `[1]` have the same text.
pub(super) fn canonical_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.as_f64().map_or_else(String::new, number_text),
        Value::Array(items) if items.len() == 1 => canonical_text(&items[0]),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(canonical_text).collect::<Vec<_>>().join(" "))
        }
        other => other.to_string(),
    }
}
