//! Reads the files of a fit and prepares them, or prepares new rows in the way that a model records.

use std::path::Path;

use super::{DataFile, File, Inputs, TargetFile, able};
use crate::cli::failure::{Failure, Outcome};
use crate::model_file::Preparation;
use crate::table::{Expected, Options, Sheet, counted, listed, quoted};
use crate::{Accepts, Catalogue, Domain, Estimator, Offset, standard_deviations};

/// What the user asks to have fitted.
pub(crate) struct Request<'a> {
    pub data: &'a DataFile,
    pub targets: &'a TargetFile,
    pub standardize: bool,
    pub covariance: bool,
}

impl Request<'_> {
    /// Refuses what `estimator` cannot take before any file is read, and names those that can.
    fn check(&self, estimator: &dyn Estimator, estimators: &Catalogue) -> Outcome {
        let (name, accepts) = (estimator.name(), estimator.accepts());
        let require =
            |given: bool, flag: &str, takes: fn(Accepts) -> bool| match given && !takes(accepts) {
                true => Err(Failure::Input(format!(
                    "`{name}` does not take {flag}; these do: {}",
                    able(estimators, takes)
                ))),
                false => Ok(()),
            };
        require(self.data.weights.is_some(), "--weights", |accepts| accepts.weights)?;
        require(self.targets.path.is_some(), "--targets", |accepts| accepts.targets)?;
        require(self.covariance, "--covariance", |accepts| accepts.covariance)?;
        require(self.standardize, "--standardize", |accepts| accepts.domain == Domain::Real)?;
        if accepts.targets && self.targets.path.is_none() {
            return Err(Failure::Input(format!(
                "`{name}` is supervised; give its labels with --targets FILE"
            )));
        }
        if self.targets_are_in_data() && self.targets.columns.is_empty() {
            let message = "the targets are in the data's own file; name them with --target-columns";
            return Err(Failure::Input(message.to_owned()));
        }
        Ok(())
    }

    fn targets_are_in_data(&self) -> bool {
        let real = |path: &Path| path.canonicalize().ok();
        let targets = self.targets.path.as_deref().and_then(real);
        targets.is_some() && targets == real(&self.data.path)
    }

    pub(crate) fn read(
        &self,
        estimator: &dyn Estimator,
        estimators: &Catalogue,
    ) -> Outcome<Inputs> {
        self.check(estimator, estimators)?;
        let mut options = self.data.options();
        let offset = match estimator.settings().get("offset").map(Offset::from) {
            Some(Offset::Column(name)) => Some(name),
            _ => None,
        };
        options.columns.extend(offset.clone().filter(|_| !options.columns.is_empty()));
        if self.targets_are_in_data() {
            options.drop.extend(self.targets.columns.iter().cloned());
        }
        let mut values = File::read(&self.data.path, &options)?;
        if self.covariance {
            complete_covariance(&mut values.sheet);
        }
        let offset = offset.map(|name| find_offset(&values, &name)).transpose()?;

        let mut inputs = Inputs::with_weights(values, offset, self.data)?;
        inputs.preparation.covariance = self.covariance;
        if let Some(path) = &self.targets.path {
            let options = Options {
                columns: self.targets.columns.clone(),
                skip: options.skip.filter(|_| self.targets_are_in_data()),
                encode_classes: true,
                ..inputs.companion_options(self.data)
            };
            let mut targets = File::read(path, &options)?;
            targets.follow(&inputs.values)?;
            inputs.preparation.tasks = targets.sheet.names.clone();
            inputs.targets = Some(targets);
        }
        if !self.covariance {
            inputs.leave_out_rows(self.data.drop_incomplete, estimator.accepts())?;
        }
        if estimator.accepts().domain == Domain::Binary && is_coded_from_one(&inputs.values.sheet) {
            inputs.preparation.coded_from_one = true;
            inputs.values.caution("every value is 1 or 2, so 1 is read as 0 and 2 as 1");
        }
        if self.standardize {
            let scales = inputs.data().and_then(|data| standard_deviations(&data));
            inputs.preparation.scales = Some(scales.map_err(|error| inputs.failure(&error))?);
        }
        inputs.recode();
        Ok(inputs)
    }
}

impl Inputs {
    /// New rows, prepared as `fitted` records for an estimator that `accepts` this.
    pub(crate) fn like(fitted: &Preparation, accepts: Accepts, data: &DataFile) -> Outcome<Self> {
        if data.weights.is_some() && !accepts.weights {
            return Err(Failure::Input(
                "this model's estimator does not take --weights".to_owned(),
            ));
        }
        let mut names = fitted.variables.clone();
        fitted.offset.iter().for_each(|(name, place)| names.insert(*place, name.clone()));
        let expected = Some(Expected { names, named: fitted.named, may_be_renamed: false });
        let options = Options { expected, known_id: fitted.id.clone(), ..data.options() };
        let values = File::read(&data.path, &options)?;

        let mut inputs = Self::with_weights(values, fitted.offset.clone(), data)?;
        inputs.preparation = Preparation { covariance: false, ..fitted.clone() };
        inputs.leave_out_rows(data.drop_incomplete, accepts)?;
        let (file, d) = (&inputs.values, inputs.values.sheet.columns());
        let stray = || file.sheet.values.iter().position(|&y| !is_one_or_two(y));
        if let Some(at) = fitted.coded_from_one.then(stray).flatten() {
            return Err(file.refusal(format!(
                "{}, {}: the model was fitted to answers coded 1 and 2, and this is {}",
                file.place(at / d),
                file.column(at % d),
                file.sheet.values[at]
            )));
        }
        inputs.recode();
        Ok(inputs)
    }

    /// Takes the `offset` column out of `values`, and reads the weights of the rest.
    fn with_weights(
        mut values: File,
        offset: Option<(String, usize)>,
        data: &DataFile,
    ) -> Outcome<Self> {
        let sheet = &mut values.sheet;
        let offsets = offset.as_ref().map(|&(_, place)| {
            let offsets = sheet.column(place).collect();
            sheet.keep_columns(&(0..sheet.columns()).filter(|&j| j != place).collect::<Vec<_>>());
            offsets
        });
        let preparation = Preparation {
            variables: sheet.names.clone(),
            named: sheet.named,
            id: sheet.id_name.clone(),
            offset,
            ..Preparation::default()
        };
        let mut inputs = Self { values, weights: None, targets: None, offsets, preparation };
        if let Some(path) = &data.weights {
            let (names, named) = (inputs.preparation.variables.clone(), inputs.preparation.named);
            let expected = Some(Expected { names, named, may_be_renamed: true });
            let mut weights =
                File::read(path, &Options { expected, ..inputs.companion_options(data) })?;
            weights.follow(&inputs.values)?;
            inputs.weights = Some(weights);
        }
        Ok(inputs)
    }

    fn companion_options(&self, data: &DataFile) -> Options {
        Options { known_id: self.preparation.id.clone(), ..data.dialect.options() }
    }

    /// Leaves out the `incomplete` rows if asked, and otherwise the empty ones that cannot be fitted.
    fn leave_out_rows(&mut self, incomplete: bool, accepts: Accepts) -> Outcome {
        if accepts.missing && !incomplete {
            return Ok(());
        }
        let has_gap = |file: &File, i: usize| file.sheet.row(i).iter().any(|y| y.is_nan());
        let is_kept = |&i: &usize| match incomplete {
            true => !has_gap(&self.values, i) && !self.targets.iter().any(|file| has_gap(file, i)),
            false => self.values.sheet.row(i).iter().any(|y| !y.is_nan()),
        };
        let (kept, left): (Vec<usize>, Vec<usize>) = (0..self.values.sheet.rows).partition(is_kept);
        if left.is_empty() {
            return Ok(());
        }
        let cause = if incomplete { "a missing cell" } else { "no values" };
        if kept.is_empty() {
            return Err(self.values.refusal(format!("every row has {cause}, so none is left")));
        }
        let places: Vec<String> = left.iter().take(8).map(|&i| self.values.place(i)).collect();
        let more = if left.len() > places.len() { ", …" } else { "" };
        let (count, places) = (counted(left.len(), "row"), places.join(", "));
        self.values
            .caution(&format!("{count} with {cause} left out and not scored ({places}{more})"));
        let files =
            [&mut self.values].into_iter().chain(&mut self.weights).chain(&mut self.targets);
        files.for_each(|file| file.take_rows(&kept));
        self.offsets = self.offsets.take().map(|all| kept.iter().map(|&i| all[i]).collect());
        Ok(())
    }

    /// Applies the coding and the scales of the preparation.
    fn recode(&mut self) {
        let Preparation { scales, coded_from_one, covariance, .. } = &self.preparation;
        let values = &mut self.values.sheet.values;
        if *coded_from_one {
            values.iter_mut().for_each(|y| *y -= 1.0);
        }
        let Some(scales) = scales else { return };
        for (i, row) in values.chunks_exact_mut(scales.len()).enumerate() {
            let of_row = if *covariance { scales[i] } else { 1.0 };
            row.iter_mut().zip(scales).for_each(|(y, scale)| *y /= scale * of_row);
        }
    }
}

fn find_offset(values: &File, name: &str) -> Outcome<(String, usize)> {
    let names = &values.sheet.names;
    let found = names.iter().position(|known| known == name);
    match found.or_else(|| names.iter().position(|known| known.eq_ignore_ascii_case(name))) {
        Some(_) if names.len() == 1 => Err(values.refusal("it has offsets and no other column")),
        Some(place) => Ok((names[place].clone(), place)),
        None => Err(values.refusal(format!(
            "`offset` is `none`, `row-totals` or a column of numbers, and {} is not among {}",
            quoted(name),
            listed(names)
        ))),
    }
}

fn is_one_or_two(y: f64) -> bool {
    y == 1.0 || y == 2.0 || y.is_nan()
}

fn is_coded_from_one(sheet: &Sheet) -> bool {
    sheet.values.iter().all(|&y| is_one_or_two(y)) && sheet.values.contains(&2.0)
}

/// Mirrors a triangle into its blanks, and names the variables after the rows where there is no header.
fn complete_covariance(sheet: &mut Sheet) {
    let d = sheet.columns();
    if sheet.rows != d {
        return;
    }
    for (i, j) in (0..d).flat_map(|i| (0..d).map(move |j| (i, j))) {
        if sheet.values[i * d + j].is_nan() {
            sheet.values[i * d + j] = sheet.values[j * d + i];
        }
    }
    if let (Some(ids), false) = (&sheet.ids, sheet.named) {
        sheet.names = (0..d).map(|i| ids.get(i).to_owned()).collect();
        sheet.named = true;
    }
    sheet.id_name = None;
}
