//! A data model in another program.

use std::collections::HashMap;

use latentkit_estimators::Result;
use latentkit_estimators::faer::Mat;

use super::program::{Parsed, Program, estimate, finite, finite_or_blank, matrix, unexpected};
use crate::models::{Draw, Sample, TEST_ROWS};

/// The matrices that a data model may give.
const MATRICES: [&str; 11] = [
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

type Adder = fn(Sample, Mat<f64>) -> Sample;

impl Program {
    /// The data set for `draw`, and the true rank if the program states it.
    pub(crate) fn sample(&self, draw: &Draw) -> Result<(Sample, Option<usize>)> {
        let (n, held_out) = (draw.n, if draw.latents { TEST_ROWS } else { 0 });
        let header = format!(
            "rows {n}\nseed {}\ntruth_seed {}\nheld_out {held_out}\n{}",
            draw.seed >> 33,
            draw.truth_seed >> 33,
            self.settings("parameter")
        );
        self.ask(("draw", &header), &[], usize::MAX, |lines| parse(lines, n))
    }
}

fn parse(lines: &[(&str, &str)], n: usize) -> Parsed<(Sample, Option<usize>)> {
    let (mut given, mut parameters, mut rank) =
        (HashMap::<&str, Mat<f64>>::new(), Vec::new(), None);
    for &(key, text) in lines {
        let mut words = text.splitn(3, ' ');
        let mut count =
            || words.next().and_then(|word| word.parse::<usize>().ok()).filter(|&count| count > 0);
        match key {
            "parameter" => parameters.push(estimate(text)?),
            "rank" => rank = Some(text.parse().map_err(|_| "`rank` must be a whole number")?),
            _ if MATRICES.contains(&key) => {
                let shape = count()
                    .zip(count())
                    .ok_or(format!("`{key}` must begin with its numbers of rows and columns"))?;
                given.insert(
                    key,
                    matrix(
                        key,
                        words.next().unwrap_or_default(),
                        shape,
                        if key == "values" { finite_or_blank } else { finite },
                    )?,
                );
            }
            _ => return Err(unexpected(key, text)),
        }
    }
    let d = given.get("values").ok_or("it has no `values` line")?.ncols();
    let [held_out, independent] =
        ["held_out_values", "independent_values"].map(|key| given.get(key).map_or(0, Mat::nrows));
    let shapes = [
        (n, Some(d)),
        (n, Some(d)),
        (n, None),
        (d, None),
        (d, None),
        (n, None),
        (held_out, Some(d)),
        (held_out, None),
        (held_out, None),
        (independent, Some(d)),
        (independent, None),
    ];
    for (key, (rows, columns)) in MATRICES.into_iter().zip(shapes) {
        if let Some(found) = given.get(key).filter(|found| {
            found.nrows() != rows || columns.is_some_and(|columns| found.ncols() != columns)
        }) {
            return Err(format!(
                "`{key}` is {} × {}, and {rows} × {} is needed",
                found.nrows(),
                found.ncols(),
                columns.unwrap_or(found.ncols())
            ));
        }
    }
    if let (None, Some(loadings)) = (given.get("basis"), given.get("loadings")) {
        given.insert("basis", loadings.clone());
    }
    let mut rows = |prefix: &str| {
        let mut sample = Sample::new(take(&mut given, prefix, "values")?);
        let parts: [(&str, Adder); 5] = [
            ("weights", Sample::with_weights),
            ("targets", Sample::with_targets),
            ("latents", Sample::with_latents),
            ("basis", Sample::with_basis),
            ("loadings", Sample::with_loadings),
        ];
        for (key, with) in parts {
            sample = take(&mut given, prefix, key).into_iter().fold(sample, with);
        }
        Some(sample)
    };
    let sample = rows("").ok_or("it has no `values` line")?.with_parameters(parameters);
    let sample = rows("independent_").into_iter().fold(sample, Sample::with_independent);
    Ok((rows("held_out_").into_iter().fold(sample, Sample::with_held_out), rank))
}

fn take(given: &mut HashMap<&str, Mat<f64>>, prefix: &str, name: &str) -> Option<Mat<f64>> {
    given.remove(MATRICES.into_iter().find(|key| key.strip_prefix(prefix) == Some(name))?)
}
