//! The steps from a [`Source`] to [`Prepared`] data: for a fit, or as a fitted model records them.

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::words::{listed, quoted};
use latentkit_estimators::{
    Context, Domain, Estimator, Remedy, Result, Roles, standard_deviations,
};

use super::counts;
use super::covariance_table::complete_covariance;
use super::frame::Frame;
use super::prepared::Prepared;
use super::source::{Origin, Source, Targets};
use super::validation::{conflict, offset_column};
use crate::model_file::{Model, Preparation};
use crate::table::{Expected, FittedAs, Options, file_and_sheet};

/// What papers print in place of the omitted cells of a covariance matrix.
const DASHES: [&str; 3] = ["-", "–", "—"];

impl<'a> Source<'a> {
    /// Reads the tables and prepares them for `estimator`. `context` is told of every guess.
    pub fn prepare(self, estimator: &dyn Estimator, context: &Context) -> Result<Prepared<'a>> {
        self.validate(estimator)?;
        self.prepare_for_fit(estimator, context)
    }

    /// Reads the tables of a validated source, and prepares them for `estimator`.
    ///
    /// In order, it encodes ordinal levels, preprocesses counts, splits off the offsets, attaches
    /// the weights and the targets, repeats rows by their frequencies, drops empty or incomplete
    /// rows, checks the values for mistakes, and recodes or standardises them.
    pub(super) fn prepare_for_fit(
        self,
        estimator: &dyn Estimator,
        context: &Context,
    ) -> Result<Prepared<'a>> {
        let accepts = estimator.accepts();
        let roles = estimator.roles();
        let offset_name = offset_column(&roles);
        let targets_share_file = self.target_columns_in_data().is_some();
        let options = self.options_for_fit(fitted_as(accepts.domain, &roles), offset_name);

        // Read the observations, and turn them into the numbers that are fitted.
        let may_be_sparse = accepts.sparse && !self.covariance && self.weights.is_none();
        let mut values = self.values.open_values(accepts, may_be_sparse, &options, context)?;
        let levels = values.encode_levels(&options.levels, context)?;
        if self.covariance {
            complete_covariance(&mut values, context);
        }
        let mut frequencies = None;
        if let Some(name) = &self.frequencies {
            let (name, position) = find_column(&values, name, "the frequencies")?;
            frequencies = Some((name, values.remove_column(position)));
        }
        let offset = match offset_name {
            Some(name) => {
                Some(find_column(&values, name, "offsets other than `none` and `row-totals`")?)
            }
            None => None,
        };
        let count_steps = self.counts.apply(&mut values, context)?;

        let offsets = offset.as_ref().map(|&(_, position)| values.remove_column(position));
        let preparation = Preparation {
            variables: values.names().to_vec(),
            named: values.sheet.named,
            id: values.sheet.id_name.clone(),
            offset,
            covariance: self.covariance,
            absent: values.absent.or(options.absent),
            is_long: options.long.is_some(),
            counts: count_steps,
            levels,
            name_type: values.name_type,
            feature_types: values.sheet.feature_types.clone(),
            as_is: self.as_is,
            ..Preparation::default()
        };
        let mut data = Prepared::new(values, offsets, preparation, context);

        // Add the tables that go with the observations, row for row.
        if let Some(weights) = self.weights {
            data.attach_weights(weights, &self.options, context)?;
        }
        if let Some(targets) = self.targets {
            let options = data.options_for_targets(&targets, &options, targets_share_file);
            data.attach_targets(targets.origin, &options, self.classes, context)?;
        }

        // Settle which rows are fitted.
        if let Some((name, frequencies)) = &frequencies {
            data.repeat_rows(frequencies, name)?;
        }
        let with_scatter = accepts.covariance && !self.standardize;
        data.summarise(with_scatter, context);
        if !self.covariance && data.drop_rows(self.drop_incomplete, accepts, context)? {
            data.summarise(with_scatter, context);
        }

        // Check the values as the user gave them, and only then rescale them.
        let has_column_families = roles.by_column.is_some();
        let is_scale_free =
            self.standardize || accepts.targets || accepts.any_units || has_column_families;
        let domain = data.domain_for_checks(accepts.domain, has_column_families);
        let ranges = data.check_for_fit(domain, is_scale_free, context)?;
        data.choose_rescaling(accepts.domain, self.standardize, context)?;
        if !self.covariance {
            data.preparation.record_ranges(&ranges);
        }
        if data.rescale() {
            data.summarise(accepts.covariance, context);
        }
        Ok(data)
    }

    /// The options for reading the observations: the user's, and for a file also what the fit
    /// implies.
    ///
    /// The columns of the `offset` and the frequencies must be read, those of the targets are left
    /// out, and a covariance matrix may be a triangle with dashes for blanks. `fitted_as` is the
    /// kind of values that the estimator models.
    fn options_for_fit(&self, fitted_as: FittedAs, offset: Option<&String>) -> Options {
        let mut options = self.options.clone();
        let Origin::File(path) = &self.values else { return options };
        if let (_, Some(sheet)) = file_and_sheet(path) {
            options.sheet = Some(sheet.to_owned());
        }
        options.required =
            [offset, self.frequencies.as_ref()].into_iter().flatten().cloned().collect();
        if !options.columns.is_empty() {
            options.columns.extend_from_slice(&options.required);
        }
        options.targets.extend_from_slice(self.target_columns_in_data().unwrap_or_default());
        options.fitted_as = Some(fitted_as);
        options.is_triangle = self.covariance;
        if self.covariance {
            options.missing.extend(DASHES.map(str::to_owned));
        }
        options
    }

    /// Reads new rows, and repeats on them the preparation that `model` records. That covers the
    /// choice of columns, the coding of levels, the transformation of counts, the offset and the
    /// scaling. It refuses weights that the estimator does not take and values outside the model's
    /// domain. Rows with missing cells are dropped or refused as `drop_incomplete` and
    /// `strict_missing` say.
    pub(super) fn prepare_for_model(
        self,
        model: &Model,
        context: &Context,
    ) -> Result<Prepared<'a>> {
        let accepts = model.accepts;
        let recorded = &model.description.preparation;
        if self.weights.is_some() && !accepts.weights {
            return Err(conflict("this model's estimator does not take weights", &["weights"]));
        }
        let names = recorded.columns();
        let options = options_for_new_rows(self.options, recorded, &names)?;

        let may_be_sparse = accepts.sparse && self.weights.is_none();
        let mut values = self.values.open_values(accepts, may_be_sparse, &options, context)?;
        if recorded.is_long && !values.sheet.named {
            let problem = "its columns have no names, and the model's came from a long table and have no order; add a header";
            return Err(values.error(problem).with_remedy(Remedy::option("long")));
        }
        values.repeat_levels(&recorded.levels, &names)?;
        if let Some(steps) = &recorded.counts {
            counts::repeat(steps, &mut values, context)?;
        }

        let offsets = recorded.offset.as_ref().map(|&(_, position)| values.remove_column(position));
        let preparation = Preparation { covariance: false, ..recorded.clone() };
        let mut rows = Prepared::new(values, offsets, preparation, context);
        if let Some(weights) = self.weights {
            rows.attach_weights(weights, &options, context)?;
        }
        rows.summarise(false, context);
        let is_complete = rows.data().is_ok_and(|data| data.missing_cells() == 0);
        if self.strict_missing && !accepts.missing && !is_complete {
            rows.values.require_complete(model.estimator_name())?;
        }
        rows.drop_rows(self.drop_incomplete, accepts, context)?;

        let domain = rows.domain_for_checks(accepts.domain, model.has_column_families);
        rows.check_for_scoring(domain, self.as_is || recorded.as_is, context)?;
        if recorded.coded_from_one {
            rows.values.refuse_any(
                |y| !is_one_two_or_missing(y),
                |y| format!("the model was fitted to answers coded 1 and 2, and this is {y}"),
            )?;
        }
        rows.rescale();
        Ok(rows)
    }
}

impl<'a> Prepared<'a> {
    /// The options for reading another table of the same rows, such as the weights. They keep the
    /// separator, decimal mark, header, missing-value codes and encoding of the data's `options`,
    /// and the name of its id column, but not its choice of lines and columns.
    pub(super) fn companion_options(&self, options: &Options) -> Options {
        Options {
            separator: options.separator,
            decimal: options.decimal,
            header: options.header,
            missing: options.missing.clone(),
            encoding: options.encoding.clone(),
            known_id: self.values.sheet.id_name.clone(),
            ..Options::default()
        }
    }

    /// Reads the cell weights, and matches their rows and columns to the data's.
    fn attach_weights(
        &mut self,
        origin: Origin<'a>,
        options: &Options,
        context: &Context,
    ) -> Result<()> {
        let expected =
            Expected { names: self.values.names().to_vec(), named: self.values.sheet.named };
        let options = Options { expected: Some(expected), ..self.companion_options(options) };
        let mut weights = origin.open_dense(&options, context)?;
        weights.align_rows_with(&self.values, context)?;
        self.weights = Some(weights);
        Ok(())
    }

    /// The options for reading `targets`. If they `share_file` with the data, they are read from
    /// the same sheet and skip the same lines.
    fn options_for_targets(
        &self,
        targets: &Targets<'_>,
        data_options: &Options,
        share_file: bool,
    ) -> Options {
        Options {
            columns: targets.columns.clone(),
            chosen_by: Some("target_columns"),
            skip: data_options.skip.filter(|_| share_file),
            sheet: data_options.sheet.clone().filter(|_| share_file),
            encode_classes: true,
            ..self.companion_options(data_options)
        }
    }

    /// Reads the targets, matches their rows to the data's, and one-hot encodes their classes.
    /// Numeric columns are encoded too if `numbers_are_classes`.
    fn attach_targets(
        &mut self,
        origin: Origin<'a>,
        options: &Options,
        numbers_are_classes: bool,
        context: &Context,
    ) -> Result<()> {
        let mut targets = origin.open_dense(options, context)?;
        targets.align_rows_with(&self.values, context)?;
        self.preparation.targets = targets.encode_classes(numbers_are_classes, context)?;
        self.preparation.tasks = targets.names().to_vec();
        self.targets = Some(targets);
        Ok(())
    }

    /// The type of values (real, binary or counts) that the data checks assume. It is the
    /// estimator's `accepted` one, unless that is real and the estimator `has_column_families`, a
    /// distribution for each column. It is then inferred from the values.
    fn domain_for_checks(&self, accepted: Domain, has_column_families: bool) -> Domain {
        if accepted != Domain::Real || !has_column_families {
            return accepted;
        }
        self.data().map_or(Domain::Real, |data| data.domain())
    }

    /// Records how the values are to be rescaled, without changing them yet.
    ///
    /// If the `domain` is binary and all values are 1 or 2, with some 2, they will be read as 0 and
    /// 1, with a warning. With `standardize`, each column will be divided by its standard
    /// deviation.
    fn choose_rescaling(
        &mut self,
        domain: Domain,
        standardize: bool,
        context: &Context,
    ) -> Result<()> {
        if domain == Domain::Binary && is_coded_from_one(self.values.matrix()) {
            self.preparation.coded_from_one = true;
            self.values.warn("every value is 1 or 2, so 1 is read as 0 and 2 as 1", context);
        }
        if standardize {
            self.preparation.scales = Some(self.with_data(standard_deviations)?);
        }
        Ok(())
    }
}

/// The user's options for reading new rows, which must supply the columns `names`, with what was `recorded` at the fit.
///
/// It fails if the user gives ordinal levels that the model does not store.
fn options_for_new_rows(
    mut options: Options,
    recorded: &Preparation,
    names: &[String],
) -> Result<Options> {
    let levels = recorded.level_lists();
    if options.levels.iter().any(|given| !levels.contains(given)) {
        let problem = "new rows are encoded by the levels that the model stores";
        return Err(conflict(problem, &["levels"]));
    }
    options.levels = levels;
    options.expected = Some(Expected { names: names.to_vec(), named: recorded.named });
    options.known_id.clone_from(&recorded.id);
    options.absent = options.absent.or(recorded.absent);
    if options.features.is_empty() {
        options.features.clone_from(&recorded.feature_types);
    }
    Ok(options)
}

/// The kind of values that an estimator models, from which the reader infers what a long table's unlisted cells are.
fn fitted_as(domain: Domain, roles: &Roles) -> FittedAs {
    if roles.by_column.as_deref() == Some("auto") {
        return FittedAs::Any;
    }
    match domain {
        Domain::Counts => FittedAs::Counts,
        Domain::Binary => FittedAs::Binary,
        _ => FittedAs::Measurements,
    }
}

/// Finds the column `name`, ignoring case if need be, and returns its own spelling and its position.
///
/// The message for an absent column says that it was to hold `contents`.
fn find_column(values: &Frame<'_>, name: &str, contents: &str) -> Result<(String, usize)> {
    let names = values.names();
    let exact = names.iter().position(|known| known == name);
    match exact.or_else(|| names.iter().position(|known| known.eq_ignore_ascii_case(name))) {
        Some(_) if names.len() == 1 => {
            Err(values.error(format!("it has {} and no other column", quoted(name))))
        }
        Some(position) => Ok((names[position].clone(), position)),
        None => Err(values.error(format!(
            "{contents} come from a column of numbers, and {} is not among {}",
            quoted(name),
            listed(names)
        ))),
    }
}

fn is_one_two_or_missing(y: f64) -> bool {
    y == 1.0 || y == 2.0 || y.is_nan()
}

/// Whether every observed value is 1 or 2, and some are 2.
fn is_coded_from_one(values: MatRef<'_, f64>) -> bool {
    let cells = || values.row_iter().flat_map(|row| row.iter().copied());
    cells().all(is_one_two_or_missing) && cells().any(|y| y == 2.0)
}
