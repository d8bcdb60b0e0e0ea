//! Checks a study file against the registry and writes out its design, before anything runs.

use std::cell::RefCell;
use std::collections::HashSet;

use latentkit_estimators::Settings;
use latentkit_estimators::words::unknown_name;

use super::file::StudyFile;
use super::locate::StudyText;
use super::overrides::Overrides;
use super::resolved::{Part, Resolved};
use super::resolver::{Resolver, Scenario};
use super::select;
use super::sweep::{self, MOST_POINTS, Point};
use crate::design::{Cell, Design};
use crate::error::{Result, StudyError};
use crate::figure_options::{Scale, on_one_line};
use crate::metrics::{Metric, MetricInfo, MetricKind};
use crate::outside::CommandSpec;
use crate::registry::Registry;

pub(crate) fn resolve(
    source: &StudyText,
    registry: &Registry,
    overrides: &Overrides,
) -> Result<Resolved> {
    let file = StudyFile::parse(source)?;
    let resolver =
        Resolver { file: &file, source, registry, overrides, fingerprints: RefCell::default() };
    resolver.check_header()?;
    let mut resolved = resolver.expand()?;
    select::keep(&mut resolved, &overrides.only)
        .map_err(|cause| StudyError::invalid_override("only", cause))?;
    if overrides.quick {
        // A column that the user filters on is theirs to choose from in full.
        let unfiltered = file
            .quick
            .only
            .iter()
            .filter(|(column, _)| overrides.only.iter().all(|(chosen, _)| chosen != *column));
        let only: Vec<_> = unfiltered
            .flat_map(|(column, values)| {
                values.iter().map(|value| (column.clone(), sweep::text(value)))
            })
            .collect();
        select::keep(&mut resolved, &only)
            .map_err(|cause| source.error(&["quick", "only"], &format!("--quick: {cause}")))?;
    }
    Ok(resolved)
}

impl<'a> Resolver<'a> {
    fn check_header(&self) -> Result<()> {
        let file = self.file;
        self.check_name(&["name"], &file.name, false)?;
        let ids = self.ids();
        for (index, entry) in file.estimator.iter().enumerate() {
            let position = index.to_string();
            self.check_name(
                &["estimator", &position, "id"],
                entry.id(),
                ids[..index].contains(&entry.id()),
            )?;
            self.swept_arms(entry, &["estimator", &position], None)?;
        }
        if let Some(id) = file.quick.settings.keys().find(|id| !ids.contains(&id.as_str())) {
            return Err(self
                .source
                .error(&["quick", "settings", id], &unknown_name("estimator", id, &ids)));
        }
        let (metrics, figure) = (self.metric_names(), &file.figure);
        let repeated = (1..metrics.len()).any(|index| metrics[..index].contains(&metrics[index]));
        let are_ends = |limits: Option<(f64, f64)>, scale| {
            limits.is_none_or(|(low, high)| {
                low < high
                    && high.is_finite()
                    && low > if scale == Some(Scale::Log) { 0.0 } else { f64::MIN }
            })
        };
        let is_scenario = |name: &String| {
            file.scenario.iter().any(|scenario| scenario.name.as_ref() == Some(name))
        };
        let mut drawn =
            figure.metrics.iter().chain(figure.curve.iter().flat_map(|curve| &curve.metric));
        let faults = [
            (file.estimator.is_empty(), "estimator", "a study needs an [[estimator]]"),
            (file.scenario.is_empty(), "scenario", "a study needs a [[scenario]]"),
            (metrics.is_empty() || repeated, "metrics", "list one or more metrics, each once"),
            (
                file.reference.as_ref().is_some_and(|entry| entry.sweep.is_some()),
                "reference",
                "the reference cannot be swept",
            ),
            (
                file.target_mcse.is_some_and(|target| !(target > 0.0 && target.is_finite())),
                "target_mcse",
                "`target_mcse` is a positive number",
            ),
            (
                drawn.any(|metric| !metrics.contains(&metric.as_str())),
                "figure",
                "the figure's metrics must be among the study's",
            ),
            (
                figure.legend.keys().any(|name| {
                    !ids.iter().any(|id| name == id || name.starts_with(&format!("{id}, ")))
                }),
                "figure",
                "the keys of `legend` must be ids of the study's estimators",
            ),
            (
                !figure.curve.iter().flat_map(|curve| &curve.scenario).all(is_scenario),
                "figure",
                "a curve's `scenario` must be one of the study's",
            ),
            (
                !are_ends(figure.x_limits, figure.x_scale)
                    || !are_ends(figure.y_limits, figure.y_scale),
                "figure",
                "limits are [low, high], and positive on a log axis",
            ),
        ];
        faults
            .iter()
            .find(|(found, ..)| *found)
            .map_or(Ok(()), |(_, key, fault)| Err(self.source.error(&[key], fault)))
    }

    /// Those listed, and then any other that the file defines.
    fn metric_names(&self) -> Vec<&'a str> {
        let mut names: Vec<&str> = self
            .file
            .metrics
            .as_ref()
            .map_or(vec!["subspace_error"], |names| names.iter().map(String::as_str).collect());
        let unlisted: Vec<&str> = self
            .file
            .metric
            .iter()
            .map(|entry| entry.name.as_str())
            .filter(|name| !names.contains(name))
            .collect();
        names.extend(unlisted);
        names
    }

    /// The metric `name`, and whether it needs held-out rows.
    fn metric(&self, name: &str) -> Result<(MetricInfo, Part<dyn Metric>, bool)> {
        let linked = self.registry.metrics().iter().find(|metric| metric.name() == name);
        if let Some((index, entry)) =
            self.file.metric.iter().enumerate().find(|(_, entry)| entry.name == name)
        {
            let path = ["metric", &index.to_string()];
            self.check_name(&path, name, linked.is_some())?;
            let spec = CommandSpec {
                wants_data: entry.data,
                ..self.command(name, &path, (&entry.command, entry.timeout), Settings::default())?
            };
            let info = MetricInfo {
                name: name.to_owned(),
                label: on_one_line(entry.label.as_deref().unwrap_or(name)),
                kind: MetricKind::Other,
                goal: entry.goal,
                range: (f64::MIN, f64::MAX),
                fingerprint: self.fingerprint(&spec),
            };
            return Ok((info, Part::Command(spec), entry.held_out));
        }
        let known: Vec<&str> = self
            .registry
            .metrics()
            .iter()
            .map(|metric| metric.name())
            .chain(self.file.metric.iter().map(|entry| &*entry.name))
            .collect();
        let metric = linked.ok_or_else(|| {
            self.source.error(&["metrics"], &unknown_name("metric", name, &known))
        })?;
        let fingerprint = self.registry.fingerprint(name, metric.revision());
        let info = match MetricInfo::built_in(name) {
            Some(info) if fingerprint.is_empty() => info,
            _ => MetricInfo::from_metric(&**metric, fingerprint),
        };
        if info.kind == MetricKind::AgainstReference && self.file.reference.is_none() {
            return Err(self
                .source
                .error(&["metrics"], &format!("`{name}` needs a [reference] estimator")));
        }
        Ok((info, Part::Linked(metric.clone()), metric.needs_held_out()))
    }

    /// Adds the estimators' swept settings to the `swept` columns, and fills in every cell's and estimator's values.
    fn fill_columns(&self, cells: &mut [Cell], swept: &mut Vec<String>) -> Result<()> {
        let of_models = swept.len();
        for (name, _) in cells.iter().flat_map(|cell| &cell.estimators).flat_map(|arm| &arm.point) {
            match swept.iter().position(|known| known == name) {
                Some(at) if at < of_models => return Err(self.source.error(&["estimator"], &format!("`{name}` is swept by a scenario and by an estimator, and can be only one column"))),
                Some(_) => {}
                None => swept.push(name.clone()),
            }
        }
        for cell in cells {
            cell.swept = swept_values(cell, &swept[..of_models]);
            cell.swept.resize(swept.len(), String::new());
            for arm in cell.estimators.iter_mut().filter(|arm| !arm.point.is_empty()) {
                let value = |(name, of_cell): (&String, &String)| {
                    arm.point
                        .iter()
                        .find(|own| own.0 == *name)
                        .map_or(of_cell, |own| &own.1)
                        .clone()
                };
                arm.swept = swept.iter().zip(&cell.swept).map(value).collect();
            }
        }
        Ok(())
    }

    /// A parameter is not idle where a sweep gives it an effect elsewhere in the scenario, or `[common]` in the study.
    fn excuse_idle(&self, cells: &mut [Cell]) {
        let used = |cell: &Cell| {
            cell.parameters
                .names()
                .filter(|name| !cell.inactive_parameters.iter().any(|unused| unused == name))
                .map(|name| (cell.scenario.clone(), name.to_owned()))
                .collect::<Vec<_>>()
        };
        let used: HashSet<(String, String)> = cells.iter().flat_map(used).collect();
        for cell in cells {
            let own =
                self.file.scenario.iter().find(|entry| entry.name.as_ref() == Some(&cell.scenario));
            cell.ignored_parameters.retain(|name| {
                let is_inherited = own.is_some_and(|own| !own.parameters.contains_key(name));
                cell.point.iter().any(|swept| swept.0 == *name)
                    || !used.iter().any(|(scenario, used)| {
                        used == name && (is_inherited || *scenario == cell.scenario)
                    })
            });
        }
    }

    fn expand(&self) -> Result<Resolved> {
        let file = self.file;
        let (mut cells, mut parts, mut swept) =
            (Vec::<Cell>::new(), Vec::new(), Vec::<String>::new());
        for (index, own) in file.scenario.iter().enumerate() {
            let scenario = Scenario { position: &index.to_string(), own, common: &file.common };
            let taken = file.scenario[..index].iter().any(|earlier| earlier.name == own.name);
            self.check_name(
                &["scenario", scenario.position, "name"],
                own.name.as_deref().unwrap_or_default(),
                taken,
            )?;
            self.check_ids(scenario)?;
            let refuse = |cause: &str| self.scenario_error(scenario, &["sweep"], cause);
            let points = sweep::points(scenario.get(|entry| entry.sweep.as_ref()))
                .map_err(|cause| refuse(&cause))?;
            if cells.len() + points.len() > MOST_POINTS {
                return Err(refuse(&format!(
                    "the study has {} points or more, and at most {MOST_POINTS} are allowed",
                    cells.len() + points.len()
                )));
            }
            let mut seen = HashSet::new();
            for point in &points {
                let (cell, live) = self.cell(scenario, point)?;
                if !seen.insert(cell.point.clone()) {
                    return Err(refuse(&format!("the sweep has `{}` twice", cell.label())));
                }
                for (name, value) in point {
                    self.check_name(
                        &["scenario", scenario.position, "sweep"],
                        &sweep::text(value),
                        false,
                    )?;
                    if !swept.contains(name) {
                        swept.push(name.clone());
                    }
                }
                cells.push(cell);
                parts.push(live);
            }
        }
        self.fill_columns(&mut cells, &mut swept)?;
        self.excuse_idle(&mut cells);
        // Joined grids can meet in one point, as `dim` and `rank` varied in turn do at their defaults.
        let mut seen = HashSet::new();
        let distinct = cells
            .into_iter()
            .zip(parts)
            .filter(|(cell, _)| seen.insert((cell.scenario.clone(), cell.swept.clone())));
        let (cells, parts) = distinct.unzip();
        let axes: Vec<&str> =
            ["n", "scenario"].into_iter().chain(swept.iter().map(String::as_str)).collect();
        if !file.figure.x.is_empty() && !axes.contains(&file.figure.x.as_str()) {
            return Err(self
                .source
                .error(&["figure", "x"], &unknown_name("axis", &file.figure.x, &axes)));
        }
        let (reference, fitter) = file
            .reference
            .as_ref()
            .map(|entry| self.arm(entry, &["reference"], None, &Point::new()))
            .transpose()?
            .unzip();
        let metrics = self
            .metric_names()
            .into_iter()
            .map(|name| self.metric(name))
            .collect::<Result<Vec<_>>>()?;
        let mut design = Design {
            name: file.name.clone(),
            title: file.title.clone().unwrap_or_else(|| file.name.clone()),
            claim: file.claim.split_whitespace().collect::<Vec<_>>().join(" "),
            seed: self.overrides.seed.unwrap_or(file.seed),
            metrics: metrics.iter().map(|metric| metric.0.clone()).collect(),
            estimands: file.estimands.clone(),
            keeps_estimates: self.overrides.keep_estimates,
            align: file.align,
            swept,
            estimators: self.ids().into_iter().map(str::to_owned).collect(),
            figure: file.figure.clone(),
            table: file.table.clone(),
            reference,
            cells,
        };
        design.flatten_labels();
        let is_open = !self.overrides.quick
            && self.overrides.replicates.is_none()
            && self.overrides.only.iter().all(|(column, _)| column != "replicate");
        let target = file
            .target_mcse
            .filter(|_| is_open)
            .map(|target| (target, file.max_replicates.unwrap_or(10_000)));
        let needs_held_out = metrics.iter().any(|metric| metric.2);
        Ok(Resolved {
            design,
            parts,
            reference: fitter,
            metrics: metrics.into_iter().map(|metric| metric.1).collect(),
            needs_held_out,
            target,
        })
    }

    fn check_ids(&self, scenario: Scenario<'_>) -> Result<()> {
        let ids = self.ids();
        for entry in [scenario.own, scenario.common] {
            let listed = entry.estimators.iter().flatten().map(|id| ("estimators", id));
            let mut named = listed
                .chain(entry.settings.keys().map(|id| ("settings", id)))
                .chain(entry.expected.keys().map(|id| ("expected", id)));
            if let Some((key, id)) = named.find(|(_, id)| !ids.contains(&id.as_str())) {
                let keys = if key == "estimators" { vec![key] } else { vec![key, id] };
                return Err(self.scenario_error(
                    scenario,
                    &keys,
                    &unknown_name("estimator", id, &ids),
                ));
            }
        }
        Ok(())
    }
}

/// The cell's entry in each swept column: what it sweeps, or else the value that it has throughout.
fn swept_values(cell: &Cell, columns: &[String]) -> Vec<String> {
    let parameters = serde_json::to_value(&cell.parameters).unwrap_or_default();
    let value = |column: &String| match cell.point.iter().find(|(name, _)| name == column) {
        Some((_, value)) => value.clone(),
        None if column == "fit_rank" => cell.rank.to_string(),
        None => parameters.get(column).map(sweep::text).unwrap_or_default(),
    };
    columns.iter().map(value).collect()
}
