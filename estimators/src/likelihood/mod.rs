//! The laws of a column's cells, which joint and marginal maximum likelihood share.

mod bernoulli;
mod law;
mod poisson;

use crate::core::{Accepts, Settings, choices};
use law::Kernels;

/// Lists each family once, for the setting `family`, for saved fits and for dispatch.
macro_rules! families {
    ($($(#[$help:meta])+ $name:ident => $law:expr,)+) => {
        choices! {
            /// The distribution of a cell, given the latent.
            #[derive(Default)]
            pub enum MarginalFamily {
                /// What the classification of the table suggests, with counts tested for overdispersion.
                #[default]
                Auto,
                $($(#[$help])+ $name,)+
                /// Ordered values, by the graded response model.
                Ordinal,
                /// Counts of mean μ and variance μ + φμ², with the log link and a φ for each column.
                NegativeBinomial,
                /// The predictor plus Gaussian noise, with a variance for each column.
                Gaussian,
                /// The predictor plus Laplace noise, of one scale in all such columns.
                Laplace,
                /// The predictor plus a scale mixture of Gaussians, the same in all such columns.
                Mixture,
                /// Bernoulli, ordinal, negative binomial or Gaussian, by each column's kind and with no test.
                ByColumn,
                /// Bernoulli, for any two values: the lower is read as 0 and the higher as 1.
                Binary,
            }
        }

        choices! {
            pub(crate) enum Family { $($name,)+ }
        }

        const FAMILIES: &[(Family, MarginalFamily, &dyn Kernels)] =
            &[$((Family::$name, MarginalFamily::$name, &$law)),+];
    };
}

families! {
    /// 0 or 1, with the logit link.
    Bernoulli => bernoulli::Bernoulli,
    /// Counts, with the log link.
    Poisson => poisson::PoissonCounts,
}

impl std::ops::Deref for Family {
    type Target = dyn Kernels;

    fn deref(&self) -> &Self::Target {
        FAMILIES[*self as usize].2
    }
}

impl Family {
    /// The family that `setting` names, if it is one of these.
    pub(crate) fn named(setting: MarginalFamily) -> Option<Self> {
        FAMILIES.iter().find(|family| family.1 == setting).map(|family| family.0)
    }

    /// Its values, missing cells, and offsets if it takes them.
    pub(crate) fn accepts(self) -> Accepts {
        let accepts = Accepts {
            largest: self.largest(),
            ..Accepts::default().only(self.domain()).with_missing()
        };
        if self.is_log_linear() { accepts.with_offsets() } else { accepts }
    }
}

impl MarginalFamily {
    /// Its word in the setting.
    pub(crate) fn name(self) -> String {
        Settings::default().with_value("", self).get("").unwrap_or_default()
    }

    /// Whether it leaves the choice to the data.
    pub(crate) fn is_open(self) -> bool {
        matches!(self, Self::Auto | Self::ByColumn)
    }

    pub(crate) fn is_continuous(self) -> bool {
        matches!(self, Self::Gaussian | Self::Laplace | Self::Mixture)
    }

    /// What columns of this family can hold.
    pub(crate) fn accepts(self) -> Accepts {
        match Family::named(self) {
            Some(family) => family.accepts(),
            None if self == Self::NegativeBinomial => Family::Poisson.accepts(),
            None => Accepts { offsets: self.is_open(), ..Accepts::default().with_missing() },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::lanes::Lanes;

    #[test]
    fn each_familys_functions_agree_with_its_cumulant() {
        crate::simd::on_each_arch(|| FAMILIES.iter().for_each(|family| check(family.0)));
    }

    fn check(family: Family) {
        for (y, x) in [(1.0, -2.0), (0.0, 0.3), (1.0, 1.5), (0.0, -1.0)] {
            let (step, mean) = (1e-4, family.mean(x));
            assert_eq!(family.is_log_linear(), (mean - x.exp()).abs() < 1e-9);
            let (mut means, mut minus) = ([x - step, x, x + step], [0.0; 3]);
            family.means_and_cumulants(&mut means, &mut minus);
            let cells = [y, 1.0, x].map(|value| [Lanes::splat(value)]);
            let (mut slope, mut curvature) = ([Lanes::ZERO], [Lanes::ZERO]);
            let loss =
                family.losses(cells.each_ref().map(|c| &c[..]), &mut slope, &mut curvature)[0];
            let pairs = [
                (mean, means[1]),
                (mean, (minus[0] - minus[2]) / (2.0 * step)),
                (family.variance(mean), (means[2] - means[0]) / (2.0 * step)),
                (family.link(mean), x),
                (loss, family.saturated(y) - (y * x + minus[1] + family.log_base(y))),
                (2.0 * loss, family.deviance(y, mean)),
                (slope[0][0], mean - y),
                (curvature[0][0], family.variance(mean)),
            ];
            assert!(pairs.iter().all(|(a, b)| (a - b).abs() < 1e-6), "{family:?}: {pairs:?}");
        }
    }
}
