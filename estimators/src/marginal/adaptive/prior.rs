//! The latent's density at a row's nodes, and the parameters that it is learned by.
//!
//! A learned density is not normalised. The log of its mass is part of the cost that all rows share.

use std::f64::consts::TAU;

use faer::Mat;

use super::lattice::{Factors, Lattice};
use crate::marginal::independent::{Density, Knots, Spline};
use crate::marginal::latent::{MarginalLatent, Sieve};

/// The densities that a fit chooses among.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Normal,
    /// The parameters are the square roots of the bumps' weights.
    Bumps(Sieve),
    /// The parameters are each axis's coefficients in turn.
    Independent(Knots),
}

impl Shape {
    pub(crate) fn of(latent: MarginalLatent, rows: usize, rank: usize) -> Self {
        match latent {
            MarginalLatent::Learned => Self::Bumps(Sieve::for_rows(rows, rank)),
            MarginalLatent::Independent => Self::Independent(Knots::for_rows(rows)),
            _ => Self::Normal,
        }
    }

    pub(crate) fn is_normal(self) -> bool {
        matches!(self, Self::Normal)
    }

    pub(crate) fn sieve(&self) -> Option<&Sieve> {
        if let Self::Bumps(sieve) = self { Some(sieve) } else { None }
    }

    /// The parameters nearest to the standard normal.
    pub(crate) fn normal(self, rank: usize) -> Vec<f64> {
        match self {
            Self::Normal => Vec::new(),
            Self::Bumps(sieve) => sieve.normal_roots(),
            Self::Independent(knots) => knots.normal().repeat(rank),
        }
    }

    pub(crate) fn at(self, parameters: &[f64]) -> Prior {
        match self {
            Self::Normal => Prior::Normal,
            Self::Bumps(sieve) => Prior::Bumps(Lattice::of(&sieve.with_roots(parameters))),
            Self::Independent(knots) => Prior::Independent(
                parameters.chunks(knots.count()).map(|axis| Density::of(axis).spline()).collect(),
            ),
        }
    }

    pub(super) fn log_mass(self, parameters: &[f64]) -> f64 {
        match self {
            Self::Normal => 0.0,
            Self::Bumps(_) => parameters.iter().map(|root| root * root).sum::<f64>().ln(),
            Self::Independent(knots) => parameters
                .chunks(knots.count())
                .map(|axis| Density::of(axis).tabulated().log_mass)
                .sum(),
        }
    }

    /// The cost that all rows share. Adds its slope to `gradient`.
    pub(super) fn cost(self, parameters: &[f64], gradient: &mut [f64]) -> f64 {
        if let Self::Independent(knots) = self {
            let axes = parameters.chunks(knots.count()).zip(gradient.chunks_mut(knots.count()));
            return axes.map(|(axis, gradient)| knots.cost(axis, gradient)).sum();
        }
        gradient.iter_mut().zip(parameters).for_each(|(slope, root)| *slope += 2.0 * root);
        parameters.iter().map(|root| root * root).sum()
    }

    /// Blocks of the curvature that the rows' scores do not show, given the `gradient`, with `share` of
    /// what known latents would add.
    pub(super) fn stiffness(
        self,
        parameters: &[f64],
        gradient: &[f64],
        share: f64,
    ) -> Vec<Mat<f64>> {
        let Self::Independent(knots) = self else {
            let of_root = |(root, slope): (&f64, &f64)| {
                Mat::full(1, 1, 4.0 * share + (slope / root).abs().min(1e6))
            };
            return parameters.iter().zip(gradient).map(of_root).collect();
        };
        let of_axis = |(axis, gradient): (&[f64], &[f64])| {
            let (mut block, masses) =
                (knots.stiffness(axis), Density::of(axis).tabulated().of_basis(|_| 1.0));
            (0..axis.len())
                .for_each(|m| block[(m, m)] += 0.5 * (share * masses[m] + gradient[m].abs()));
            block
        };
        parameters.chunks(knots.count()).zip(gradient.chunks(knots.count())).map(of_axis).collect()
    }
}

/// One of those densities.
pub(crate) enum Prior {
    Normal,
    Bumps(Lattice),
    Independent(Vec<Spline>),
}

impl Prior {
    /// How many parameters it has.
    pub(super) fn count(&self) -> usize {
        match self {
            Self::Normal => 0,
            Self::Bumps(bumps) => bumps.roots.len(),
            Self::Independent(axes) => axes.iter().map(Spline::count).sum(),
        }
    }

    /// Adds minus the log density at the Q × k `nodes`. Bumps leave their `factors` there.
    pub(super) fn add_losses(&self, nodes: &[f64], factors: &mut Factors, losses: &mut [f64]) {
        let size = losses.len();
        match self {
            Self::Normal => {
                let constant = 0.5 * TAU.ln();
                for axis in nodes.chunks(size) {
                    losses
                        .iter_mut()
                        .zip(axis)
                        .for_each(|(loss, u)| *loss += 0.5 * u * u + constant);
                }
            }
            Self::Independent(axes) => {
                for (spline, axis) in axes.iter().zip(nodes.chunks(size)) {
                    losses.iter_mut().zip(axis).for_each(|(loss, &u)| *loss -= spline.at(u));
                }
            }
            Self::Bumps(bumps) => bumps.add_losses(nodes, factors, losses),
        }
    }

    /// Writes the weighted slopes of those losses in the parameters, given the `factors` that [`Self::add_losses`] left.
    pub(super) fn score(
        &self,
        nodes: &[f64],
        factors: &mut Factors,
        weights: &[f64],
        score: &mut [f64],
    ) {
        match self {
            Self::Normal => {}
            Self::Bumps(bumps) => bumps.score(factors, weights, score),
            Self::Independent(axes) => {
                score.fill(0.0);
                let parts = nodes.chunks(weights.len()).zip(score.chunks_mut(axes[0].count()));
                axes.iter()
                    .zip(parts)
                    .for_each(|(spline, (axis, score))| spline.add_score(axis, weights, score));
            }
        }
    }
}
