//! The one encoding of classes, for files and for data frames.
//!
//! Each class becomes a task of 0 and 1, but of two classes only the later does. Classes are sorted
//! unless they come in an order, and a model stores their labels.

use std::collections::HashMap;

use latentkit_estimators::words::{counted, listed, quoted};
use latentkit_estimators::{Context, Result};

use super::frame::Frame;
use crate::model_file::{Model, Target};
use crate::table::labels::{canonical, folded};
use crate::table::{Coding, LabelType, MOST_CLASSES, Storage};

impl Target {
    fn numbers(name: &str) -> Self {
        Self { name: name.to_owned(), classes: Vec::new(), label_type: LabelType::Real }
    }

    /// The names of its tasks, which stand for the last so many classes.
    pub fn tasks(&self) -> Vec<String> {
        let is_binary = match &self.classes[..] {
            [no, yes] => {
                self.label_type == LabelType::Boolean
                    || [canonical(no), canonical(yes)] == ["0", "1"]
            }
            _ => false,
        };
        if self.classes.is_empty() || is_binary {
            return vec![self.name.clone()];
        }
        let with_task = &self.classes[usize::from(self.classes.len() == 2)..];
        with_task.iter().map(|class| format!("{}={class}", self.name)).collect()
    }
}

impl Frame<'_> {
    /// Replaces each column of labels by its tasks, and each column of numbers too if those `are_classes`.
    pub(super) fn encode_classes(
        &mut self,
        are_classes: bool,
        context: &Context,
    ) -> Result<Vec<Target>> {
        let codings = std::mem::take(&mut self.sheet.codings);
        let mut targets = Vec::new();
        // Each task's column, and the value there that makes it 1. A task without one copies the column.
        let mut tasks: Vec<(usize, Option<f64>)> = Vec::new();
        for (j, name) in self.names().iter().enumerate() {
            if !(are_classes || codings.contains_key(&j)) {
                targets.push(Target::numbers(name));
                tasks.push((j, None));
                continue;
            }
            let (target, cells) = self.classes_in(j, codings.get(&j))?;
            let with_task = &cells[cells.len() - target.tasks().len()..];
            tasks.extend(with_task.iter().map(|&cell| (j, Some(cell))));
            targets.push(target);
        }
        if tasks.iter().any(|(_, class)| class.is_some()) {
            let sheet = &mut self.sheet;
            sheet.storage.dense_mut();
            let task = |row: &[f64], &(j, class): &(usize, Option<f64>)| match class {
                Some(class) if !row[j].is_nan() => f64::from(row[j] == class),
                _ => row[j],
            };
            let rows = (0..sheet.rows).map(|i| sheet.row(i));
            let values = rows.flat_map(|row| tasks.iter().map(move |it| task(row, it))).collect();
            sheet.storage = Storage::Dense(values);
            sheet.names = targets.iter().flat_map(Target::tasks).collect();
            self.remark(&format!("classes read as 0 and 1: {}", listed(self.names())), context);
        }
        for target in &targets {
            self.caution_of_twins(target, context);
        }
        Ok(targets)
    }

    /// Warns of two classes that differ only in case or in the spelling of a number.
    fn caution_of_twins(&mut self, target: &Target, context: &Context) {
        let mut seen = HashMap::new();
        let twins = target
            .classes
            .iter()
            .find_map(|class| Some([seen.insert(folded(class), class)?, class]));
        if let Some(twins) = twins {
            let text = format!(
                "column {}: {} are different classes; if they are one, spell them alike",
                quoted(&target.name),
                listed(&twins)
            );
            self.caution(&text, context);
        }
    }

    /// The classes that occur in column `j`, and the value that stands for each there.
    fn classes_in(&self, j: usize, coding: Option<&Coding>) -> Result<(Target, Vec<f64>)> {
        let mut cells: Vec<f64> =
            self.matrix().col(j).iter().copied().filter(|y| !y.is_nan()).collect();
        let observed = cells.len();
        cells.sort_by(f64::total_cmp);
        cells.dedup();
        let label_type = match coding {
            Some(coding) => coding.label_type,
            None if cells.iter().all(|y| y.fract() == 0.0) => LabelType::Integer,
            None => LabelType::Real,
        };
        if let Some(coding) = coding.filter(|coding| !coding.is_ordered) {
            cells.sort_by_key(|&cell| coding.label(cell));
        }
        // Adding 0 spells −0 as 0.
        let label = |&cell: &f64| {
            coding.and_then(|it| it.label(cell)).map_or((cell + 0.0).to_string(), str::to_owned)
        };
        let classes: Vec<String> = cells.iter().map(label).collect();
        let is_fraction = |class: &String| class.parse().is_ok_and(|y: f64| y.fract() != 0.0);
        let column = self.column(j);
        if label_type == LabelType::Real
            && 2 * classes.len() > observed
            && classes.iter().any(is_fraction)
        {
            return Err(self.refusal(format!(
                "{column} is continuous, with {} different values in {}, so it holds no classes",
                classes.len(),
                counted(observed, "row")
            )));
        } else if !(2..=MOST_CLASSES).contains(&classes.len()) {
            let found = if classes.len() == 1 {
                "1 class".to_owned()
            } else {
                format!("{} classes", classes.len())
            };
            return Err(
                self.refusal(format!("{column} has {found}, and needs 2 to {MOST_CLASSES}"))
            );
        }
        Ok((Target { name: self.names()[j].clone(), classes, label_type }, cells))
    }
}

impl Model {
    /// The columns of a supervised model's targets, as they were given. Each has classes if the model classifies.
    pub fn targets(&self) -> Vec<Target> {
        let stored = &self.description.preparation.targets;
        if !self.fit.traits().classifies {
            return self.tasks().iter().map(|task| Target::numbers(task)).collect();
        }
        let mut targets =
            if stored.is_empty() { targets_of_tasks(self.tasks()) } else { stored.clone() };
        for target in targets.iter_mut().filter(|target| target.classes.is_empty()) {
            target.classes = vec!["0".to_owned(), "1".to_owned()];
            target.label_type = LabelType::Integer;
        }
        targets
    }
}

/// What the names of its `tasks` tell of the classes of a model that stores none. Of two they tell nothing.
fn targets_of_tasks(tasks: &[String]) -> Vec<Target> {
    let column = |task: &String| task.split_once('=').map(|(column, _)| column.to_owned());
    let mut targets = Vec::new();
    for group in tasks.chunk_by(|a, b| column(a) == column(b)) {
        let Some(name) = column(&group[0]).filter(|_| group.len() > 2) else {
            targets.extend(group.iter().map(|task| Target::numbers(task)));
            continue;
        };
        let classes: Vec<String> =
            group.iter().map(|task| task[name.len() + 1..].to_owned()).collect();
        let label_type = if classes.iter().all(|class| class.parse::<i64>().is_ok()) {
            LabelType::Integer
        } else if classes.iter().all(|class| class.parse::<f64>().is_ok()) {
            LabelType::Real
        } else {
            LabelType::Text
        };
        targets.push(Target { name, classes, label_type });
    }
    targets
}
