//! An estimator in another program.

use std::time::Instant;

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::words::quoted;
use latentkit_estimators::{
    Accepts, Context, Data, Error, ErrorKind, Estimate, Estimator, Fit, FitTraits, Place, Report,
    Result, Stop, SubspaceFit, WarningKind,
};

use super::program::{Parsed, Program, estimate, finite, matrix, unexpected};

/// What a program said of its fit. Its scores and labels are asked for before its next fit.
struct OutsideFit {
    program: Program,
    report: Report,
    rank: usize,
    tasks: usize,
    subspace: Option<SubspaceFit>,
    /// Whether the subspace came as loadings, whose axes and scales count.
    has_loadings: bool,
    /// Whether the program's model identifies the axes of its loadings.
    has_identified_axes: bool,
    encodes: bool,
    predicts: bool,
    /// The time that the fit took by the program's own clock.
    seconds: Option<f64>,
    estimates: Vec<Estimate>,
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

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        // 31 bits, which is all that R's seeds hold.
        let (seed, n, d) = (context.seed() >> 33, data.rows(), data.columns());
        let (weights, tasks) = (
            u8::from(data.weights().is_some()),
            data.targets().map_or(0, |targets| targets.ncols()),
        );
        let header = format!(
            "rows {n}\ncolumns {d}\nrank {rank}\nseed {seed}\nweights {weights}\ntasks {tasks}\n{}",
            self.settings("setting")
        );
        let matrices: Vec<_> =
            [Some(data.values()), data.weights(), data.targets()].into_iter().flatten().collect();
        let started = Instant::now();
        let parse = |lines: &[(&str, &str)]| self.parse(lines, (d, rank), tasks);
        let ((mut fit, axes), round_trip) =
            self.ask_timed(("fit", &header), &matrices, 4 * d * rank, parse)?;
        context.report_own_time(started, fit.seconds.unwrap_or(round_trip.as_secs_f64()));
        fit.subspace = axes.map(|axes| SubspaceFit::new(axes, fit.report.clone())).transpose()?;
        Ok(Box::new(fit))
    }
}

impl Program {
    fn parse(
        &self,
        lines: &[(&str, &str)],
        (d, asked): (usize, usize),
        tasks: usize,
    ) -> Parsed<(OutsideFit, Option<Mat<f64>>)> {
        let value = |wanted: &str| lines.iter().rfind(|line| line.0 == wanted).map(|line| line.1);
        let all = |wanted: &'static str| {
            lines.iter().filter(move |line| line.0 == wanted).map(|line| line.1)
        };
        let results = ["basis", "loadings", "encoder", "predictor", "estimate", "rank"];
        let remarks = ["objective", "stop", "warning", "seconds", "identified"];
        if let Some((key, rest)) =
            lines.iter().find(|line| !results.contains(&line.0) && !remarks.contains(&line.0))
        {
            return Err(unexpected(key, rest));
        } else if results.iter().all(|key| value(key).is_none()) {
            return Err("it has no `basis` line".to_owned());
        }
        let rank = value("rank").map_or(Ok(asked), |text| {
            text.parse()
                .ok()
                .filter(|&rank| rank <= d)
                .ok_or(format!("`rank` must be a whole number up to {d}"))
        })?;
        let axes = ["loadings", "basis"]
            .into_iter()
            .find_map(|key| Some(matrix(key, value(key)?, (d, rank), finite)))
            .transpose()?;
        let stop = value("stop").map_or(Ok(Stop::Converged), |text| {
            serde_json::from_value(text.into())
                .map_err(|_| format!("{} is not a stop reason", quoted(text)))
        })?;
        let mut report = Report::new(value("objective").map(finite).transpose()?, stop, 0);
        all("warning").for_each(|text| {
            report.warn(
                WarningKind::Input,
                Place::Whole,
                text.chars().take(500).collect::<String>(),
            )
        });
        let [has_loadings, encodes, predicts] =
            ["loadings", "encoder", "predictor"].map(|key| value(key).is_some());
        let seconds = value("seconds").map(finite).transpose()?;
        if seconds.is_some_and(|seconds| seconds < 0.0) {
            return Err("`seconds` must not be negative".to_owned());
        }
        let estimates = all("estimate").map(estimate).collect::<Parsed<_>>()?;
        Ok((
            OutsideFit {
                program: self.clone(),
                report,
                rank,
                tasks,
                subspace: None,
                has_loadings,
                has_identified_axes: value("identified").is_some(),
                encodes,
                predicts,
                seconds,
                estimates,
            },
            axes.filter(|_| rank > 0),
        ))
    }
}

impl OutsideFit {
    /// Asks this `kind` of question about `rows`, for the matrix `key` of this `width`.
    fn ask(&self, (kind, key): (&str, &str), rows: &Data<'_>, width: usize) -> Result<Mat<f64>> {
        let header = format!("rows {}\ncolumns {}\n", rows.rows(), rows.columns());
        self.program.ask(
            (kind, &header),
            &[rows.values()],
            rows.rows() * width,
            |lines| match lines
                .iter()
                .find(|line| !["objective", "stop", "seconds"].contains(&line.0))
            {
                Some((found, text)) if *found == key => {
                    matrix(key, text, (rows.rows(), width), finite)
                }
                Some((found, text)) => Err(unexpected(found, text)),
                None => Err(format!("it has no `{key}` line")),
            },
        )
    }
}

impl Fit for OutsideFit {
    fn report(&self) -> &Report {
        &self.report
    }

    fn basis(&self) -> Option<MatRef<'_, f64>> {
        self.subspace.as_ref()?.basis()
    }

    fn loadings(&self) -> Option<MatRef<'_, f64>> {
        self.subspace.as_ref().filter(|_| self.has_loadings)?.loadings()
    }

    fn traits(&self) -> FitTraits {
        let mut traits = FitTraits::default();
        traits.rank = Some(self.rank);
        traits.has_identified_axes = self.has_identified_axes;
        traits
    }

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        match &self.subspace {
            _ if self.encodes && self.subspace.is_none() => {
                self.ask(("transform", "scores"), rows, self.rank)
            }
            Some(subspace) => subspace.transform(rows),
            None => {
                Err(Error::new(ErrorKind::Unsupported, "the program gave no basis and no encoder"))
            }
        }
    }

    fn predict(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        match self.predicts {
            true => self.ask(("predict", "predictions"), rows, self.tasks),
            false => Err(Error::new(ErrorKind::Unsupported, "the program is no predictor")),
        }
    }

    fn estimates(&self, _: &Data<'_>, _: &Context) -> Result<Vec<Estimate>> {
        let has_own = self.estimates.iter().any(|estimate| estimate.name == "loadings");
        let loadings = self
            .loadings()
            .filter(|_| !has_own)
            .into_iter()
            .flat_map(|loadings| Estimate::from_matrix("loadings", loadings));
        Ok(loadings.chain(self.estimates.iter().cloned()).collect())
    }
}
