//! The performance measures that a figure or a table can show. `results::performance` computes them.

/// A performance measure of an estimand, as in Morris, White and Crowther (2019).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// The mean error, where an error is an estimate less the truth.
    Bias,
    /// The standard deviation of the errors.
    EmpiricalSe,
    /// The root mean square of the standard errors that the estimator gave.
    ModelSe,
    /// The mean squared error.
    Mse,
    /// The share of intervals that hold the truth.
    Coverage,
    /// The mean length of the intervals.
    IntervalLength,
    /// The mean of the errors divided by the truth.
    RelativeBias,
    /// The median error.
    MedianBias,
    /// The share of intervals that hold the truth plus the bias.
    BiasEliminatedCoverage,
    /// The percentage by which the model standard error exceeds the empirical one.
    RelativeSeError,
    /// The share of intervals that exclude 0.
    RejectionRate,
}

/// The coverage that every interval claims.
pub const NOMINAL_COVERAGE: f64 = 0.95;

impl Measure {
    /// Every measure, in the order of `performance.csv`.
    pub const ALL: [Self; 11] = [
        Self::Bias,
        Self::EmpiricalSe,
        Self::ModelSe,
        Self::Mse,
        Self::Coverage,
        Self::IntervalLength,
        Self::RelativeBias,
        Self::MedianBias,
        Self::BiasEliminatedCoverage,
        Self::RelativeSeError,
        Self::RejectionRate,
    ];

    /// The measure that is called `name` in study files and results.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|measure| measure.name() == name)
    }

    /// The name in study files and results.
    pub fn name(self) -> &'static str {
        self.wording()[0]
    }

    /// The name on an axis.
    pub fn label(self) -> &'static str {
        self.wording()[1]
    }

    /// The heading of a table's column.
    pub fn heading(self) -> &'static str {
        self.wording()[2]
    }

    /// Says why a figure cannot show the measure, if no fit has it.
    pub fn unavailable(self) -> String {
        let needed = match self {
            Self::Bias | Self::Mse | Self::MedianBias => "an estimate of a true value",
            Self::EmpiricalSe => "two estimates of a true value",
            Self::RelativeBias => "an estimate of a true value other than 0",
            Self::ModelSe | Self::RelativeSeError => {
                "an estimate of a true value with a standard error"
            }
            _ => "an estimate of a true value with a standard error or an interval",
        };
        format!(
            "the figure cannot show `{}`, since no estimator gives {needed}; see the study's `estimands`",
            self.name()
        )
    }

    /// The name, the label and the heading.
    fn wording(self) -> [&'static str; 3] {
        match self {
            Self::Bias => ["bias", "bias", "bias"],
            Self::EmpiricalSe => ["empirical_se", "empirical SE", "empirical SE"],
            Self::ModelSe => ["model_se", "model SE", "model SE"],
            Self::Mse => ["mse", "mean squared error", "MSE"],
            Self::Coverage => ["coverage", "coverage", "coverage"],
            Self::IntervalLength => ["interval_length", "interval length", "length"],
            Self::RelativeBias => ["relative_bias", "relative bias", "relative bias"],
            Self::MedianBias => ["median_bias", "median bias", "median bias"],
            Self::BiasEliminatedCoverage => {
                ["bias_eliminated_coverage", "bias-eliminated coverage", "BE coverage"]
            }
            Self::RelativeSeError => ["relative_se_error", "% error in the SE", "% error in SE"],
            Self::RejectionRate => ["rejection_rate", "rejection rate", "rejection rate"],
        }
    }
}
