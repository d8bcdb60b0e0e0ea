//! Detection of binary items that were scored with the wrong key.

use faer::Col;
use statrs::function::factorial::ln_binomial;

use super::sample;
use crate::core::{Data, Fit, Place, Remedy, Warning, WarningKind};

/// The level of the sign test, under which the loadings' signs are arbitrary.
const SIGN_TEST_LEVEL: f64 = 0.02;

/// A wrong key affects few items: at most this many, or one in every so many if that is more.
const MAX_MINORITY: usize = 2;
const ITEMS_PER_REVERSED: usize = 10;

/// One item that has flipped the sign of the scores is reported on any test with this many items.
const MIN_ITEMS: usize = 5;

/// On a subsample of this many rows, an item's covariance with the rest score must be this many standard
/// errors below 0.
const MAX_ROWS: usize = 1024;
const MIN_Z: f64 = 3.0;

/// Warns of a small minority of items whose loading on the first factor has the opposite sign to
/// all the others.
///
/// The minority must be significantly small by a sign test at [`SIGN_TEST_LEVEL`], or be the only
/// item with a loading that is not negative among at least [`MIN_ITEMS`]. An item is then named if
/// its covariance with the rest score, the sum of the majority's items, is [`MIN_Z`] standard
/// errors below 0.
pub(super) fn find_reversed_items(fit: &dyn Fit, data: &Data<'_>) -> Option<Warning> {
    let loadings = fit.loadings()?.col(0);
    let d = data.columns();
    let is_flipped = 2 * loadings.iter().filter(|&&loading| loading < 0.0).count() > d;
    let (minority, majority): (Vec<usize>, Vec<usize>) =
        (0..d).partition(|&j| (loadings[j] < 0.0) != is_flipped);
    let binomial_tail: f64 = (1..=minority.len())
        .map(|count| (ln_binomial(d as u64, count as u64) - d as f64 * 2.0_f64.ln()).exp())
        .sum();
    let p_value = if is_flipped { binomial_tail } else { 2.0 * binomial_tail };
    let one_item_flips_scores = is_flipped && minority.len() == 1 && d >= MIN_ITEMS;
    let is_few = (1..=MAX_MINORITY.max(d / ITEMS_PER_REVERSED)).contains(&minority.len());
    if !is_few || !(p_value < SIGN_TEST_LEVEL || one_item_flips_scores) {
        return None;
    }

    let rows = sample::evenly_spaced(data.rows(), MAX_ROWS);
    let centred = sample::centred_rows(data, rows.iter().copied());
    let rest_score = |i: usize| majority.iter().map(|&j| centred[(j, i)]).sum();
    let rest_scores: Vec<f64> = (0..rows.len()).map(rest_score).collect();
    let is_clearly_negative = |&j: &usize| {
        let products = Col::from_fn(rows.len(), |i| rest_scores[i] * centred[(j, i)]);
        products.sum() < -MIN_Z * products.norm_l2()
    };
    let reversed: Vec<usize> = minority.into_iter().filter(is_clearly_negative).collect();
    if reversed.is_empty() {
        return None;
    }
    let mut detail =
        "this is negatively related to nearly all the other columns, as a reverse-keyed \
            item would be"
            .to_owned();
    if is_flipped {
        detail += "; it has determined the sign of the component, so the scores fall as the other \
            columns rise";
    }
    detail += ". It may need to be reversed";
    let warning = Warning::new(WarningKind::Input, Place::columns(reversed), detail);
    Some(warning.with_remedy(Remedy::DropColumns))
}
