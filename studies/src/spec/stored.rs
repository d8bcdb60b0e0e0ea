//! Rebuilds a study from the manifest of a run, so that it can be repeated.
//!
//! Every setting, parameter, size and replicate comes from the stored design, and none from this
//! release's defaults. The stored study file supplies only what a design does not hold: how outside
//! programs are called, and the rank to fit. A *cell* is one scenario at one point of its sweep, and
//! an *arm* is one estimator with its settings.

use std::cell::RefCell;
use std::path::{self, Path, PathBuf};

use latentkit_estimators::Settings;
use serde_json::Value;

use super::file::{EstimatorEntry, SampleSize, ScenarioEntry, StudyFile};
use super::filter::RowFilter;
use super::locate::StudyText;
use super::overrides::Overrides;
use super::resolved::{FIT_RANK, ResolvedStudy};
use super::resolver::{Resolver, Scenario};
use super::sweep::Point;
use crate::design::{Arm, Cell, Design, LINKED_PREFIX, value_at};
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::manifest::Manifest;
use crate::registry::Registry;
use crate::source_files::{SOURCE_FOLDER, STUDY_FILE, portable_text, portable_word};

/// The folder of an earlier run, with its manifest.
#[derive(Clone)]
pub(crate) struct StoredRun {
    pub folder: PathBuf,
    pub manifest: Manifest,
}

impl StoredRun {
    pub(crate) fn read(folder: &Path) -> Result<Self> {
        Ok(Self { folder: folder.to_owned(), manifest: Manifest::read(folder)? })
    }

    /// The stored study file. Its programs run among the folder's copies of them, or in the current
    /// folder if the run is from a release that kept none.
    pub(crate) fn source(&self) -> StudyText {
        let copies = self.folder.join(SOURCE_FOLDER);
        StudyText {
            text: portable_text(&self.manifest.source, &self.manifest.files),
            origin: format!("the {STUDY_FILE} of {}", self.folder.display()),
            folder: path::absolute(copies).ok().filter(|copies| copies.is_dir()),
        }
    }

    /// Builds the parts of the stored design, whose study file is `source`. The `overrides` may narrow
    /// or extend it, but not change its data.
    pub(crate) fn resolve(
        &self,
        source: &StudyText,
        registry: &Registry,
        overrides: &Overrides,
    ) -> Result<ResolvedStudy> {
        for (name, is_set) in [("quick", overrides.quick), ("seed", overrides.seed.is_some())] {
            if is_set {
                let fault = format!(
                    "a folder can be repeated only with the options that it was run with; \
                        to change them, run its {SOURCE_FOLDER}/{STUDY_FILE}"
                );
                return Err(StudyError::invalid_override(name, fault));
            }
        }
        self.require_linked_code(registry)?;
        let stored = &self.manifest.design;
        let written = StudyFile::parse(source)?;
        // This copy gets the estimators of each cell in turn, with every setting written out.
        let mut file = StudyFile::parse(source)?;
        let mut fingerprints = RefCell::default();
        let mut cells = Vec::new();
        let mut parts = Vec::new();
        for old in &stored.cells {
            let entries =
                old.estimators.iter().map(|arm| self.estimator_entry(arm, &written.estimator));
            file.estimator = entries.collect::<Result<_>>()?;
            let (index, own) = self.scenario_entry(old, &written)?;
            let scenario = Scenario {
                index: &index.to_string(),
                own: &own,
                common: &ScenarioEntry::default(),
            };
            let resolver = Resolver { file: &file, source, registry, overrides, fingerprints };
            let (cell, cell_parts) = resolver.resolve_cell(scenario, &Point::new())?;
            fingerprints = resolver.fingerprints;
            cells.push(in_place_of(old, cell, overrides));
            parts.push(cell_parts);
        }

        let resolver = Resolver { file: &written, source, registry, overrides, fingerprints };
        let reference = stored.reference.as_ref().map(|arm| {
            let entry = self.estimator_entry(arm, written.reference.as_slice())?;
            resolver.resolve_arm(&entry, &["reference"], None, &Point::new())
        });
        let (reference_arm, reference) = reference.transpose()?.unzip();
        let metrics = stored.metrics.iter().map(|metric| resolver.resolve_metric(&metric.name));
        let metrics = metrics.collect::<Result<Vec<_>>>()?;
        let mut study = ResolvedStudy {
            files: resolver.named_files(&cells)?,
            design: Design {
                cells,
                reference: reference_arm,
                metrics: metrics.iter().map(|metric| metric.info.clone()).collect(),
                keeps_estimates: stored.keeps_estimates || overrides.keep_estimates,
                ..stored.clone()
            },
            parts,
            reference,
            needs_held_out: metrics.iter().any(|metric| metric.needs_held_out),
            metrics: metrics.into_iter().map(|metric| metric.part).collect(),
            precision_target: None,
            has_theory: written.theory.unwrap_or(true),
        };
        RowFilter(&overrides.only)
            .apply(&mut study)
            .map_err(|cause| StudyError::invalid_override("only", cause))?;
        Ok(study)
    }

    /// Refuses a design that has a part in Python or in another crate, unless `registry` has it too.
    fn require_linked_code(&self, registry: &Registry) -> Result<()> {
        let design = &self.manifest.design;
        let arms = design.cells.iter().flat_map(|cell| &cell.estimators).chain(&design.reference);
        let mut parts = design.metric_versions();
        parts.extend(arms.map(|arm| (&arm.name, &arm.fingerprint)));
        parts.extend(design.cells.iter().map(|cell| (&cell.model, &cell.fingerprint)));
        let is_missing = |(name, fingerprint): &(&String, &String)| {
            fingerprint.starts_with(LINKED_PREFIX) && !registry.has_added(name)
        };
        let Some((name, _)) = parts.into_iter().find(is_missing) else { return Ok(()) };
        let fault = format!(
            "was run with `{name}`, which is code in Python or Rust, so only the program that defines it \
             can repeat the run. In Python, call the study's `repeat` with this folder"
        );
        Err(StudyError::about_path(StudyErrorKind::UnusablePart, &self.folder, &fault))
    }

    /// The entry among those `written` that made `arm`, with the arm's settings and without a sweep.
    fn estimator_entry(&self, arm: &Arm, written: &[EstimatorEntry]) -> Result<EstimatorEntry> {
        let entry = written.iter().find(|entry| entry.id() == arm.id);
        let entry = entry.ok_or_else(|| self.lacks(&arm.id))?.clone();
        Ok(EstimatorEntry {
            settings: Settings::of(&self.portable(&arm.settings)),
            sweep: None,
            ..entry
        })
    }

    /// The index of the scenario of `cell` in the `written` file, and an entry for that cell alone.
    fn scenario_entry(&self, cell: &Cell, written: &StudyFile) -> Result<(usize, ScenarioEntry)> {
        let is_own = |entry: &ScenarioEntry| entry.name.as_ref() == Some(&cell.scenario);
        let index = written.scenario.iter().position(is_own);
        let index = index.ok_or_else(|| self.lacks(&cell.scenario))?;
        let scenario =
            Scenario { index: "", own: &written.scenario[index], common: &written.common };
        let is_program = !cell.command.is_empty();
        let swept_rank = value_at(&cell.point, FIT_RANK).and_then(|rank| rank.parse().ok());
        let entry = ScenarioEntry {
            name: Some(cell.scenario.clone()),
            model: (!is_program).then(|| cell.model.clone()),
            command: scenario.inherited(|entry| entry.command.clone()).filter(|_| is_program),
            timeout: scenario.inherited(|entry| entry.timeout),
            fit_rank: swept_rank.or(scenario.inherited(|entry| entry.fit_rank)),
            sizes: Some(cell.sizes.iter().copied().map(SampleSize).collect()),
            per_n: Some(cell.per_n.clone()),
            parameters: self.portable(&cell.parameters),
            ..ScenarioEntry::default()
        };
        Ok((index, entry))
    }

    /// The stored `values`, in which each path refers to the folder's copy of its file.
    fn portable(&self, values: &Settings) -> Point {
        let portable = |name: &str| match values.value(name).unwrap_or_default() {
            Value::String(word) => portable_word(&word, false, &self.manifest.files).into(),
            other => other,
        };
        values.names().map(|name| (name.to_owned(), portable(name))).collect()
    }

    /// The error for a part of the design that the stored study file does not have.
    fn lacks(&self, name: &str) -> StudyError {
        let fault = format!("has a damaged manifest, whose study file lacks `{name}`");
        StudyError::about_path(StudyErrorKind::Unreadable, &self.folder, &fault)
    }
}

/// Gives a newly built `cell` the place that the `old` one has in its study: its sweep point, from which
/// the seeds derive, and its replicates unless the `overrides` set them.
fn in_place_of(old: &Cell, mut cell: Cell, overrides: &Overrides) -> Cell {
    cell.point.clone_from(&old.point);
    cell.swept.clone_from(&old.swept);
    cell.ignored_parameters.clone_from(&old.ignored_parameters);
    if overrides.replicates.is_none() {
        cell.replicates.clone_from(&old.replicates);
    }
    for (arm, old) in cell.estimators.iter_mut().zip(&old.estimators) {
        arm.point.clone_from(&old.point);
        arm.swept.clone_from(&old.swept);
        arm.expected = old.expected;
    }
    cell
}
