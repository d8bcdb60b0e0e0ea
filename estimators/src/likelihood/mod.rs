//! The column families: the distribution of a cell given its linear predictor x = b + v·u.
//!
//! Each family is one file and one line of `families!` below. A natural exponential family with no
//! other parameter implements [`ExponentialFamily`], and serves joint and marginal maximum
//! likelihood alike. Any other family implements [`CellLikelihood`] and has a [`Description`].

mod approximation;
mod bernoulli;
mod cell;
mod description;
mod exponential;
mod gaussian;
mod laplace;
mod mixture;
mod negative_binomial;
pub(crate) mod normal_expectation;
mod ordinal;
mod poisson;
#[cfg(test)]
mod tests;

pub(crate) use approximation::{CellLosses, ColumnCells, ColumnKernels};
pub(crate) use cell::{CellAtNodes, CellLikelihood, MAX_FACTORS};
pub(crate) use description::{Coding, Description, Margin};
pub(crate) use mixture::ScaleMixture;
pub(crate) use ordinal::GradedResponse;

use crate::core::{Accepts, Settings, choices};
use crate::numerics::lanes::Lanes;
use crate::numerics::smooth_loss::weighted_losses;
use exponential::ExponentialFamily;

/// Makes the values of the setting `family`, and the dispatch on them, from one list.
macro_rules! families {
    (
        exponential { $($(#[$help:meta])+ $name:ident => $family:path,)+ }
        general { $($(#[$general_help:meta])+ $general_name:ident => $description:path,)+ }
    ) => {
        choices! {
            /// The distribution of a cell, given the latent.
            #[derive(Default)]
            pub enum MarginalFamily {
                /// What the classification of the table suggests, with counts tested for overdispersion.
                #[default]
                Auto,
                $($(#[$help])+ $name,)+
                $($(#[$general_help])+ $general_name,)+
                /// Bernoulli, ordinal, negative binomial or Gaussian, by each column's kind and with no test.
                ByColumn,
                /// Bernoulli, for any two values: the lower is read as 0 and the higher as 1.
                Binary,
            }
        }

        impl MarginalFamily {
            /// The properties of the family. A value that stands for a choice of families has no likelihood.
            #[inline]
            pub(crate) fn description(self) -> Description {
                match self {
                    $(Self::$name => exponential::describe::<$family>(),)+
                    $(Self::$general_name => $description,)+
                    Self::Auto | Self::ByColumn | Self::Binary => Description::DEFAULT,
                }
            }

            /// This family as a natural exponential family, if it is one.
            pub(crate) fn exponential(self) -> Option<Family> {
                match self {
                    $(Self::$name => Some(Family::$name),)+
                    _ => None,
                }
            }
        }

        choices! {
            /// The natural exponential families. Each dereferences to its [`ExponentialFamily`].
            pub(crate) enum Family { $($name,)+ }
        }

        impl std::ops::Deref for Family {
            type Target = dyn ExponentialFamily;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$name => &$family,)+
                }
            }
        }

        impl Family {
            /// The data that the family can be fitted to.
            pub(crate) fn accepts(self) -> Accepts {
                match self {
                    $(Self::$name => MarginalFamily::$name.accepts(),)+
                }
            }

            /// Each row's weighted sum of half deviances, given the cells' values, weights and
            /// predictors. Writes the weighted first and second derivatives in the predictors.
            pub(crate) fn losses(
                self,
                [values, weights, predictors]: [&[Lanes]; 3],
                first: &mut [Lanes],
                second: &mut [Lanes],
            ) -> Lanes {
                match self {
                    $(Self::$name => weighted_losses(&$family, values, weights, predictors, first, second),)+
                }
            }

            /// Replaces each predictor x by the mean A′(x), and writes −A(x) to `minus_cumulants`.
            pub(crate) fn means_and_cumulants(self, predictors: &mut [f64], minus_cumulants: &mut [f64]) {
                match self {
                    $(Self::$name => exponential::means_and_cumulants(&$family, predictors, minus_cumulants),)+
                }
            }
        }
    };
}

families! {
    exponential {
        /// 0 or 1, with the logit link.
        Bernoulli => bernoulli::Bernoulli,
        /// Counts, with the log link.
        Poisson => poisson::Poisson,
    }
    general {
        /// Ordered values, by the graded response model.
        Ordinal => ordinal::DESCRIPTION,
        /// Counts of mean μ and variance μ + φμ², with the log link and a φ for each column.
        NegativeBinomial => negative_binomial::DESCRIPTION,
        /// The predictor plus Gaussian noise, with a variance for each column.
        Gaussian => gaussian::DESCRIPTION,
        /// The predictor plus Laplace noise, of one scale in all such columns.
        Laplace => laplace::DESCRIPTION,
        /// The predictor plus a scale mixture of Gaussians, the same in all such columns.
        Mixture => mixture::DESCRIPTION,
    }
}

impl Family {
    /// [`Self::losses`] for weights that are all 0 or 1, by the family's faster kernel if it has one.
    pub(crate) fn unweighted_losses(
        self,
        cells: [&[Lanes]; 3],
        first: &mut [Lanes],
        second: &mut [Lanes],
    ) -> Lanes {
        self.fast_unweighted_losses(cells, first, second)
            .unwrap_or_else(|| self.losses(cells, first, second))
    }
}

impl MarginalFamily {
    /// How the family is spelled in the setting.
    pub(crate) fn name(self) -> String {
        Settings::text_of(self)
    }

    /// The kernels of a column of this family and this `likelihood`, if it has the approximations.
    pub(crate) fn kernels(self, likelihood: &dyn CellLikelihood) -> Option<&dyn ColumnKernels> {
        if self == Self::Poisson { Some(&approximation::LogLinear) } else { likelihood.kernels() }
    }

    /// Whether this value leaves the choice of family to the data.
    pub(crate) fn is_automatic(self) -> bool {
        matches!(self, Self::Auto | Self::ByColumn)
    }

    /// The data that columns of this family can hold.
    pub(crate) fn accepts(self) -> Accepts {
        let family = self.description();
        Accepts {
            largest: family.largest,
            offsets: family.is_log_linear || self.is_automatic(),
            ..Accepts::default().only(family.domain).with_missing()
        }
    }
}
