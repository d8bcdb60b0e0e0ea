//! The tables of a fit, and the user's choices on how to prepare them.

use std::path::{Path, PathBuf};

use latentkit_estimators::{Accepts, Context, Notice, Result, Sparse, memory};

use super::counts::Counts;
use super::frame::Frame;
use crate::table::{Options, file_and_sheet, sheet_name};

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
    /// Reads the table, and keeps the columns that `options` expects. It may be dense or sparse.
    fn open(self, options: &Options, context: &Context) -> Result<Frame<'a>> {
        match self {
            Self::File(path) => Frame::read(path, options, context),
            Self::Frame(mut frame) => {
                if let Some(expected) = &options.expected {
                    frame.select_columns(expected)?;
                }
                Ok(*frame)
            }
        }
    }

    /// Opens weights or targets, which are always dense.
    pub(super) fn open_dense(self, options: &Options, context: &Context) -> Result<Frame<'a>> {
        let mut frame = self.open(options, context)?;
        frame.densify()?;
        Ok(frame)
    }

    /// Opens the observations of an estimator that `accepts` such input. A sparse table is made dense if
    /// that is faster. Unless it `may_be_sparse` it is made dense anyway, with a note on the memory that
    /// this takes.
    pub(super) fn open_values(
        self,
        accepts: Accepts,
        may_be_sparse: bool,
        options: &Options,
        context: &Context,
    ) -> Result<Frame<'a>> {
        let mut frame = self.open(options, context)?;
        // Second moments need only products with the table, for which a small one may stay sparse too.
        let needs_only_products = may_be_sparse && accepts.covariance;
        if !(needs_only_products && frame.sparse().is_some_and(Sparse::has_cheap_products)) {
            frame.densify_if_faster();
        }
        if frame.sparse().is_some() && !may_be_sparse {
            frame.densify()?;
            let (n, d) = frame.shape();
            let size = memory::bytes_text(frame.bytes());
            context.notify(Notice::Note(&format!(
                "{}: this fit needs a dense table, so all {n} × {d} cells are written out ({size})",
                frame.name
            )));
        }
        Ok(frame)
    }
}

/// The labels of a supervised fit.
#[derive(Clone)]
pub(super) struct Targets<'a> {
    pub origin: Origin<'a>,
    /// The columns of a file to use. If there are none, all are used.
    pub columns: Vec<String>,
}

/// The tables to fit or to score, and what to do to them first. See [`FitRequest`](crate::FitRequest) for an example.
#[derive(Clone)]
pub struct Source<'a> {
    pub(super) values: Origin<'a>,
    pub(super) options: Options,
    pub(super) weights: Option<Origin<'a>>,
    pub(super) targets: Option<Targets<'a>>,
    pub(super) classes: bool,
    pub(super) frequencies: Option<String>,
    pub(super) drop_incomplete: bool,
    pub(super) strict_missing: bool,
    pub(super) as_is: bool,
    pub(super) standardize: bool,
    pub(super) covariance: bool,
    pub(super) counts: Counts,
}

impl<'a> Source<'a> {
    /// Takes the observations from a path or a [`Frame`].
    pub fn new(values: impl Into<Origin<'a>>) -> Self {
        Self {
            values: values.into(),
            options: Options::default(),
            weights: None,
            targets: None,
            classes: false,
            frequencies: None,
            drop_incomplete: false,
            strict_missing: false,
            as_is: false,
            standardize: false,
            covariance: false,
            counts: Counts::default(),
        }
    }

    /// Says how the files are read. Whatever is left unset is guessed.
    #[must_use]
    pub fn reading(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Adds cell weights, of the data's shape.
    #[must_use]
    pub fn with_weights(self, weights: impl Into<Origin<'a>>) -> Self {
        Self { weights: Some(weights.into()), ..self }
    }

    /// Adds the targets that a supervised estimator predicts. Of a file, only these `columns` are
    /// used, if any are given.
    #[must_use]
    pub fn with_targets(self, targets: impl Into<Origin<'a>>, columns: &[String]) -> Self {
        let targets = Targets { origin: targets.into(), columns: columns.to_vec() };
        Self { targets: Some(targets), ..self }
    }

    /// Treats the values of the targets as class labels, even if they are numbers.
    #[must_use]
    pub fn classes(self, classes: bool) -> Self {
        Self { classes, ..self }
    }

    /// Uses this `column` as frequency weights: each row counts that many times. The column is not fitted.
    #[must_use]
    pub fn with_frequencies(self, column: &str) -> Self {
        Self { frequencies: Some(column.to_owned()), ..self }
    }

    /// Leaves out the rows that have a missing cell. Their scores are NaN.
    #[must_use]
    pub fn drop_incomplete(self, drop_incomplete: bool) -> Self {
        Self { drop_incomplete, ..self }
    }

    /// Refuses new rows with a missing cell if the model's estimator could not have fitted them.
    ///
    /// Otherwise a model scores what it can, and leaves the other rows as NaN.
    #[must_use]
    pub fn strict_missing(self, strict_missing: bool) -> Self {
        Self { strict_missing, ..self }
    }

    /// Accepts values that look like a mistake, such as a missing-value code, and would otherwise be refused.
    #[must_use]
    pub fn as_is(self, as_is: bool) -> Self {
        Self { as_is, ..self }
    }

    /// Divides each column by its standard deviation.
    #[must_use]
    pub fn standardize(self, standardize: bool) -> Self {
        Self { standardize, ..self }
    }

    /// Scales the rows, takes logarithms or selects columns first. A model repeats that on new rows.
    #[must_use]
    pub fn counts(self, counts: Counts) -> Self {
        Self { counts, ..self }
    }

    /// Treats the table as a covariance or correlation matrix.
    #[must_use]
    pub fn covariance(self, covariance: bool) -> Self {
        Self { covariance, ..self }
    }

    /// The columns that were named as targets, if the targets are in the same file and sheet as the data.
    /// The list may be empty. A sheet that is not named counts as the same sheet.
    pub(super) fn target_columns_in_data(&self) -> Option<&[String]> {
        let targets = self.targets.as_ref()?;
        let (Origin::File(data_path), Origin::File(targets_path)) = (&self.values, &targets.origin)
        else {
            return None;
        };
        let (data_file, data_sheet) = file_and_sheet(data_path);
        let (targets_file, targets_sheet) = file_and_sheet(targets_path);
        let is_same_sheet = match (data_sheet.or(self.options.sheet.as_deref()), targets_sheet) {
            (Some(own), Some(other)) => sheet_name(data_file, own) == sheet_name(data_file, other),
            _ => true,
        };
        let is_same_file = data_file.canonicalize().ok()? == targets_file.canonicalize().ok()?;
        (is_same_sheet && is_same_file).then_some(&targets.columns)
    }
}
