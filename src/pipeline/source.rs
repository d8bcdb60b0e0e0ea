//! The tables of a fit, and their preparation: for an estimator, or in the way that a model records.

use std::path::{Path, PathBuf};

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::words::{listed, quoted};
use latentkit_estimators::{
    Accepts, Context, Domain, Error, ErrorKind, Estimator, Notice, Offset, Result, Role, memory,
    standard_deviations,
};

use super::counts::{self, Counts};
use super::frame::Frame;
use super::prepared::Prepared;
use super::triangle::complete_covariance;
use crate::model_file::Preparation;
use crate::table::{Expected, FittedAs, Options, file_and_sheet};

/// Where a table comes from.
#[derive(Clone)]
#[non_exhaustive]
pub enum Origin<'a> {
    /// A file, or `-` for standard input.
    File(PathBuf),
    /// Memory.
    Frame(Box<Frame<'a>>),
}

impl<P: AsRef<Path>> From<P> for Origin<'_> {
    fn from(path: P) -> Self {
        Self::File(path.as_ref().to_owned())
    }
}

impl<'a> From<Frame<'a>> for Origin<'a> {
    fn from(frame: Frame<'a>) -> Self {
        Self::Frame(frame.into())
    }
}

impl<'a> Origin<'a> {
    fn open(self, options: &Options, context: &Context) -> Result<Frame<'a>> {
        match self {
            Self::File(path) => Frame::read(path, options, context),
            Self::Frame(mut frame) => {
                options.expected.iter().try_for_each(|e| frame.select(e)).map(|()| *frame)
            }
        }
    }

    /// The table with every cell written out.
    fn open_dense(self, options: &Options, context: &Context) -> Result<Frame<'a>> {
        let mut frame = self.open(options, context)?;
        frame.write_out().map(|()| frame)
    }

    /// The observations, which stay sparse if they may.
    fn open_values(
        self,
        may_be_sparse: bool,
        options: &Options,
        context: &Context,
    ) -> Result<Frame<'a>> {
        let mut frame = self.open(options, context)?;
        if frame.sparse().is_some() && !may_be_sparse {
            frame.write_out()?;
            let ((n, d), name) = (frame.shape(), &frame.name);
            let size = memory::bytes_text(8.0 * n as f64 * d as f64);
            context.notify(Notice::Note(&format!("{name}: this fit needs a dense table, so all {n} × {d} cells are written out ({size})")));
        }
        Ok(frame)
    }
}

/// The tables to fit or to score, and what to do to them first. See [`Model`](crate::Model) for an example.
#[derive(Clone)]
pub struct Source<'a> {
    values: Origin<'a>,
    options: Options,
    weights: Option<Origin<'a>>,
    targets: Option<(Origin<'a>, Vec<String>)>,
    classes: bool,
    frequencies: Option<String>,
    drop_incomplete: bool,
    as_is: bool,
    pub(super) standardize: bool,
    covariance: bool,
    counts: Counts,
}

impl<'a> Source<'a> {
    /// The observations, from a path or a [`Frame`].
    pub fn new(values: impl Into<Origin<'a>>) -> Self {
        Self {
            values: values.into(),
            options: Options::default(),
            weights: None,
            targets: None,
            classes: false,
            frequencies: None,
            drop_incomplete: false,
            as_is: false,
            standardize: false,
            covariance: false,
            counts: Counts::default(),
        }
    }

    /// Says how the files are read. Whatever is left open is guessed.
    #[must_use]
    pub fn reading(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Adds cell weights, of the data's shape.
    #[must_use]
    pub fn with_weights(self, weights: impl Into<Origin<'a>>) -> Self {
        Self { weights: Some(weights.into()), ..self }
    }

    /// Adds labels, one column a task. Of a file, only these `columns` are used, if any are given.
    #[must_use]
    pub fn with_targets(self, targets: impl Into<Origin<'a>>, columns: &[String]) -> Self {
        Self { targets: Some((targets.into(), columns.to_vec())), ..self }
    }

    /// Takes each value of a target for a class, though it is a number.
    #[must_use]
    pub fn classes(self, classes: bool) -> Self {
        Self { classes, ..self }
    }

    /// Counts each row as many times as this `column` says. It is then no variable.
    #[must_use]
    pub fn with_frequencies(self, column: &str) -> Self {
        Self { frequencies: Some(column.to_owned()), ..self }
    }

    /// Leaves out the rows that have a missing cell. Their scores are blank.
    #[must_use]
    pub fn drop_incomplete(self, drop_incomplete: bool) -> Self {
        Self { drop_incomplete, ..self }
    }

    /// Takes the values as they stand, though they look like a mistake that would otherwise be refused.
    #[must_use]
    pub fn as_is(self, as_is: bool) -> Self {
        Self { as_is, ..self }
    }

    /// Divides each column by its standard deviation.
    #[must_use]
    pub fn standardize(self, standardize: bool) -> Self {
        Self { standardize, ..self }
    }

    /// Scales the rows, takes logarithms or picks columns first. A model repeats that on new rows.
    #[must_use]
    pub fn counts(self, counts: Counts) -> Self {
        Self { counts, ..self }
    }

    /// Takes the table for a covariance or correlation matrix.
    #[must_use]
    pub fn covariance(self, covariance: bool) -> Self {
        Self { covariance, ..self }
    }

    /// The columns of the targets, if those are in the data's own file.
    fn targets_in_data(&self) -> Option<&[String]> {
        let (Origin::File(data), (Origin::File(targets), columns)) =
            (&self.values, self.targets.as_ref()?)
        else {
            return None;
        };
        let (data, data_sheet) = file_and_sheet(data);
        let (targets, targets_sheet) = file_and_sheet(targets);
        let is_same_sheet = match (data_sheet.or(self.options.sheet.as_deref()), targets_sheet) {
            (Some(own), Some(other)) => own.to_lowercase() == other.to_lowercase(),
            _ => true,
        };
        (is_same_sheet && data.canonicalize().ok()? == targets.canonicalize().ok()?)
            .then_some(columns)
    }

    /// Reads the tables and prepares them for `estimator`. `context` is told of every guess.
    pub fn prepare(mut self, estimator: &dyn Estimator, context: &Context) -> Result<Prepared<'a>> {
        let (accepts, mut options) = (estimator.accepts(), self.options.clone());
        let refuse = |detail: &str| Err(Error::new(ErrorKind::Unsupported, detail));
        if let Origin::File(path) = &self.values
            && let (_, Some(sheet)) = file_and_sheet(path)
        {
            options.sheet = Some(sheet.to_owned());
        }
        let in_data = self.targets_in_data().map(<[String]>::to_vec);
        if self.standardize && accepts.domain != Domain::Real {
            return refuse("only real values can be standardised");
        } else if self.counts.transforms() && accepts.domain != Domain::Real {
            return refuse(
                "`--scale-totals` and `--log1p` make real values, and this estimator fits the counts themselves",
            );
        } else if self.counts != Counts::default()
            && (self.covariance
                || self.weights.is_some()
                || matches!(estimator.roles().offset, Some(Offset::Column(_))))
        {
            return refuse(
                "`--scale-totals`, `--log1p` and `--most-variable` do not go with `--covariance`, `--weights` or a column of offsets",
            );
        } else if self.counts.most_variable.is_some() && self.frequencies.is_some() {
            return refuse(
                "`--most-variable` counts each row once, so it does not go with `--frequencies`",
            );
        } else if in_data.as_ref().is_some_and(Vec::is_empty) {
            return refuse(
                "the targets are in the data's own file; name them with --target-columns",
            );
        }
        let offset = match estimator.roles().offset {
            Some(Offset::Column(name)) => Some(name),
            _ => None,
        };
        if (options.transpose || options.long.is_some()) && in_data.is_some() {
            return refuse("under --long or --transpose, the targets need a file of their own");
        } else if !options.columns.is_empty() {
            options.columns.extend(offset.iter().chain(&self.frequencies).cloned());
        }
        options.targets.extend(in_data.iter().flatten().cloned());
        options.required = offset.iter().chain(&self.frequencies).cloned().collect();
        options.fitted_as = Some(fitted_as(estimator));
        options.is_triangle = self.covariance;
        options
            .missing
            .extend(["-", "–", "—"].into_iter().filter(|_| self.covariance).map(str::to_owned));
        let may_be_sparse = accepts.sparse && !self.covariance && self.weights.is_none();
        let mut values = self.values.open_values(may_be_sparse, &options, context)?;
        let levels = values.encode_levels(&options.levels, context)?;
        if self.covariance {
            complete_covariance(&mut values, context);
        }
        let counted = self
            .frequencies
            .map(|name| find_column(&values, &name, "--frequencies takes"))
            .transpose()?;
        let frequencies = counted.map(|(name, place)| (name, values.remove_column(place)));
        let offset = offset
            .map(|name| find_column(&values, &name, "`offset` is `none`, `row-totals` or"))
            .transpose()?;
        let steps = self.counts.prepare(&mut values, context)?;

        let mut prepared = assemble(values, offset, self.weights, &self.options, context)?;
        (prepared.preparation.counts, prepared.preparation.is_long) =
            (steps, options.long.is_some());
        prepared.preparation.covariance = self.covariance;
        prepared.preparation.as_is = self.as_is;
        prepared.preparation.levels = levels;
        if let Some((targets, columns)) = self.targets.take() {
            let (skip, sheet) =
                in_data.map_or((None, None), |_| (options.skip, options.sheet.clone()));
            let options = Options {
                columns,
                chosen_by: Some("--target-columns"),
                skip,
                sheet,
                encode_classes: true,
                ..of_companion(&prepared, &options)
            };
            let mut targets = targets.open_dense(&options, context)?;
            targets.follow(&prepared.values, context)?;
            prepared.preparation.targets = targets.encode_classes(self.classes, context)?;
            prepared.preparation.tasks = targets.sheet.names.clone();
            prepared.targets = Some(targets);
        }
        frequencies
            .iter()
            .try_for_each(|(name, frequencies)| prepared.expand(frequencies, name))?;
        let begins_with_covariance = accepts.covariance && !self.standardize;
        if !self.covariance {
            prepared.take_survey(begins_with_covariance, context);
            prepared.leave_out_rows(self.drop_incomplete, accepts, context)?;
            prepared.take_survey(begins_with_covariance, context);
        }
        let is_scale_free = self.standardize
            || accepts.targets
            || accepts.any_units
            || has_column_families(estimator);
        let domain = checked_domain(estimator, accepts, &prepared);
        let ranges = prepared.check(domain, Some(is_scale_free), context)?;
        if accepts.domain == Domain::Binary && is_coded_from_one(prepared.values.matrix()) {
            prepared.preparation.coded_from_one = true;
            prepared.values.caution("every value is 1 or 2, so 1 is read as 0 and 2 as 1", context);
        }
        if self.standardize {
            prepared.preparation.scales = Some(prepared.with(standard_deviations)?);
        }
        let Preparation { scales, coded_from_one, .. } = &prepared.preparation;
        let recoded = |j: usize, y: f64| {
            if y.is_finite() {
                (y - f64::from(*coded_from_one)) / scales.as_ref().map_or(1.0, |scales| scales[j])
            } else {
                0.0
            }
        };
        let ranges =
            ranges.iter().enumerate().map(|(j, &(low, high))| (recoded(j, low), recoded(j, high)));
        prepared.preparation.ranges = ranges.filter(|_| !self.covariance).collect();
        prepared.recode();
        prepared.take_survey(accepts.covariance, context);
        Ok(prepared)
    }

    /// New rows, prepared as `fitted` records for an `estimator` that `accepts` this.
    pub(super) fn prepare_like(
        self,
        fitted: &Preparation,
        estimator: &dyn Estimator,
        accepts: Accepts,
        context: &Context,
    ) -> Result<Prepared<'a>> {
        if self.weights.is_some() && !accepts.weights {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "this model's estimator does not take --weights",
            ));
        }
        let names = fitted.columns();
        let expected = Some(Expected { names: names.clone(), named: fitted.named });
        let levels = fitted.scales_of_levels();
        if self.options.levels.iter().any(|given| !levels.contains(given)) {
            return Err(Error::new(
                ErrorKind::Setting,
                "new rows are encoded by the levels that the model stores, so leave out `--levels`",
            ));
        }
        let features = match self.options.features.is_empty() {
            true => fitted.feature_types.clone(),
            false => self.options.features.clone(),
        };
        let options = Options {
            expected,
            levels,
            features,
            known_id: fitted.id.clone(),
            absent: self.options.absent.or(fitted.absent),
            ..self.options
        };
        let mut values =
            self.values.open_values(accepts.sparse && self.weights.is_none(), &options, context)?;
        if fitted.is_long && !values.sheet.named {
            return Err(values.refusal("its columns have no names, and those of the model, which came from a long table, have no order; give a header or `--long`"));
        }
        values.repeat_levels(&fitted.levels, &names)?;
        fitted.counts.iter().try_for_each(|steps| counts::repeat(steps, &mut values, context))?;

        let mut rows = assemble(values, fitted.offset.clone(), self.weights, &options, context)?;
        let as_is = self.as_is || fitted.as_is;
        rows.preparation = Preparation { covariance: false, as_is, ..fitted.clone() };
        rows.take_survey(false, context);
        rows.leave_out_rows(self.drop_incomplete, accepts, context)?;
        rows.check(checked_domain(estimator, accepts, &rows), None, context)?;
        if fitted.coded_from_one {
            let complaint =
                |y| format!("the model was fitted to answers coded 1 and 2, and this is {y}");
            rows.values.refuse_any(|y| !is_one_or_two(y), complaint)?;
        }
        rows.recode();
        Ok(rows)
    }
}

/// What `estimator` takes the values for, which tells what a long table's unlisted cells are.
fn fitted_as(estimator: &dyn Estimator) -> FittedAs {
    let is_open = estimator.roles().by_column.is_some_and(|family| family == "auto");
    match estimator.accepts().domain {
        _ if is_open => FittedAs::Any,
        Domain::Counts => FittedAs::Counts,
        Domain::Binary => FittedAs::Binary,
        _ => FittedAs::Measurements,
    }
}

/// Takes the `offset` column out of `values`, and reads the `weights` of the rest.
fn assemble<'a>(
    mut values: Frame<'a>,
    offset: Option<(String, usize)>,
    weights: Option<Origin<'a>>,
    options: &Options,
    context: &Context,
) -> Result<Prepared<'a>> {
    let offsets = offset.as_ref().map(|&(_, place)| values.remove_column(place));
    let (names, named, id) =
        (values.names().to_vec(), values.sheet.named, values.sheet.id_name.clone());
    let preparation = Preparation {
        variables: names.clone(),
        named,
        id,
        offset,
        absent: values.absent,
        name_type: values.name_type,
        feature_types: values.sheet.feature_types.clone(),
        ..Preparation::default()
    };
    let mut prepared = Prepared {
        values,
        weights: None,
        targets: None,
        offsets,
        preparation,
        is_expanded: false,
        has_gaps: false,
        survey: None,
        spent: Default::default(),
    };
    if let Some(weights) = weights {
        let expected = Some(Expected { names, named });
        let mut weights = weights
            .open_dense(&Options { expected, ..of_companion(&prepared, options) }, context)?;
        weights.follow(&prepared.values, context)?;
        prepared.weights = Some(weights);
    }
    Ok(prepared)
}

/// The dialect of the data's `options`, without its choice of lines and columns.
pub(super) fn of_companion(prepared: &Prepared<'_>, options: &Options) -> Options {
    let Options { separator, decimal, header, ref encoding, .. } = *options;
    let (missing, known_id) = (options.missing.clone(), prepared.preparation.id.clone());
    Options {
        separator,
        decimal,
        header,
        missing,
        known_id,
        encoding: encoding.clone(),
        ..Options::default()
    }
}

/// The column `name`, with its place. A refusal opens with `wanted`.
fn find_column(values: &Frame<'_>, name: &str, wanted: &str) -> Result<(String, usize)> {
    let names = &values.sheet.names;
    let found = names.iter().position(|known| known == name);
    match found.or_else(|| names.iter().position(|known| known.eq_ignore_ascii_case(name))) {
        Some(_) if names.len() == 1 => {
            Err(values.refusal(format!("it has {} and no other column", quoted(name))))
        }
        Some(place) => Ok((names[place].clone(), place)),
        None => Err(values.refusal(format!(
            "{wanted} a column of numbers, and {} is not among {}",
            quoted(name),
            listed(names)
        ))),
    }
}

fn is_one_or_two(y: f64) -> bool {
    y == 1.0 || y == 2.0 || y.is_nan()
}

fn is_coded_from_one(values: MatRef<'_, f64>) -> bool {
    let cells = || values.row_iter().flat_map(|row| row.iter().copied());
    cells().all(is_one_or_two) && cells().any(|y| y == 2.0)
}

fn has_column_families(estimator: &dyn Estimator) -> bool {
    estimator.describe().iter().any(|setting| setting.role == Some(Role::ByColumn))
}

/// What the data checks take `rows` for. An estimator with a family for each column takes them as they are classified.
fn checked_domain(estimator: &dyn Estimator, accepts: Accepts, rows: &Prepared<'_>) -> Domain {
    if accepts.domain != Domain::Real || !has_column_families(estimator) {
        return accepts.domain;
    }
    rows.data().map_or(Domain::Real, |data| data.classification().domain())
}
