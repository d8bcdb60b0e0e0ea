//! The check for floor and ceiling effects: far more rows that are all 0, or in binary data all 1, than the fit expects.

use super::latent::{MAX_GRID_RANK, MarginalLatent, WeightedNodes};
use super::model::Model;
use super::optimum::Optimum;
use super::patterns::Patterns;
use crate::core::{Domain, Place, Remedy, Report, Warning, WarningKind};
use crate::likelihood::CellAtNodes;

/// Fewer extreme rows than this get no warning.
const MIN_EXTREME_ROWS: f64 = 8.0;

/// The ratio of observed to expected extreme rows that is tolerated as harmless misfit.
const HARMLESS_RATIO: f64 = 1.05;
/// The binomial standard deviations that are allowed for sampling error.
const CRITICAL_DEVIATIONS: f64 = 2.5;
/// The rows that are allowed for the skewness of small counts.
const SMALL_COUNT_ALLOWANCE: f64 = 3.0;

/// A latent that has no grid is integrated on this many Sobol points.
const SOBOL_POINTS: usize = 4096;

/// The probability of an extreme row depends on its missing cells and its offset. Where those differ, it is averaged over this many rows.
const SAMPLED_ROWS: usize = 64;

/// Warns of an excess of extreme rows, if all columns of the `model` have one exponential family.
///
/// The project's own rule warns if at least 8 rows are extreme, and they are more than 1.05 E + 2.5 √(E(1 −
/// E/n)) + 3, where the fit expects E of the n rows to be.
pub(super) fn warn_of_excess(report: &mut Report, model: &Model<'_>, optimum: &Optimum) {
    let Some(family) = optimum.columns.grid_family() else { return };
    let patterns = &model.patterns;
    let n = patterns.rows as f64;
    let extremes: &[f64] = if family.domain() == Domain::Binary { &[0.0, 1.0] } else { &[0.0] };
    for &value in extremes {
        let is_extreme = |p: usize| {
            (0..patterns.columns())
                .all(|j| !patterns.is_observed(j, p) || patterns.values[(j, p)] == value)
        };
        let observed = n * patterns.mean(|p| f64::from(is_extreme(p)));
        if observed < MIN_EXTREME_ROWS {
            continue;
        }
        let Some(probability) = probability_of_constant_row(optimum, patterns, value) else {
            return;
        };
        let expected = n * probability;
        let deviation = (expected * (1.0 - expected / n)).sqrt();
        if observed
            > HARMLESS_RATIO * expected + CRITICAL_DEVIATIONS * deviation + SMALL_COUNT_ALLOWANCE
        {
            let by_row = &patterns.pattern_of_row;
            let rows =
                (0..by_row.len()).filter(|&i| by_row[i].is_some_and(|p| is_extreme(p as usize)));
            let first = &optimum.columns[0];
            let value = if first.is_recoded() { first.coding.decode(value) } else { value };
            let detail = format!(
                "{observed:.0} rows are all {value}, where the fit expects {expected:.0}. \
                    Such rows steepen every slope. If they stand for absent or careless \
                    respondents, mark them as missing or drop them. Otherwise the latent may \
                    be skewed or have a cluster at that end"
            );
            let could_learn =
                model.task.latent == MarginalLatent::Normal && model.task.rank <= MAX_GRID_RANK;
            let remedy = could_learn.then(|| Remedy::set("latent", "learned"));
            report.warnings.push(
                Warning::new(WarningKind::Heap, Place::rows(rows), detail).with_remedies(remedy),
            );
        }
    }
}

/// The probability under the fit that every observed cell of a row has this `value`, averaged over a sample
/// of the rows' missing cells and offsets. `None` if a column's family needs parameters beyond its
/// intercept and slopes.
fn probability_of_constant_row(optimum: &Optimum, patterns: &Patterns, value: f64) -> Option<f64> {
    let likelihoods = optimum.columns.likelihoods(&[])?;
    let WeightedNodes { nodes, weights } =
        optimum.distribution.discretised(optimum.layout.rank, SOBOL_POINTS);
    let all_predictors = optimum.layout.predictors(&optimum.point, nodes.as_ref());
    let are_rows_alike =
        patterns.exposures.norm_max() == patterns.exposures.as_ref().min().unwrap_or(0.0);
    let sample = patterns.systematic_sample(if are_rows_alike { 1 } else { SAMPLED_ROWS });
    let sample = sample.as_ref().unwrap_or(patterns);
    Some(sample.mean(|p| {
        let offset = sample.offset(p);
        let losses = &mut vec![0.0; weights.len()];
        let products = &mut vec![1.0; weights.len()];
        for j in (0..likelihoods.len()).filter(|&j| sample.is_observed(j, p)) {
            let predictors: &mut Vec<f64> =
                &mut all_predictors.col_as_slice(j).iter().map(|x| x + offset).collect();
            likelihoods[j].evaluate(
                value,
                CellAtNodes { predictors, losses, products, auxiliary_derivatives: &mut [] },
            );
        }
        // A product that has underflowed is a probability too small to count.
        (0..weights.len()).map(|q| weights[q] * products[q] * (-losses[q]).exp()).sum()
    }))
}
