//! An estimator in another program.

use std::time::Instant;

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::words::quoted;
use latentkit_estimators::{
    Accepts, Context, Data, Error, ErrorKind, Estimate, Estimator, Fit, FitTraits, Place, Report,
    Result, Stop, SubspaceFit, WarningKind,
};

use super::answer::{Line, Parsed, parse_estimate, parse_finite, parse_matrix};
use super::program::{Program, Reply, Request, short_seed};

/// The keys of an answer to `fit`. It must have at least one of the results.
const RESULT_KEYS: [&str; 6] = ["basis", "loadings", "encoder", "predictor", "estimate", "rank"];
const OPTIONAL_KEYS: [&str; 5] = ["objective", "stop", "warning", "seconds", "identified"];

/// An estimate of a loading may come with a standard error and the two ends of an interval.
const NUMBERS_PER_LOADING: usize = 4;

/// What a program said about its fit.
struct FitAnswer {
    report: Report,
    rank: usize,
    /// The loadings or the basis, if the program gave either.
    axes: Option<Mat<f64>>,
    /// Whether the axes came as loadings, whose directions and scales count.
    has_loadings: bool,
    /// Whether the program's model identifies the axes of its loadings.
    has_identified_axes: bool,
    can_transform: bool,
    can_predict: bool,
    /// The time that the fit took by the program's own clock.
    seconds: Option<f64>,
    estimates: Vec<Estimate>,
}

impl FitAnswer {
    /// Parses the answer to a `fit` request for data of this many `columns`. The rank is
    /// `requested_rank` unless a `rank` line gives another, and the fit counts as converged unless
    /// a `stop` line says otherwise.
    fn parse(lines: &[Line<'_>], columns: usize, requested_rank: usize) -> Parsed<Self> {
        let all = |key: &'static str| lines.iter().copied().filter(move |line| line.key == key);
        let find = |key| all(key).next();
        let number = |key| find(key).map(|line| parse_finite(line.value)).transpose();
        if let Some(line) = lines
            .iter()
            .find(|line| !RESULT_KEYS.contains(&line.key) && !OPTIONAL_KEYS.contains(&line.key))
        {
            return Err(line.unexpected());
        } else if !lines.iter().any(|line| RESULT_KEYS.contains(&line.key)) {
            return Err("it has no `basis` line".to_owned());
        }
        let rank = match find("rank").map(|line| line.value.parse::<usize>()) {
            None => requested_rank,
            Some(Ok(rank)) if rank <= columns => rank,
            Some(_) => return Err(format!("`rank` must be a whole number up to {columns}")),
        };
        let axes = find("loadings")
            .or(find("basis"))
            .map(|line| parse_matrix(line, columns, rank, parse_finite))
            .transpose()?;
        let stop = match find("stop") {
            None => Stop::Converged,
            Some(Line { value, .. }) => serde_json::from_value(value.into())
                .map_err(|_| format!("{} is not a stop reason", quoted(value)))?,
        };
        let mut report = Report::new(number("objective")?, stop, 0);
        for line in all("warning") {
            report.warn(WarningKind::Other, Place::Whole, line.message());
        }
        let seconds = number("seconds")?;
        if seconds.is_some_and(|seconds| seconds < 0.0) {
            return Err("`seconds` must not be negative".to_owned());
        }
        Ok(Self {
            report,
            rank,
            axes: axes.filter(|_| rank > 0),
            has_loadings: find("loadings").is_some(),
            has_identified_axes: find("identified").is_some(),
            can_transform: find("encoder").is_some(),
            can_predict: find("predictor").is_some(),
            seconds,
            estimates: all("estimate")
                .map(|line| parse_estimate(line.value))
                .collect::<Parsed<_>>()?,
        })
    }
}

impl Estimator for Program {
    fn name(&self) -> &str {
        &self.spec.id
    }

    fn accepts(&self) -> Accepts {
        self.spec.accepts
    }

    fn chooses_rank(&self) -> bool {
        true
    }

    /// Sends the data to the program in a `fit` request. The time reported to `context` is the
    /// program's own figure, or else that of the round trip.
    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        let columns = data.columns();
        let tasks = data.targets().map_or(0, |targets| targets.ncols());
        let header = format!(
            "rows {}\ncolumns {columns}\nrank {rank}\nseed {}\nweights {}\ntasks {tasks}\n{}",
            data.rows(),
            short_seed(context.seed()),
            u8::from(data.weights().is_some()),
            self.setting_lines("setting")
        );
        let matrices: Vec<_> =
            [Some(data.values()), data.weights(), data.targets()].into_iter().flatten().collect();
        let request = Request {
            kind: "fit",
            header,
            matrices: &matrices,
            expected_numbers: NUMBERS_PER_LOADING * columns * rank,
        };
        let started = Instant::now();
        let Reply { mut answer, round_trip } =
            self.ask(&request, |lines| FitAnswer::parse(lines, columns, rank))?;
        context.replace_elapsed_time(started, answer.seconds.unwrap_or(round_trip.as_secs_f64()));
        let subspace = answer
            .axes
            .take()
            .map(|axes| SubspaceFit::new(axes, answer.report.clone()))
            .transpose()?;
        Ok(Box::new(OutsideFit { program: self.clone(), answer, subspace, tasks }))
    }
}

/// The latest fit of a program. Its scores and predictions must be asked for before the program's next fit.
struct OutsideFit {
    program: Program,
    answer: FitAnswer,
    subspace: Option<SubspaceFit>,
    /// The number of target columns.
    tasks: usize,
}

impl OutsideFit {
    /// Sends `rows` in a request of this `kind`, and reads the matrix of `width` columns that comes back under `key`.
    fn apply(&self, kind: &str, key: &str, rows: &Data<'_>, width: usize) -> Result<Mat<f64>> {
        let n = rows.rows();
        let header = format!("rows {n}\ncolumns {}\n", rows.columns());
        let request =
            Request { kind, header, matrices: &[rows.values()], expected_numbers: n * width };
        let reply = self.program.ask(&request, |lines| {
            // A program may print these lines with every answer.
            match lines.iter().find(|line| !["objective", "stop", "seconds"].contains(&line.key)) {
                Some(&line) if line.key == key => parse_matrix(line, n, width, parse_finite),
                Some(line) => Err(line.unexpected()),
                None => Err(format!("it has no `{key}` line")),
            }
        })?;
        Ok(reply.answer)
    }
}

impl Fit for OutsideFit {
    fn report(&self) -> &Report {
        &self.answer.report
    }

    fn basis(&self) -> Option<MatRef<'_, f64>> {
        self.subspace.as_ref()?.basis()
    }

    fn loadings(&self) -> Option<MatRef<'_, f64>> {
        self.subspace.as_ref().filter(|_| self.answer.has_loadings)?.loadings()
    }

    fn traits(&self) -> FitTraits {
        let mut traits = FitTraits::default();
        traits.has_identified_axes = self.answer.has_identified_axes;
        traits.rank = Some(self.answer.rank);
        traits
    }

    /// Computes the scores of `rows` from the basis if the program gave one, and otherwise asks the
    /// program's encoder.
    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        match &self.subspace {
            Some(subspace) => subspace.transform(rows),
            None if self.answer.can_transform => {
                self.apply("transform", "scores", rows, self.answer.rank)
            }
            None => {
                Err(Error::new(ErrorKind::Unsupported, "the program gave no basis and no encoder"))
            }
        }
    }

    fn predict(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        if !self.answer.can_predict {
            return Err(Error::new(ErrorKind::Unsupported, "the program does not predict labels"));
        }
        self.apply("predict", "predictions", rows, self.tasks)
    }

    /// The entries of the loadings, followed by the program's `estimate` lines. The former are left
    /// out if any such line is itself named `loadings`.
    fn estimates(&self, _: &Data<'_>, _: &Context) -> Result<Vec<Estimate>> {
        let own = &self.answer.estimates;
        let mut estimates = Vec::new();
        if let Some(loadings) = self.loadings()
            && own.iter().all(|estimate| estimate.name != "loadings")
        {
            estimates.extend(Estimate::from_matrix("loadings", loadings));
        }
        estimates.extend_from_slice(own);
        Ok(estimates)
    }
}
