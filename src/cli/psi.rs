//! `latentkit psi`, which evaluates the criterion Ψ for the consistency of joint maximum
//! likelihood.

use std::path::PathBuf;

use latentkit_estimators::{Context, NoiseMixture, Observation, Psi};

use super::failure::{Failure, Outcome};
use super::terminal;
use crate::output::OutputFolder;
use crate::report::psi;

/// Check whether joint maximum likelihood can be consistent, by the criterion Psi
///
/// Psi(V; x) is the expected log-likelihood of a row drawn at the signal x, once its score is fitted
/// to the line V. The estimate tends to the line that maximises it. Consistency needs Psi to be
/// constant at x = 0, and otherwise greatest on the line through x.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  latentkit psi laplace --out psi-laplace
  latentkit psi poisson --signal 0.87,0.5
  latentkit psi mixture --proportions 0.9,0.1 --deviations 0.3,3")]
pub(super) struct Arguments {
    /// The distribution of each cell given its signal
    family: Family,

    /// Also evaluate at this signal, one number a column. With more than two, the line rotates in the
    /// plane of the first axis and the signal
    #[arg(long, value_name = "X1,X2", value_delimiter = ',', allow_hyphen_values = true)]
    signal: Vec<f64>,

    /// The standard deviation of Gaussian noise, or the scale of Laplace noise [default: 1]
    #[arg(long, allow_negative_numbers = true)]
    scale: Option<f64>,

    /// The mixture's proportions [default: 0.9,0.1]
    #[arg(long, value_name = "P1,P2", value_delimiter = ',', requires = "deviations")]
    proportions: Vec<f64>,

    /// The mixture's standard deviations [default: 0.3,3]
    #[arg(long, value_name = "S1,S2", value_delimiter = ',', requires = "proportions")]
    deviations: Vec<f64>,

    /// The mixture's means [default: zeros]
    #[arg(long, value_name = "M1,M2", value_delimiter = ',', allow_hyphen_values = true)]
    means: Vec<f64>,

    /// The number of steps from 0 to 180 degrees
    #[arg(long, default_value_t = 360)]
    steps: usize,

    /// The number of Monte Carlo draws, where the expectation has no exact sum or quadrature
    #[arg(long, default_value_t = 20_000)]
    draws: usize,

    /// The seed of those draws
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// Threads to use; 0 means all cores
    #[arg(long, default_value_t = 0)]
    threads: usize,

    /// A new or empty folder for psi.csv and the figure
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Family {
    Gaussian,
    Laplace,
    Mixture,
    Logistic,
    Poisson,
}

/// The noise mixture that is used unless one is given: mostly precise cells, and a tenth of outliers.
const DEFAULT_PROPORTIONS: [f64; 2] = [0.9, 0.1];
const DEFAULT_DEVIATIONS: [f64; 2] = [0.3, 3.0];

/// Evaluates Ψ over the angle of the line V, at the signal zero and at any `--signal`, and prints
/// the conclusions. With `--out` it also writes the table and the figure.
pub(super) fn run(arguments: &Arguments) -> Outcome {
    let observation = arguments.observation()?;
    let criterion = |signal: &[f64]| {
        let context = Context::default().with_seed(arguments.seed).with_threads(arguments.threads);
        Psi::new(observation.clone(), signal)
            .map(|psi| psi.with_draws(arguments.draws).with_context(context))
    };
    // Invalid parameters are refused before a folder is made.
    criterion(if arguments.signal.is_empty() { &[0.0; 2] } else { &arguments.signal })?;
    let folder = arguments.out.as_deref().map(OutputFolder::claim).transpose()?;

    let cases = psi::cases(criterion, &arguments.signal, arguments.steps)?;
    if let Some(folder) = &folder {
        psi::write(folder, &format!("{:?}", arguments.family), &cases)?;
    }
    terminal::print(&psi::summary(&cases))?;
    terminal::note(&match folder {
        Some(folder) => format!("wrote psi.csv and figure.svg to {}", folder.path().display()),
        None => "add --out DIR for every angle as CSV, and the figure".to_owned(),
    });
    Ok(())
}

impl Arguments {
    /// The observation model that the flags describe. A flag of another family is refused.
    fn observation(&self) -> Outcome<Observation> {
        let refuse = |message: &str| Err(Failure::Input(message.to_owned()));
        if self.scale.is_some() && ![Family::Gaussian, Family::Laplace].contains(&self.family) {
            return refuse("--scale is for gaussian and laplace only");
        }
        if self.family != Family::Mixture && !(self.deviations.is_empty() && self.means.is_empty())
        {
            return refuse("--proportions, --deviations and --means are for mixture only");
        }
        let scale = self.scale.unwrap_or(1.0);
        Ok(match self.family {
            Family::Gaussian => Observation::Gaussian(scale),
            Family::Laplace => Observation::Laplace(scale),
            Family::Mixture if self.deviations.is_empty() => Observation::Mixture(
                NoiseMixture::new(&DEFAULT_PROPORTIONS, &self.means, &DEFAULT_DEVIATIONS)?,
            ),
            Family::Mixture => Observation::Mixture(NoiseMixture::new(
                &self.proportions,
                &self.means,
                &self.deviations,
            )?),
            Family::Logistic => Observation::Logistic,
            Family::Poisson => Observation::Poisson,
        })
    }
}
