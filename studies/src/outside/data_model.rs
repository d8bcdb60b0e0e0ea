//! A data model in another program.

use std::collections::HashMap;

use latentkit_estimators::Result;
use latentkit_estimators::faer::Mat;

use super::answer::{
    Line, Parsed, parse_estimate, parse_finite, parse_finite_or_missing, parse_matrix,
};
use super::program::{Program, Request, short_seed};
use crate::models::{Draw, HELD_OUT_ROWS, Sample};

/// The keys of the matrices that a data model may give.
const MATRIX_KEYS: [&str; 11] = [
    "values",
    "weights",
    "targets",
    "basis",
    "loadings",
    "latents",
    "held_out_values",
    "held_out_latents",
    "held_out_targets",
    "independent_values",
    "independent_latents",
];

/// The matrices of an answer, by key.
type Matrices = HashMap<String, Mat<f64>>;

impl Program {
    /// Asks for the data set of `draw`. It returns the sample, and the true rank if the program states it.
    pub(crate) fn sample(&self, draw: &Draw) -> Result<(Sample, Option<usize>)> {
        let header = format!(
            "rows {}\nseed {}\ntruth_seed {}\nheld_out {}\n{}",
            draw.n,
            short_seed(draw.seed),
            short_seed(draw.truth_seed),
            if draw.latents { HELD_OUT_ROWS } else { 0 },
            self.setting_lines("parameter")
        );
        let request = Request { kind: "draw", header, matrices: &[], expected_numbers: usize::MAX };
        Ok(self.ask(&request, |lines| parse_sample(lines, draw.n))?.answer)
    }
}

/// Parses the answer to a request for `n` rows into the sample and its stated rank. Without a
/// `basis` line, the loadings serve as the basis.
fn parse_sample(lines: &[Line<'_>], n: usize) -> Parsed<(Sample, Option<usize>)> {
    let mut matrices = Matrices::new();
    let mut parameters = Vec::new();
    let mut rank = None;
    for &line in lines {
        match line.key {
            "parameter" => parameters.push(parse_estimate(line.value)?),
            "rank" => rank = Some(line.value.parse().map_err(|_| "`rank` must be a whole number")?),
            key if MATRIX_KEYS.contains(&key) => {
                matrices.insert(key.to_owned(), parse_matrix_with_shape(line)?);
            }
            _ => return Err(line.unexpected()),
        }
    }
    let no_values = "it has no `values` line";
    check_shapes(&matrices, n, matrices.get("values").ok_or(no_values)?.ncols())?;
    if !matrices.contains_key("basis")
        && let Some(loadings) = matrices.get("loadings")
    {
        matrices.insert("basis".to_owned(), loadings.clone());
    }
    let mut sample = take_sample(&mut matrices, "").ok_or(no_values)?.with_parameters(parameters);
    if let Some(rows) = take_sample(&mut matrices, "independent_") {
        sample = sample.with_independent(rows);
    }
    if let Some(rows) = take_sample(&mut matrices, "held_out_") {
        sample = sample.with_held_out(rows);
    }
    Ok((sample, rank))
}

/// Parses a line of the form `key rows columns entries`. Only `values` may have missing entries.
fn parse_matrix_with_shape(Line { key, value }: Line<'_>) -> Parsed<Mat<f64>> {
    let mut words = value.splitn(3, ' ');
    let mut next_count = || match words.next().map(str::parse::<usize>) {
        Some(Ok(count @ 1..)) => Ok(count),
        _ => Err(format!("`{key}` must begin with its numbers of rows and columns")),
    };
    let rows = next_count()?;
    let columns = next_count()?;
    let parse_entry = if key == "values" { parse_finite_or_missing } else { parse_finite };
    parse_matrix(Line { key, value: words.next().unwrap_or_default() }, rows, columns, parse_entry)
}

/// Checks that every matrix fits data of `n` rows and `d` columns.
fn check_shapes(matrices: &Matrices, n: usize, d: usize) -> Parsed<()> {
    let rows_of = |key: &str| matrices.get(key).map_or(0, Mat::nrows);
    for key in MATRIX_KEYS {
        let Some((found_rows, found_columns)) = matrices.get(key).map(Mat::shape) else { continue };
        let rows = match key {
            "basis" | "loadings" => d,
            _ if key.starts_with("held_out_") => rows_of("held_out_values"),
            _ if key.starts_with("independent_") => rows_of("independent_values"),
            _ => n,
        };
        let columns = if key.ends_with("values") || key == "weights" { d } else { found_columns };
        if found_rows != rows || found_columns != columns {
            return Err(format!(
                "`{key}` is {found_rows} × {found_columns}, and {rows} × {columns} is needed"
            ));
        }
    }
    Ok(())
}

/// Moves the matrices whose keys start with `prefix` into a sample, if the values are among them.
fn take_sample(matrices: &mut Matrices, prefix: &str) -> Option<Sample> {
    let mut take = |name: &str| matrices.remove(&format!("{prefix}{name}"));
    let mut sample = Sample::new(take("values")?);
    sample.weights = take("weights");
    sample.targets = take("targets");
    sample.latents = take("latents");
    sample.basis = take("basis");
    sample.loadings = take("loadings");
    Some(sample)
}
