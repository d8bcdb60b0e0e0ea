//! Checks a study file against the registry and writes out its design, before anything runs.
//!
//! A *sweep* is a grid of parameter values, and a *point* is one combination of them. A *cell* is
//! one scenario at one point, and an *arm* is one estimator with its settings. Each swept name is a
//! *column* of the results.

use std::cell::RefCell;
use std::collections::HashSet;

use super::file::StudyFile;
use super::filter::RowFilter;
use super::locate::StudyText;
use super::overrides::Overrides;
use super::resolved::{CellParts, FIT_RANK, PrecisionTarget, ResolvedStudy};
use super::resolver::{Resolver, Scenario};
use super::sweep::{self, MAX_POINTS, Point, canonical_text};
use crate::design::{Cell, Design, value_at};
use crate::error::{Result, StudyError};
use crate::registry::Registry;

/// The most replicates that `target_mcse` may ask for, unless the file says otherwise.
const DEFAULT_MAX_REPLICATES: usize = 10_000;

/// Parses and checks the study in `source`, expands its sweeps, and applies `overrides`.
pub(crate) fn resolve(
    source: &StudyText,
    registry: &Registry,
    overrides: &Overrides,
) -> Result<ResolvedStudy> {
    let file = StudyFile::parse(source)?;
    let resolver =
        Resolver { file: &file, source, registry, overrides, fingerprints: RefCell::default() };
    resolver.check_top_level()?;
    let mut study = resolver.full_study()?;
    RowFilter(&overrides.only)
        .apply(&mut study)
        .map_err(|cause| StudyError::invalid_override("only", cause))?;
    if overrides.quick {
        let mut only = Vec::new();
        // The user's own filter on a column replaces the quick version's.
        for (column, values) in
            file.quick.only.iter().filter(|(column, _)| !overrides.filters_on(column))
        {
            only.extend(values.iter().map(|value| (column.clone(), canonical_text(value))));
        }
        RowFilter(&only).apply(&mut study).map_err(|cause| {
            source.error(&["quick", "only"], &format!("in the quick version, {cause}"))
        })?;
    }
    Ok(study)
}

/// The cells of a design with their parts, and the names of its swept columns.
#[derive(Default)]
struct Grid {
    cells: Vec<Cell>,
    parts: Vec<CellParts>,
    swept: Vec<String>,
}

impl Resolver<'_> {
    /// The study before any filter is applied.
    fn full_study(&self) -> Result<ResolvedStudy> {
        let file = self.file;
        let Grid { cells, parts, swept } = self.expand_scenarios()?;
        self.check_figure(&swept)?;
        let reference = file
            .reference
            .as_ref()
            .map(|entry| self.resolve_arm(entry, &["reference"], None, &Point::new()));
        let (reference_arm, reference) = reference.transpose()?.unzip();
        let metrics = self.metric_names().into_iter().map(|name| self.resolve_metric(name));
        let metrics = metrics.collect::<Result<Vec<_>>>()?;
        let mut design = Design {
            name: file.name.clone(),
            title: file.title.clone().unwrap_or_else(|| file.name.clone()),
            claim: file.claim.split_whitespace().collect::<Vec<_>>().join(" "),
            seed: self.overrides.seed.unwrap_or(file.seed),
            metrics: metrics.iter().map(|metric| metric.info.clone()).collect(),
            swept,
            estimators: self.estimator_ids().into_iter().map(str::to_owned).collect(),
            figure: file.figure.clone(),
            table: file.table.clone(),
            reference: reference_arm,
            cells,
            estimands: file.estimands.clone(),
            keeps_estimates: self.overrides.keep_estimates,
            align: file.align,
        };
        design.flatten_labels();
        Ok(ResolvedStudy {
            files: self.named_files(&design.cells)?,
            design,
            parts,
            reference,
            needs_held_out: metrics.iter().any(|metric| metric.needs_held_out),
            metrics: metrics.into_iter().map(|metric| metric.part).collect(),
            has_theory: file.theory.unwrap_or(true),
            precision_target: self.precision_target(),
        })
    }

    /// The file's `target_mcse` with its limit on the replicates. It is `None` in a quick run, and
    /// if an override sets or filters the replicates.
    fn precision_target(&self) -> Option<PrecisionTarget> {
        let overrides = self.overrides;
        if overrides.quick || overrides.replicates.is_some() || overrides.filters_on("replicate") {
            return None;
        }
        Some(PrecisionTarget {
            mcse: self.file.target_mcse?,
            max_replicates: self.file.max_replicates.unwrap_or(DEFAULT_MAX_REPLICATES),
        })
    }

    /// A cell for each scenario at each distinct point of its sweep.
    fn expand_scenarios(&self) -> Result<Grid> {
        let file = self.file;
        let mut grid = Grid::default();
        for (index, own) in file.scenario.iter().enumerate() {
            let is_duplicate =
                file.scenario[..index].iter().any(|earlier| earlier.name == own.name);
            let scenario = Scenario { index: &index.to_string(), own, common: &file.common };
            self.check_name(&["scenario", scenario.index, "name"], scenario.name(), is_duplicate)?;
            self.check_estimator_references(scenario)?;
            self.add_cells(scenario, &mut grid)?;
        }
        self.fill_swept_columns(&mut grid)?;
        self.unmark_parameters_active_elsewhere(&mut grid.cells);

        // The grids of a sweep can share a point, as `dim` and `rank` varied in turn do at their defaults.
        let mut seen = HashSet::new();
        let cells = grid.cells.into_iter().zip(grid.parts);
        (grid.cells, grid.parts) = cells
            .filter(|(cell, _)| seen.insert((cell.scenario.clone(), cell.swept.clone())))
            .unzip();
        Ok(grid)
    }

    /// Adds to `grid` a cell for each point of the sweep of `scenario`, and a column for each
    /// parameter that it sweeps.
    fn add_cells(&self, scenario: Scenario<'_>, grid: &mut Grid) -> Result<()> {
        let sweep_error = |cause: String| self.scenario_error(scenario, &["sweep"], &cause);
        let points =
            sweep::points(scenario.inherited(|entry| entry.sweep.as_ref())).map_err(sweep_error)?;
        let total = grid.cells.len() + points.len();
        if total > MAX_POINTS {
            return Err(sweep_error(format!(
                "the study has {total} points or more, and at most {MAX_POINTS} are allowed"
            )));
        }
        let mut seen = HashSet::new();
        for point in &points {
            let (cell, parts) = self.resolve_cell(scenario, point)?;
            if !seen.insert(cell.point.clone()) {
                return Err(sweep_error(format!("the sweep has `{}` twice", cell.label())));
            }
            for (name, value) in sweep::to_pairs(point) {
                self.check_name(&["scenario", scenario.index, "sweep"], &value, false)?;
                if !grid.swept.contains(&name) {
                    grid.swept.push(name);
                }
            }
            grid.cells.push(cell);
            grid.parts.push(parts);
        }
        Ok(())
    }

    /// Adds a column for each setting that an estimator sweeps, and gives every cell and arm its values in all columns.
    fn fill_swept_columns(&self, Grid { cells, swept, .. }: &mut Grid) -> Result<()> {
        let parameters = swept.clone();
        for (name, _) in cells.iter().flat_map(|cell| &cell.estimators).flat_map(|arm| &arm.point) {
            if parameters.contains(name) {
                let fault = format!(
                    "`{name}` is swept by a scenario and by an estimator, but the results \
                        can have only one column of that name"
                );
                return Err(self.source.error(&["estimator"], &fault));
            } else if !swept.contains(name) {
                swept.push(name.clone());
            }
        }
        for cell in cells {
            cell.swept = parameters.iter().map(|name| parameter_text(cell, name)).collect();
            cell.swept.resize(swept.len(), String::new());
            for arm in cell.estimators.iter_mut().filter(|arm| !arm.point.is_empty()) {
                let columns = swept.iter().zip(&cell.swept);
                arm.swept = columns
                    .map(|(name, fallback)| value_at(&arm.point, name).unwrap_or(fallback).clone())
                    .collect();
            }
        }
        Ok(())
    }

    /// Removes a parameter from a cell's `ignored_parameters`, which get a warning, if it is not
    /// swept and has an effect in another cell that shares its value. That is a cell of the same
    /// scenario, or any cell if the value comes from `[common]`.
    fn unmark_parameters_active_elsewhere(&self, cells: &mut [Cell]) {
        let mut active: HashSet<(String, String)> = HashSet::new();
        for cell in cells.iter() {
            let names = cell.parameters.names().map(str::to_owned);
            let names = names.filter(|name| !cell.inactive_parameters.contains(name));
            active.extend(names.map(|name| (cell.scenario.clone(), name)));
        }
        for cell in cells {
            let entry =
                self.file.scenario.iter().find(|entry| entry.name.as_ref() == Some(&cell.scenario));
            cell.ignored_parameters.retain(|name| {
                let is_swept = value_at(&cell.point, name).is_some();
                let is_common = entry.is_some_and(|entry| !entry.parameters.contains_key(name));
                let is_active_elsewhere = active.iter().any(|(scenario, parameter)| {
                    parameter == name && (is_common || *scenario == cell.scenario)
                });
                is_swept || !is_active_elsewhere
            });
        }
    }
}

/// The value of the parameter `name` in `cell`, whether the cell sweeps it or not. It is blank if there is none.
fn parameter_text(cell: &Cell, name: &str) -> String {
    match value_at(&cell.point, name) {
        Some(value) => value.clone(),
        None if name == FIT_RANK => cell.rank.to_string(),
        None => cell.parameters.value(name).as_ref().map(canonical_text).unwrap_or_default(),
    }
}
