//! The influence of the rows on the subspace of a joint maximum-likelihood fit with a smooth loss.
//!
//! The objective is Σᵢ [Σⱼ wᵢⱼ ℓ(yᵢⱼ, bⱼ + vⱼ·uᵢ) + ρ‖uᵢ‖²/2] + ρ‖V‖²/2. With each row's scores u at their
//! optimum, it is a sum over the rows of a smooth function of the intercepts b and the loadings V. A row's
//! gradient in (bⱼ, vⱼ) is wℓ′ × (1, u). Its Hessian is that at fixed scores less BᵀS⁻¹B, where S is the
//! Hessian in the scores and B holds the mixed derivatives.

use faer::{Mat, MatRef};

use crate::core::{Context, Data, Influence, Perturbations, Result};
use crate::influence::operations::right_multiply;
use crate::influence::{require_affordable, singular_information};
use crate::numerics::linalg::{self, Cholesky};

/// The number of rows whose mixed derivatives go into one matrix product.
const BLOCK_ROWS: usize = 128;

/// A joint fit at its optimum.
pub(super) struct JointOptimum<'a> {
    pub data: &'a Data<'a>,
    /// The d × k loadings V of the objective.
    pub loadings: MatRef<'a, f64>,
    /// The d intercepts, which were held at 0 if they all are.
    pub intercepts: &'a [f64],
    /// The n × k scores. A row whose scores are infinite or undetermined has NaN, and no influence.
    pub scores: Mat<f64>,
    pub offsets: Option<Vec<f64>>,
    pub ridge: f64,
    /// Returns ℓ′ and ℓ″ for an observed value and a predictor.
    pub derivatives: &'a (dyn Fn(f64, f64) -> [f64; 2] + Sync),
}

impl JointOptimum<'_> {
    /// The changes in the subspace, expressed as changes in the `reported` loadings, which span it too.
    ///
    /// The parameters are the d × k loadings, component after component, and then any intercepts.
    pub(super) fn influence(
        &self,
        reported: MatRef<'_, f64>,
        perturbations: &Perturbations,
        context: &Context,
    ) -> Result<Influence> {
        let (d, k) = self.loadings.shape();
        let size = d * self.design_width();
        let operations = (size * size) as f64
            * (k * perturbations.terms.len() + 2 * perturbations.count()) as f64;
        require_affordable(operations, 8.0 * (3 * size * size) as f64)?;

        // The gradients sum to −ρV. Centring them keeps the total weight, and so the ridge's strength, fixed.
        let rows = self.data.rows() as f64;
        let mut changes = perturbations.sum(size, context, |i, negative_gradient| {
            for (r, entry) in negative_gradient[..d * k].iter_mut().enumerate() {
                *entry = -self.ridge * self.loadings[(r % d, r / d)] / rows;
            }
            let Some(design) = self.design(i) else { return };
            for j in 0..d {
                let [slope, _] = self.cell_derivatives(i, j, &design);
                for (c, factor) in design.iter().enumerate() {
                    negative_gradient[c * d + j] -= slope * factor;
                }
            }
        });
        let mut hessian = self.profiled_hessian(perturbations, context)?;
        self.fix_invariances(&mut hessian);
        Cholesky::new(hessian).ok_or_else(singular_information)?.solve(changes.as_mut());
        changes.truncate(d * k, perturbations.count());

        let inverse = linalg::pseudo_inverse(self.loadings, f64::EPSILON)?;
        let coordinates = linalg::product(inverse.as_ref(), reported);
        Ok(Influence::new(right_multiply(&changes, coordinates.as_ref())).of_subspace_only())
    }

    /// The number of parameters of one column.
    fn design_width(&self) -> usize {
        self.loadings.ncols() + usize::from(self.intercepts.iter().any(|&b| b != 0.0))
    }

    /// The scores of row `i`, followed by 1 if there are intercepts. It is `None` if the row has no scores.
    fn design(&self, i: usize) -> Option<Vec<f64>> {
        let mut design: Vec<f64> = self.scores.row(i).iter().copied().collect();
        design.resize(self.design_width(), 1.0);
        design.iter().all(|u| u.is_finite()).then_some(design)
    }

    /// The weighted derivatives of the loss of cell (`i`, `j`), which are 0 if it is missing.
    fn cell_derivatives(&self, i: usize, j: usize, design: &[f64]) -> [f64; 2] {
        let value = self.data.cell(i, j);
        if value.is_nan() {
            return [0.0; 2];
        }
        let signal: f64 = self.loadings.row(j).iter().zip(design).map(|(v, u)| v * u).sum();
        let offset = self.offsets.as_ref().map_or(0.0, |offsets| offsets[i]);
        let weight = self.data.weights().map_or(1.0, |weights| weights[(i, j)]);
        (self.derivatives)(value, offset + self.intercepts[j] + signal)
            .map(|derivative| weight * derivative)
    }

    /// The lower triangle of the Hessian of the objective, with the scores profiled out.
    fn profiled_hessian(
        &self,
        perturbations: &Perturbations,
        context: &Context,
    ) -> Result<Mat<f64>> {
        let (d, k) = self.loadings.shape();
        let size = d * self.design_width();
        let mut at_fixed_scores = Mat::<f64>::zeros(size, size);
        (0..d * k).for_each(|r| at_fixed_scores[(r, r)] = self.ridge);
        let mut through_scores = Mat::zeros(size, size);
        for terms in perturbations.terms.chunks(BLOCK_ROWS) {
            context.checkpoint(0, 0)?;
            let mut block = Mat::zeros(k * terms.len(), size);
            for (index, term) in terms.iter().enumerate() {
                let Some(design) = self.design(term.row) else { continue };
                let cells: Vec<[f64; 2]> =
                    (0..d).map(|j| self.cell_derivatives(term.row, j, &design)).collect();
                let in_scores = Mat::from_fn(k, k, |a, b| {
                    let product =
                        |j: usize| cells[j][1] * self.loadings[(j, a)] * self.loadings[(j, b)];
                    (0..d).map(product).sum::<f64>() + self.ridge * f64::from(a == b)
                });
                let Some(factor) = Cholesky::new(in_scores) else { continue };
                let mut mixed = block.subrows_mut(index * k, k);
                for (j, &[slope, curvature]) in cells.iter().enumerate() {
                    for (c, u) in design.iter().enumerate() {
                        for a in 0..k {
                            let derivative =
                                curvature * self.loadings[(j, a)] * u + slope * f64::from(a == c);
                            mixed[(a, c * d + j)] = term.weight * derivative;
                        }
                        for (e, other) in design[..=c].iter().enumerate() {
                            at_fixed_scores[(c * d + j, e * d + j)] +=
                                term.weight.powi(2) * curvature * u * other;
                        }
                    }
                }
                factor.forward(mixed);
            }
            linalg::add_lower_gram(through_scores.as_mut(), block.as_ref());
        }
        Ok(at_fixed_scores - through_scores)
    }

    /// Adds curvature along the changes that leave the objective as it is, none of which moves the subspace.
    ///
    /// Under a ridge they are the rotations of V. Without one they are all changes of V, and of the intercepts,
    /// within the span of V.
    fn fix_invariances(&self, hessian: &mut Mat<f64>) {
        let (d, k) = self.loadings.shape();
        let width = self.design_width();
        let mut directions: Vec<Vec<(usize, f64, usize)>> = Vec::new();
        // Each term adds a multiple of a column of V to one block of the parameters.
        for c in 0..width {
            for a in 0..k {
                if self.ridge == 0.0 {
                    directions.push(vec![(c, 1.0, a)]);
                } else if a < c && c < k {
                    directions.push(vec![(c, 1.0, a), (a, -1.0, c)]);
                }
            }
        }
        let mut tangents = Mat::zeros(directions.len(), d * width);
        for (mut tangent, terms) in tangents.row_iter_mut().zip(&directions) {
            for &(block, factor, column) in terms {
                let mut part =
                    faer::reborrow::ReborrowMut::rb_mut(&mut tangent).subcols_mut(block * d, d);
                part += self.loadings.col(column).transpose() * factor;
            }
            let first = terms[0].0 * d;
            let curvature =
                (first..first + d).map(|r| hessian[(r, r)].abs()).sum::<f64>() / d as f64;
            let length = tangent.norm_l2();
            tangent *= curvature.sqrt() / length;
        }
        linalg::add_lower_gram(hessian.as_mut(), tangents.as_ref());
    }
}
