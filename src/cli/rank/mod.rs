//! `latentkit rank`

mod findings;

use std::path::PathBuf;

use findings::Findings;

use super::failure::{Failure, Outcome};
use super::input::{DataFile, Inputs, Method, Request, TargetFile, with_progress};
use super::terminal;
use crate::output::OutputFolder;
use crate::{Catalogue, CrossValidation, Estimator, ParallelAnalysis};

/// Choose a rank: the loss on held-out cells at each rank, beside parallel analysis
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  latentkit rank variance-ignoring survey.csv --standardize --out survey-rank"
)]
pub(super) struct Arguments {
    #[command(flatten)]
    method: Method,
    /// A new or empty folder for the table, the report and the figure
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Try exactly the ranks up to K. By default the search ends once two more ranks bring no gain
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u16).range(1..))]
    max_rank: Option<u16>,
    /// The number of folds of rows
    #[arg(long, value_name = "F", default_value_t = 5, value_parser = clap::value_parser!(u8).range(2..=100))]
    folds: u8,
    /// Also choose `ridge` at the recommended rank, from a grid or from =0.5,1,2
    #[arg(long, value_name = "LIST", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    choose_ridge: Option<Vec<f64>>,
    /// Choose the ridge at this rank, and compare no ranks
    #[arg(long, value_name = "K", requires = "choose_ridge", conflicts_with = "max_rank")]
    rank: Option<usize>,
    #[command(flatten)]
    data: DataFile,
}

/// Parallel analysis looks at this many eigenvalues, unless more ranks are asked for.
const EIGENVALUES: usize = 40;

/// The search covers at least so many ranks, and two beyond what parallel analysis suggests.
const LEAST_TRIED: usize = 4;

pub(super) fn run(arguments: &Arguments, estimators: &Catalogue) -> Outcome {
    let estimator = arguments.method.build(estimators, &[])?;
    let name = estimator.name();
    if estimator.accepts().targets {
        return Err(Failure::Input(format!(
            "`{name}` predicts labels and not cells, so held-out cells cannot choose its rank; it defaults to the number of columns"
        )));
    }
    if arguments.choose_ridge.is_some() && estimator.settings().get("ridge").is_none() {
        return Err(Failure::Input(format!("`{name}` has no ridge to choose")));
    }
    let request = Request {
        data: &arguments.data,
        targets: &TargetFile::default(),
        standardize: arguments.method.standardize,
        covariance: false,
    };
    let inputs = request.read(estimator.as_ref(), estimators)?;
    let workers = arguments.method.workers();
    let rank = arguments.max_rank.map_or(LEAST_TRIED, usize::from);
    inputs.require_memory(
        estimator.as_ref(),
        rank,
        (workers.min(arguments.folds.into()), workers + 1),
    )?;
    let folder = arguments.out.as_deref().map(OutputFolder::claim).transpose()?;

    let findings = arguments
        .search(estimator.as_ref(), &inputs)
        .map_err(|error| inputs.failure_to_fit(&error, estimators))?;
    findings.warnings().iter().for_each(|warning| terminal::warn(warning));
    folder.iter().try_for_each(|folder| findings.write(folder))?;
    terminal::print(&findings.summary())
}

impl Arguments {
    fn search<'a>(
        &self,
        estimator: &'a dyn Estimator,
        inputs: &'a Inputs,
    ) -> crate::Result<Findings<'a>> {
        let (data, context) = (inputs.data()?, self.method.context());
        let validation = CrossValidation::default().folds(self.folds.into());
        validation.check(estimator, &data)?;
        let mut findings = Findings { estimator, inputs, ranks: None, ridges: None };
        if self.rank.is_none() {
            let asked = self.max_rank.map(usize::from);
            let parallel =
                ParallelAnalysis::new(&data, asked.unwrap_or(0).max(EIGENVALUES), &context)?;
            let validation = match asked {
                Some(rank) => validation.clone().through_rank(rank).patience(0),
                None => validation.clone().through_rank(LEAST_TRIED.max(parallel.rank() + 2)),
            };
            let ranks = with_progress(&context, "ranks", |context| {
                validation.ranks(estimator, &data, context)
            })?;
            findings.ranks = Some((ranks, parallel));
        }
        if let Some(ridges) = &self.choose_ridge {
            let recommended =
                findings.ranks.as_ref().map(|(ranks, _)| ranks.recommended().rank.max(1));
            let rank = self.rank.or(recommended).unwrap_or(1);
            findings.ridges = Some(with_progress(&context, "ridges", |context| {
                validation.ridges(estimator, &data, rank, ridges, context)
            })?);
        }
        Ok(findings)
    }
}
