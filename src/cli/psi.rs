//! `latentkit psi`, which evaluates the criterion Ψ for the consistency of joint maximum
//! likelihood.

use std::path::PathBuf;

use latentkit_estimators::{Context, NoiseMixture, Observation, Psi};

use super::failure::{Failure, Outcome};
use super::terminal;
use crate::output::OutputFolder;
use crate::report::psi;

/// Check whether joint maximum likelihood can be consistent for a noise distribution
///
/// The command evaluates the criterion Psi(V; x). Here x is a row's true signal, and V is a
/// candidate line. The row's log-likelihood is maximised over the points of V, and Psi is the
/// expected value of that maximum. The estimated line tends to the V that maximises Psi. For
/// consistency, Psi(V; 0) must not depend on V. For any other x, the line through x must maximise
/// Psi.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  latentkit psi laplace --out psi-laplace
  latentkit psi poisson --signal 0.87,0.5
  latentkit psi mixture --proportions 0.9,0.1 --deviations 0.3,3")]
pub(super) struct Arguments {
    /// The distribution of each cell given its signal
    family: Family,

    /// Also evaluate Psi at this signal, given as one number for each column. With more than two
    /// columns, the candidate lines lie in the plane spanned by the first axis and the signal
    #[arg(long, value_name = "X1,X2", value_delimiter = ',', allow_hyphen_values = true)]
    signal: Vec<f64>,

    /// The standard deviation of Gaussian noise, or the scale of Laplace noise [default: 1]
    #[arg(long, allow_negative_numbers = true)]
    scale: Option<f64>,

    /// The proportions of the components of the Gaussian mixture [default: 0.9,0.1]
    #[arg(long, value_name = "P1,P2", value_delimiter = ',', requires = "deviations")]
    proportions: Vec<f64>,

    /// The standard deviations of the mixture components [default: 0.3,3]
    #[arg(long, value_name = "S1,S2", value_delimiter = ',', requires = "proportions")]
    deviations: Vec<f64>,

    /// The means of the mixture components [default: zeros]
    #[arg(long, value_name = "M1,M2", value_delimiter = ',', allow_hyphen_values = true)]
    means: Vec<f64>,

    /// The number of steps in which the line is rotated from 0 to 180 degrees
    #[arg(long, default_value_t = 360)]
    steps: usize,

    /// The number of Monte Carlo draws. They are used only if the expectation cannot be computed by
    /// an exact sum or by quadrature
    #[arg(long, default_value_t = 20_000)]
    draws: usize,

    /// The random seed for the Monte Carlo draws
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// The number of threads to use; 0 means all cores
    #[arg(long, default_value_t = 0)]
    threads: usize,

    /// A new or empty folder for psi.csv and the figure. Without it, only the summary is printed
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
        None => "add --out DIR to write the figure and a CSV file of the values at every angle"
            .to_owned(),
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
