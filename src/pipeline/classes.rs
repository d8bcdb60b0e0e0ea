//! The one-hot encoding of class labels, for files and for data frames.
//!
//! A target is a column that a supervised model predicts, and a task is one numeric column of its
//! encoding. A numeric target is its own task. Otherwise each class becomes a task with the values
//! 0 and 1, except that of two classes only the second does. Classes are sorted unless they come in
//! an order, and a model stores their labels.

use std::collections::HashMap;

use latentkit_estimators::words::{counted, listed, quoted};
use latentkit_estimators::{Context, Result};

use super::frame::Frame;
use crate::model_file::{Model, Target};
use crate::table::labels::{canonical, folded};
use crate::table::{Coding, LabelType, MAX_CLASSES, Storage};

/// How the values of one task follow from a column of the targets.
struct TaskSource {
    column: usize,
    /// The value in that column that makes the task 1. Without one, the task is the column itself.
    class: Option<f64>,
}

impl Target {
    /// A column of numbers, which is a task of regression.
    fn numeric(name: &str) -> Self {
        Self { name: name.to_owned(), classes: Vec::new(), label_type: LabelType::Real }
    }

    /// The names of the tasks that encode this column, such as `species=setosa`.
    pub fn tasks(&self) -> Vec<String> {
        let task = |class: &String| format!("{}={class}", self.name);
        match &self.classes[..] {
            [] => vec![self.name.clone()],
            [first, second] => {
                let is_indicator = self.label_type == LabelType::Boolean
                    || (canonical(first) == "0" && canonical(second) == "1");
                vec![if is_indicator { self.name.clone() } else { task(second) }]
            }
            classes => classes.iter().map(task).collect(),
        }
    }
}

impl Frame<'_> {
    /// Replaces each column of class labels by its tasks, and returns a description of every
    /// original column. A column of numbers stays as it is, unless `numbers_are_classes`.
    pub(super) fn encode_classes(
        &mut self,
        numbers_are_classes: bool,
        context: &Context,
    ) -> Result<Vec<Target>> {
        let codings = std::mem::take(&mut self.sheet.codings);
        let mut targets = Vec::new();
        let mut tasks = Vec::new();
        for (column, name) in self.names().iter().enumerate() {
            let coding = codings.get(&column);
            if coding.is_none() && !numbers_are_classes {
                targets.push(Target::numeric(name));
                tasks.push(TaskSource { column, class: None });
                continue;
            }
            let (target, class_values) = self.classes_in_column(column, coding)?;
            let with_task = &class_values[class_values.len() - target.tasks().len()..];
            tasks.extend(with_task.iter().map(|&class| TaskSource { column, class: Some(class) }));
            targets.push(target);
        }
        if tasks.iter().any(|task| task.class.is_some()) {
            self.sheet.storage = Storage::Dense(self.task_values(&tasks));
            self.sheet.names = targets.iter().flat_map(Target::tasks).collect();
            self.note(&format!("classes read as 0 and 1: {}", listed(self.names())), context);
        }
        for target in &targets {
            self.warn_of_similar_classes(target, context);
        }
        Ok(targets)
    }

    /// The values of the `tasks`, in row-major order. A missing label is missing in each of its tasks.
    fn task_values(&self, tasks: &[TaskSource]) -> Vec<f64> {
        let mut values = Vec::with_capacity(self.shape().0 * tasks.len());
        for row in self.matrix().row_iter() {
            for task in tasks {
                let y = row[task.column];
                values.push(match task.class {
                    Some(class) if !y.is_nan() => f64::from(y == class),
                    _ => y,
                });
            }
        }
        values
    }

    /// Warns of the first two classes that differ only in case or in the spelling of a number.
    fn warn_of_similar_classes(&mut self, target: &Target, context: &Context) {
        let mut seen = HashMap::new();
        for class in &target.classes {
            if let Some(earlier) = seen.insert(folded(class), class) {
                let text = format!(
                    "column {}: {} are different classes; if they are meant to be one class, spell them the same way",
                    quoted(&target.name),
                    listed(&[earlier, class])
                );
                return self.warn(&text, context);
            }
        }
    }

    /// Finds the classes that occur in column `j`, and the value that stands for each of them there.
    ///
    /// `coding` gives the labels of a column that does not hold plain numbers. It fails unless
    /// there are 2 to [`MAX_CLASSES`] classes, and if the column looks continuous: some values are
    /// fractional, and there are more distinct values than half its observed cells.
    fn classes_in_column(&self, j: usize, coding: Option<&Coding>) -> Result<(Target, Vec<f64>)> {
        let mut values: Vec<f64> =
            self.matrix().col(j).iter().copied().filter(|y| !y.is_nan()).collect();
        let observed = values.len();
        values.sort_by(f64::total_cmp);
        values.dedup();
        let label_type = match coding {
            Some(coding) => coding.label_type,
            None if values.iter().all(|y| y.fract() == 0.0) => LabelType::Integer,
            None => LabelType::Real,
        };
        if let Some(coding) = coding.filter(|coding| !coding.is_ordered) {
            values.sort_by_key(|&y| coding.label(y));
        }
        let label = |&y: &f64| match coding.and_then(|coding| coding.label(y)) {
            Some(label) => label.to_owned(),
            // Adding 0 turns −0 into 0.
            None => (y + 0.0).to_string(),
        };
        let classes: Vec<String> = values.iter().map(label).collect();

        let count = classes.len();
        let is_fraction = |class: &String| class.parse().is_ok_and(|y: f64| y.fract() != 0.0);
        if label_type == LabelType::Real && 2 * count > observed && classes.iter().any(is_fraction)
        {
            return Err(self.error(format!(
                "{} is continuous, with {count} different values in {}, so it cannot be read as classes",
                self.describe_column(j),
                counted(observed, "row")
            )));
        }
        if !(2..=MAX_CLASSES).contains(&count) {
            let noun = if count == 1 { "class" } else { "classes" };
            let column = self.describe_column(j);
            return Err(
                self.error(format!("{column} has {count} {noun}, and needs 2 to {MAX_CLASSES}"))
            );
        }
        Ok((Target { name: self.names()[j].clone(), classes, label_type }, values))
    }
}

impl Model {
    /// The columns of a supervised model's targets, as they were given. Each has classes if the model classifies.
    pub fn targets(&self) -> Vec<Target> {
        if !self.fit.traits().classifies {
            return self.tasks().iter().map(|task| Target::numeric(task)).collect();
        }
        let mut targets = self.description.preparation.targets.clone();
        if targets.is_empty() {
            targets = infer_targets(self.tasks());
        }
        // A classifier's numeric columns held 0 and 1.
        for target in targets.iter_mut().filter(|target| target.classes.is_empty()) {
            target.classes = vec!["0".to_owned(), "1".to_owned()];
            target.label_type = LabelType::Integer;
        }
        targets
    }
}

/// Recovers the targets from the names of the `tasks`, for a model of format 1 or 2, which stores no more.
///
/// A column of two classes has a single task, whose name does not tell them both, so it comes back as numeric.
fn infer_targets(tasks: &[String]) -> Vec<Target> {
    let column = |task: &String| task.split_once('=').map(|(column, _)| column.to_owned());
    let mut targets = Vec::new();
    for group in tasks.chunk_by(|a, b| column(a) == column(b)) {
        let Some(name) = column(&group[0]).filter(|_| group.len() > 2) else {
            targets.extend(group.iter().map(|task| Target::numeric(task)));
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
