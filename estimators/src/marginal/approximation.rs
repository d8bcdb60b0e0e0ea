//! The setting `approximation`, and the models that have one.

use super::columns::Columns;
use super::latent::MarginalLatent;
use crate::core::{Error, Place, Remedy, Result, choices};
use crate::likelihood::MarginalFamily;

choices! {
    /// What stands in for the integral over a row's latent u, where h(u) = log p(y | u) − ‖u‖²/2.
    #[derive(Default)]
    pub enum Approximation {
        /// Nothing: the integral is computed by quadrature, to a stated accuracy.
        #[default]
        None,
        /// Laplace's approximation h(û) − ½ log det(−h″(û)), about the mode û.
        Laplace,
        /// The evidence lower bound E log p(y | u) − KL(q ‖ N(0, I)), at the best normal distribution q.
        Variational,
    }
}

impl Approximation {
    /// Whether nothing is approximated.
    pub(super) fn is_none(&self) -> bool {
        *self == Self::None
    }

    /// The name of the maximised quantity among a report's statistics, if it is not the log-likelihood.
    pub(super) fn statistic(self) -> Option<&'static str> {
        match self {
            Self::None => None,
            Self::Laplace => Some("laplace_approximation"),
            Self::Variational => Some("evidence_lower_bound"),
        }
    }

    /// Refuses a `latent` that is not normal, if there is an approximation.
    pub(super) fn check_latent(self, latent: MarginalLatent) -> Result<()> {
        if self.is_none() || matches!(latent, MarginalLatent::Auto | MarginalLatent::Normal) {
            return Ok(());
        }
        let error = Error::setting("approximation", "it is defined for a normal latent only");
        Err(error.with_remedies([Remedy::set("latent", "normal"), Self::exact_remedy()]))
    }

    /// Refuses `columns` whose family does not have this approximation, given any valid values of their
    /// `auxiliary` parameters.
    pub(super) fn check_columns(self, columns: &Columns, auxiliary: &[f64]) -> Result<()> {
        if self.is_none() {
            return Ok(());
        }
        let has_kink = |j: usize| columns[j].family == MarginalFamily::Laplace;
        let lacks_approximation = |&j: &usize| {
            let likelihood = columns[j].likelihood(&auxiliary[columns[j].auxiliary.clone()]);
            likelihood.is_some_and(|likelihood| columns[j].family.kernels(&*likelihood).is_none())
                || (self == Self::Laplace && has_kink(j))
        };
        let mut refused: Vec<usize> = (0..columns.len()).filter(lacks_approximation).collect();
        let Some(&first) = refused.first() else { return Ok(()) };
        let family = columns[first].family;
        refused.retain(|&j| columns[j].family == family);
        let cause = match family {
            MarginalFamily::Laplace if self == Self::Laplace => {
                "its log density has a kink at the mode, and so no curvature there"
            }
            MarginalFamily::Laplace => {
                "tied values stand for intervals, whose expected log-likelihood has no closed form"
            }
            MarginalFamily::Mixture => {
                "a row's posterior can have several modes, which no one normal distribution describes"
            }
            _ => "it does not provide the derivatives that the approximation needs",
        };
        let name = crate::core::Settings::text_of(self);
        let detail =
            format!("the family `{}` has no `{name}` approximation: {cause}", family.name());
        let error = Error::setting("approximation", detail).with_remedy(Self::exact_remedy());
        Err(if refused.len() < columns.len() { error.at(Place::columns(refused)) } else { error })
    }

    fn exact_remedy() -> Remedy {
        Remedy::set("approximation", "none")
    }
}
