//! Resolves the metrics that a study file lists or defines.

use latentkit_estimators::Settings;
use latentkit_estimators::words::unknown_name;

use super::file::MetricEntry;
use super::resolved::Part;
use super::resolver::Resolver;
use crate::error::Result;
use crate::figure_options::on_one_line;
use crate::metrics::{DEFAULT_METRIC, Metric, MetricInfo, MetricKind};

pub(super) struct ResolvedMetric {
    pub info: MetricInfo,
    pub part: Part<dyn Metric>,
    pub needs_held_out: bool,
}

impl<'a> Resolver<'a> {
    /// The names that `metrics` lists, followed by those of any `[[metric]]` that it leaves out.
    pub(super) fn metric_names(&self) -> Vec<&'a str> {
        let listed: Vec<&str> = match &self.file.metrics {
            Some(names) => names.iter().map(String::as_str).collect(),
            None => vec![DEFAULT_METRIC],
        };
        let defined = self.file.metric.iter().map(|entry| entry.name.as_str());
        listed.iter().copied().chain(defined.filter(|name| !listed.contains(name))).collect()
    }

    /// Finds the metric called `name` among the file's `[[metric]]` tables or in the registry.
    pub(super) fn resolve_metric(&self, name: &str) -> Result<ResolvedMetric> {
        let registry = self.registry.metrics();
        let registered = registry.iter().find(|metric| metric.name() == name);
        if let Some(index) = self.file.metric.iter().position(|entry| entry.name == name) {
            let path = ["metric", &index.to_string()];
            self.check_name(&path, name, registered.is_some())?;
            return self.outside_metric(&self.file.metric[index], &path);
        }
        let Some(metric) = registered else {
            let mut known: Vec<&str> = registry.iter().map(|metric| metric.name()).collect();
            known.extend(self.file.metric.iter().map(|entry| &*entry.name));
            return Err(self.source.error(&["metrics"], &unknown_name("metric", name, &known)));
        };
        let fingerprint = self.registry.fingerprint(name, metric.revision());
        let info = match MetricInfo::built_in(name) {
            Some(info) if fingerprint.is_empty() => info,
            _ => MetricInfo::from_metric(&**metric, fingerprint),
        };
        if info.kind == MetricKind::AgainstReference && self.file.reference.is_none() {
            let fault = format!("`{name}` needs a [reference] estimator");
            return Err(self.source.error(&["metrics"], &fault));
        }
        Ok(ResolvedMetric {
            info,
            part: Part::Linked(metric.clone()),
            needs_held_out: metric.needs_held_out(),
        })
    }

    /// The metric that the program of `entry`, written at `path`, computes.
    fn outside_metric(&self, entry: &MetricEntry, path: &[&str]) -> Result<ResolvedMetric> {
        let MetricEntry { name, command, timeout, .. } = entry;
        let mut spec = self.command_spec(name, path, command, *timeout, Settings::default())?;
        spec.wants_data = entry.data;
        // These flags decide what the program is sent. An unset one adds nothing, so that stored
        // fingerprints of metrics without flags stay valid.
        let mut fingerprint = self.command_fingerprint(&spec);
        if entry.data {
            fingerprint.push_str("+data");
        }
        if entry.held_out {
            fingerprint.push_str("+held_out");
        }
        let info = MetricInfo {
            name: name.clone(),
            label: on_one_line(entry.label.as_ref().unwrap_or(name)),
            kind: MetricKind::Other,
            goal: entry.goal,
            range: (f64::MIN, f64::MAX),
            fingerprint,
        };
        Ok(ResolvedMetric { info, part: Part::Command(spec), needs_held_out: entry.held_out })
    }
}
