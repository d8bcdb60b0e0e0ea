//! The tasks that a column of classes becomes.

/// A column with more different values than this is not one of classes.
pub const MOST_CLASSES: usize = 250;

/// The names of the tasks of the column `name`, whose classes are the sorted `levels`.
///
/// They stand for the last so many levels: each has a task, but of two only the later one does.
pub fn class_tasks(name: &str, levels: &[String]) -> Vec<String> {
    if levels == ["0", "1"] {
        return vec![name.to_owned()];
    }
    let with_task = &levels[usize::from(levels.len() == 2)..];
    with_task.iter().map(|level| format!("{name}={level}")).collect()
}
