//! Expands a scenario's `sweep` into its points.

use serde_json::{Map, Value};

use crate::files::number_text;

/// More points than this in one study is a mistake.
pub(super) const MOST_POINTS: usize = 20_000;

/// The columns of the results, which a parameter cannot share a name with.
const TAKEN: [&str; 8] =
    ["study", "scenario", "n", "replicate", "estimator", "metric", "value", "status"];

/// A value for each swept parameter.
pub(super) type Point = Map<String, Value>;

/// The points of `sweep`: a table of lists, which are crossed, or a list of such tables, which are joined.
pub(super) fn points(sweep: Option<&Value>) -> Result<Vec<Point>, String> {
    let grids = match sweep {
        None => return Ok(vec![Point::new()]),
        Some(Value::Array(grids)) if !grids.is_empty() => grids.as_slice(),
        Some(grid) => std::slice::from_ref(grid),
    };
    let grids: Vec<Vec<(&String, &[Value])>> = grids.iter().map(axes).collect::<Result<_, _>>()?;
    let count: f64 = grids
        .iter()
        .map(|axes| axes.iter().map(|(_, values)| values.len() as f64).product::<f64>())
        .sum();
    if count > MOST_POINTS as f64 {
        return Err(format!("the sweep has {count} points, and at most {MOST_POINTS} are allowed"));
    }
    Ok(grids.iter().flat_map(|axes| crossed(axes)).collect())
}

fn axes(grid: &Value) -> Result<Vec<(&String, &[Value])>, String> {
    let grid = grid.as_object().ok_or(
        "a sweep is a table of lists, such as { dim = [10, 20] }, or a list of such tables",
    )?;
    let mut axes = Vec::new();
    for (name, values) in grid {
        match values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice) {
            _ if name == "n" => return Err("n is swept by `sizes`".to_owned()),
            _ if TAKEN.contains(&name.as_str()) => {
                return Err(format!("`{name}` is a column of the results, and cannot be swept"));
            }
            [] => return Err(format!("the sweep over `{name}` has no values")),
            values => axes.push((name, values)),
        }
    }
    Ok(axes)
}

fn crossed(axes: &[(&String, &[Value])]) -> Vec<Point> {
    axes.iter().fold(vec![Point::new()], |points, (name, values)| {
        let extended = |point: &Point, value: &Value| {
            point.clone().into_iter().chain([((*name).clone(), value.clone())]).collect()
        };
        points
            .iter()
            .flat_map(|point| values.iter().map(move |value| extended(point, value)))
            .collect()
    })
}

/// A value as it stands in the results and in seeds, where 1, 1.0 and [1] are one thing.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.as_f64().map_or_else(String::new, number_text),
        Value::Array(items) if items.len() == 1 => text(&items[0]),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(text).collect::<Vec<_>>().join(" "))
        }
        other => other.to_string(),
    }
}
